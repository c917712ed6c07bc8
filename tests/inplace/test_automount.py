"""A compressed folder is mounted again at login or boot."""
import os
import pty
import re

import pytest

from harness.commands import STRANGER, run

pytestmark = pytest.mark.root

AWKWARD = "mes données 100% \"$HOME\" a\\b, 'c' #1"


@pytest.fixture
def systemd(mount_other):
    """It seems to be running."""
    (mount_other("-t", "tmpfs", "tmpfs", "/run") / "systemd" / "system").mkdir(parents=True)


@pytest.fixture
def terminal():
    ends = pty.openpty()
    yield ends
    for end in ends:
        os.close(end)


def shown_on(terminal):
    """A terminal passes output on in the background, so this reads up to a mark of its own."""
    ours, theirs = terminal
    os.write(theirs, b"\0")
    shown = b""
    while b"\0" not in shown:
        shown += os.read(ours, 1 << 16)
    return shown


def commands_of(unit, work):
    """What systemd makes of the unit's commands, as lines for a shell."""
    checked = run("systemd-analyze", "--user", "--man=no", "verify", unit,
                  env={"XDG_RUNTIME_DIR": work, "HOME": work, "SYSTEMD_LOG_LEVEL": "debug"})
    assert not re.search(rf"{unit.name}:\d+:", checked.stderr)
    lines = dict(re.findall(r"-> (Exec\w+):\s+Command Line: (.*)", checked.stdout))
    # systemd takes "$$" for "$" only when it runs the command.
    return [lines[key].replace(r"\$\$", r"\$") for key in ("ExecStart", "ExecStop")]


def test_a_users_unit(new_folder, systemd, work):
    folder = new_folder(name=AWKWARD, parent=work / "elsewhere")
    folder.shell("echo kept >file", cwd=folder.path)
    assert "--automount" in folder.compress()["notes"][0]
    named = folder.compress("--automount")["automount"]
    (link,) = (folder.home / ".config/systemd/user/default.target.wants").iterdir()
    assert str(link.resolve()) == named
    start, stop = commands_of(link.resolve(), work)
    folder.shell(stop)
    assert folder.is_sealed
    folder.shell(start)
    assert run("cat", folder.path / "file", **STRANGER).stdout == "kept\n"
    folder.uncompress()
    assert os.listdir(folder.home) == []


def test_uncompress_disables_the_shipped_unit_too(new_folder, systemd):
    folder = new_folder(name="my-data é")
    name = run("systemd-escape", "--template", "pleatfs@.service", folder.path.name).stdout.strip()
    wants = folder.home / ".config/systemd/user/default.target.wants"
    wants.mkdir(parents=True)
    for unit in name, "other.service":
        (wants / unit).symlink_to("/usr/share/systemd/user/pleatfs@.service")
    assert folder.own(folder.home).compress()["automount"]
    folder.uncompress()
    assert os.listdir(wants) == ["other.service"]


def test_roots_line_in_fstab(new_folder, helpers, etc):
    folder = new_folder({}, AWKWARD + "\t")
    (folder.path / "file").write_text("kept")
    table = "# as it was\n\n/dev/other  /mnt\text4 noauto 0 2\n"
    (etc / "fstab").write_text(table)
    for flags in [], ["-o", "noexec, accel=cpu"]:
        assert folder.compress("--automount", *flags)["automount"] == "/etc/fstab"
    (line,) = (etc / "fstab").read_text().removeprefix(table).splitlines()
    assert "noexec,accel=cpu,nofail" in line
    run("/bin/umount", folder.path)
    assert run("/bin/mount", folder.path).stderr == ""
    assert run("cat", folder.path / "file", **STRANGER).stdout == "kept"
    folder.uncompress()
    assert (etc / "fstab").read_text() == table


def test_where_it_cannot_it_says_what_to_run(new_folder, mount_other):
    mount_other("-t", "tmpfs", "tmpfs", "/run")
    folder = new_folder(name="it's mine")
    report = folder.compress("--automount")
    assert report["automount"] is None and "systemd is not running" in report["notes"][0]
    folder.unmount()
    folder.shell(f"{folder.binary} " + report["notes"][0].partition("run: pleatfs")[2])
    assert folder.is_mounted


@pytest.mark.parametrize("answer, flags, asked, enabled", [
    (b"\n", [], True, True), (b"no\n", [], True, False),
    (b"y\n", ["--no-automount"], False, False)])
def test_the_offer_on_a_terminal(terminal, small_folder, systemd, answer, flags, asked, enabled):
    ours, theirs = terminal
    os.write(ours, answer)
    small_folder.shell('"$@" 2>&0', small_folder.binary, "compress", *flags, small_folder.path,
                       stdin=theirs)
    assert (b"at every login? [Y/n]" in shown_on(terminal)) == asked
    assert (small_folder.home / ".config").exists() == enabled


def test_without_a_terminal_nothing_is_asked(small_folder, systemd):
    done = small_folder.command("compress", small_folder.path, input="y\n")
    assert "?" not in done.stdout + done.stderr and not (small_folder.home / ".config").exists()
