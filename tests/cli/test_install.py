"""What `meson install` lays down works from there. scripts/check-packages goes further."""
import configparser
import re
import shlex

import pytest

from harness.commands import BUILD, pleatfs, run, shell


@pytest.fixture
def prefix(work):
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", work / "root")
    (binary,) = (work / "root").rglob("bin/pleatfs")
    return binary.parents[1]


def commands():
    return re.findall(r"(?m)^  ([a-z]+)  ", pleatfs("--help").stdout)


def options(command):
    """Every long option that the help of a command mentions, be it in passing."""
    text = pleatfs(command, "--help").stdout.partition("\n")
    return set(re.findall(r"--[a-z-]+", text[0]) + re.findall(r"(?m)^  (--[a-z-]+)", text[2]))


def test_the_helpers_are_where_mount_looks(prefix, work):
    helpers = {path.name: path for path in (work / "root").rglob("*.pleatfs")}
    assert sorted(helpers) == ["fsck.fuse.pleatfs", "fsck.pleatfs", "mount.fuse.pleatfs",
                               "umount.fuse.pleatfs"]
    for helper in helpers.values():
        assert helper.parent.relative_to(work / "root").as_posix() in ("sbin", "usr/sbin")
        assert work / "root" / helper.readlink().relative_to("/") == prefix / "bin" / "pleatfs"


def test_the_man_page_has_every_command_and_option(prefix):
    page = run("man", "--warnings", "-l", prefix / "share/man/man1/pleatfs.1",
               env={"MANWIDTH": "400", "PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8"})
    assert page.stderr == ""
    for command in commands():
        words = set(re.findall(r"[\w-]+", pleatfs(command, "--help").stdout)) - {"usage"}
        assert words <= set(re.findall(r"[\w-]+", page.stdout)), command


COMPLETE = """
set +eu; . /usr/share/bash-completion/bash_completion; . "$1"
COMP_LINE=$2 COMP_POINT=${#2}; read -ra COMP_WORDS <<<"$2"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_pleatfs; printf '%s\\n' "${COMPREPLY[@]}"
"""


def test_bash_completes_commands_options_and_paths(prefix):
    def complete(line):
        script = prefix / "share/bash-completion/completions/pleatfs"
        return shell(COMPLETE, script, f"pleatfs {line}", cwd=prefix).stdout.split()

    for command in commands():
        assert command in complete(command[:2])
        assert options(command) <= set(complete(f"{command} --"))
    assert complete("mount -o ro,none") == ["ro,nonempty"]
    assert complete("umount --l") == ["--lazy"]
    assert "bin" in complete("stats bi")


# Completion runs only in a line editor, so this types into one.
ZSH = r"""
zmodload zsh/zpty; zpty editor zsh -fi
zpty -w editor "fpath=(${(q)1} \$fpath); autoload compinit; compinit -uD"
zpty -w editor 'pleatfs() echo "got:$*:"'
shift
for line; do
    zpty -w editor "pleatfs $line"$'\t'
    zpty -r editor answer '*got:[a-z]*:*'
    print -r -- "${${answer##*got:}%%:*}"
done
"""


def test_zsh_completes_commands_and_options(prefix):
    (script,) = prefix.glob("share/zsh/*/_pleatfs")
    typed = {"unm": "unmount", "stats --j": "stats --json",
             "mount -o ro,none": "mount -o ro,nonempty",
             "verify --accel w": "verify --accel webgpu"}
    done = run("zsh", "-fc", ZSH, "zsh", script.parent, *typed, timeout=30)
    assert done.stdout.splitlines() == list(typed.values())


def test_the_user_unit_mounts_and_unmounts(prefix, new_store, work):
    text = (prefix / "share/systemd/user/pleatfs@.service").read_text()
    unit = work / "pleatfs@data.mnt.service"
    unit.write_text(re.sub(r'"/[^"]*/bin/pleatfs"', f"{prefix}/bin/pleatfs", text))
    checked = run("systemd-analyze", "--user", "--man=no", "verify", unit,
                  env={"XDG_RUNTIME_DIR": work, "HOME": work})
    assert "pleatfs" not in checked.stderr

    store = new_store("data", work / "data.mnt.pleatfs").init()
    parsed = configparser.ConfigParser(interpolation=None)
    parsed.read_string(unit.read_text().replace("%h", str(work)).replace("%I", "data.mnt"))
    assert parsed["Service"]["Slice"] == "session.slice"
    run(*shlex.split(parsed["Service"]["ExecStart"]))
    (store.mnt / "f").write_text("x")
    run(*shlex.split(parsed["Service"]["ExecStop"].removeprefix("-")))
    assert not store.is_mounted and store.stats()["files"] == 1


def test_the_system_unit_mounts_a_users_stores_outside_the_users_slice(prefix, new_store, work):
    text = (prefix / "lib/systemd/system/pleatfs-user@.service").read_text()
    unit = work / "pleatfs-user@root.service"
    unit.write_text(re.sub(r'"/[^"]*/bin/pleatfs"', f"{prefix}/bin/pleatfs", text))
    assert "pleatfs" not in run("systemd-analyze", "--man=no", "verify", unit).stderr

    parsed = configparser.ConfigParser(interpolation=None)
    parsed.read_string(unit.read_text().replace("$$", "$").replace("%%", "%"))
    service = parsed["Service"]
    assert service["User"] == "%i" and "Slice" not in service and "PAMName" not in service
    stores = [new_store(name, work / f"{name}.mnt.pleatfs").init() for name in ("a", "é $b")]
    for name in "broken", "broken.pleatfs", "no-mountpoint.pleatfs":
        (work / name).mkdir()
    for key, is_mounted in ("ExecStart", True), ("ExecStop", False):
        done = run(*shlex.split(service[key].removeprefix("-")), cwd=work)
        assert [store.is_mounted for store in stores] == [is_mounted] * 2
        assert "broken" in done.stderr and "no-mountpoint" not in done.stderr
