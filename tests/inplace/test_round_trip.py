"""A folder is compressed, used and uncompressed, and is as it was."""
import json
import os
import shutil
import signal
import subprocess

import pytest

from crash.faults import FAULTY_BINARY
from harness.commands import MIB, OWNER, STRANGER, du, run, wait_for
from harness.mounts import mount_at
from harness.moving import make_rich_tree
from harness.trees import assert_same_tree, long_prose, make_tree
from inplace.rig import NOTE, picture

pytestmark = pytest.mark.root

WORK = """
    echo more >>docs/hard; mv docs/été* summer; rm file*1 -f; mkdir -m 500 new; ln sparse third
    setfattr -x user.old .; setfattr -n user.new -v 2 .; chmod 751 .; chmod 0 empty
    touch -d @1000 . new docs sparse
"""


def add_awkward_directories(top):
    (top / "read-only" / "too").mkdir(parents=True)
    (top / "read-only" / "too" / "file").write_text("kept")
    os.setxattr(top / "read-only", "user.note", b"kept")
    (top / "read-only" / "too" / "file").chmod(0o400)
    (top / "read-only" / "too").chmod(0o500)
    (top / "read-only").chmod(0o555)
    os.setxattr(top, "user.old", b"1")
    run("setfacl", "-m", "u:1:rx,d:u:1:rwx", top)
    os.utime(top, ns=(7, 1_234_567_891))


@pytest.mark.sanitize
def test_a_user_compresses_works_and_uncompresses(new_folder, work):
    folder = new_folder(name="mes données")
    add_awkward_directories(make_tree(folder.path))
    folder.own()
    twin = folder.home / "twin"
    run("cp", "-a", folder.path, twin)
    ino, home = folder.path.stat().st_ino, os.listdir(folder.home)

    done = folder.command("compress", folder.path)
    assert "on disk now" in done.stdout and "saved" in done.stdout
    assert mount_at(folder.path).source == str(folder.store)
    assert folder.beside == [folder.store.name] and folder.store.stat().st_mode & 0o77 == 0
    assert_same_tree(picture(folder.path), picture(twin))

    for top in folder.path, twin:
        folder.shell(WORK, cwd=top)
    assert folder.uncompress()["was_compressed"]
    assert not folder.is_mounted and folder.path.stat().st_ino == ino
    assert sorted(os.listdir(folder.home)) == sorted(home)
    assert_same_tree(picture(folder.path), picture(twin))


def test_root_compresses_the_files_of_many(new_folder):
    folder = new_folder({}, "home")
    folder.path.rmdir()
    add_awkward_directories(make_rich_tree(folder.path))
    os.chown(folder.path, 1234, 5678)
    shutil.copy("/usr/bin/id", folder.path / "id")
    (folder.path / "id").chmod(0o4755)
    (folder.path / "text").write_bytes(long_prose(8 * MIB))
    run("sync", "-f", folder.path)
    before, size = picture(folder.path), du(folder.path)

    report = folder.compress()
    assert report["plain_bytes"] == report["estimate"]["disk_bytes"] == size
    assert report["saved_bytes"] == size - report["store_bytes"]
    assert abs(report["store_bytes"] - du(folder.store)) < MIB
    assert_same_tree(picture(folder.path), before)
    assert run(folder.path / "id", "-u", **STRANGER).stdout == "0\n"
    assert (folder.path / "device").read_bytes() == b""
    run("cat", folder.path / "device", status=1, **STRANGER)

    folder.uncompress()
    assert_same_tree(picture(folder.path), before)
    assert folder.beside == [] and os.listdir(folder.home) == ["home"]


def test_access_times_are_kept(small_folder):
    paths = [small_folder.path / name for name in ("", "sub", "sub/file")]
    for path in paths:
        os.utime(path, ns=(5_000_000_001, 9_000_000_002))
    for step in small_folder.compress, small_folder.uncompress:
        step()
        assert [path.stat().st_atime_ns for path in paths] == [5_000_000_001] * 3


def test_root_grants_no_setuid_where_a_user_could_swap_the_store(new_folder, work):
    folder = new_folder({}, parent=work / "theirs")
    os.chown(work / "theirs", OWNER["user"], 0)
    (folder.path / "tool").touch()
    (folder.path / "tool").chmod(0o4755)
    assert "1 setuid" in folder.compress()["notes"][0]
    assert {"nosuid", "nodev", "allow_other"} <= mount_at(folder.path).options


@pytest.mark.parametrize("typed", ["data/", "./data/.", "link", "data.pleatfs/../data"])
def test_the_ways_to_spell_a_folder(small_folder, typed):
    folder, before = small_folder, picture(small_folder.path)
    (folder.home / "link").symlink_to("data")
    folder.command("compress", typed.replace(".pleatfs", ""), cwd=folder.home)
    assert folder.is_mounted
    folder.command("uncompress", typed, cwd=folder.home)
    assert picture(folder.path) == before and folder.beside == []


@pytest.mark.sanitize
@pytest.mark.parametrize("who", [OWNER, {}], ids=["user", "root"])
def test_a_shell_that_stays_in_the_folder(new_folder, who):
    folder = new_folder(who)
    (folder.path / "file").write_text("a\n")
    done = folder.own().shell("""
        "$1" compress . | cat; cd "$PWD"; echo b >>file
        "$1" uncompress . | cat; cd "$PWD"; echo c >>file
        "$1" compress .; "$1" compress .; "$1" uncompress .; cat file""",
                              folder.binary, cwd=folder.path)
    assert done.stdout.endswith("a\nb\nc\n") and 'cd "$PWD"' in done.stderr
    assert not folder.is_mounted and folder.beside == []


@pytest.mark.parametrize("command", [
    '"$1" $2 . | cat | cat | cat', 'set +o pipefail; yes | "$1" $2 .',
    'timeout 60 "$1" $2 . 2>&1 >/dev/null | (cat; true) | cat'])
def test_a_whole_pipeline_may_be_in_the_folder(small_folder, command):
    folder, before = small_folder, picture(small_folder.path)
    for direction in "compress", "uncompress":
        folder.shell(command, folder.binary, direction, cwd=folder.path)
        assert folder.is_mounted == (direction == "compress")
    assert picture(folder.path) == before


def test_doing_either_twice_is_harmless(small_folder):
    folder, before = small_folder, picture(small_folder.path)
    assert not folder.uncompress()["was_compressed"]
    assert [folder.compress()["moved_files"] for _ in range(2)] == [2, 0]
    assert "in a mount" in folder.command("uncompress", folder.path / "sub", status=1).stderr
    assert "compressed already" in folder.command("compress", folder.path / "sub", status=1).stderr
    folder.unmount()
    folder.compress()
    assert picture(folder.path) == before
    folder.unmount()
    assert [folder.uncompress()["was_compressed"] for _ in range(2)] == [True, False]
    assert picture(folder.path) == before


@pytest.mark.parametrize("who", [OWNER, {}], ids=["user", "root"])
def test_an_unmounted_folder_cannot_be_filled_and_mounts_again(new_folder, who):
    folder = new_folder(who)
    (folder.path / "file").write_text("kept")
    folder.own().compress("-o", "noexec")
    for _ in range(2):
        folder.unmount()
        folder.run("touch", folder.path / "new", status=1)
        run("ls", folder.path, status=2, **OWNER)
        assert os.listdir(folder.path) == [NOTE]
        assert folder.command("mount", folder.store, f"{folder.path}/").stderr == ""
        assert run("cat", folder.path / "file", **STRANGER).stdout == "kept"
        assert "noexec" in mount_at(folder.path).options


def test_rsync_does_not_mirror_an_unmounted_folder(small_folder):
    folder, mirror = small_folder, small_folder.home / "mirror"
    folder.compress()
    for source in f"{folder.path}/", folder.path:
        folder.run("rsync", "-a", source, mirror)
    before = set(picture(mirror))
    folder.unmount()
    for source in f"{folder.path}/", folder.path:
        folder.run("rsync", "-r", "--delete", source, mirror, status=23)
    assert set(picture(mirror)) == before


@pytest.mark.parametrize("command", ["compress", "uncompress"])
def test_what_is_forced_into_an_unmounted_folder_is_kept(small_folder, command):
    folder = small_folder
    folder.compress()
    folder.unmount()
    folder.shell("chmod 755 $1; mkdir $1/sub; echo new >$1/sub/new; echo other >$1/top",
                 folder.path)
    failed = folder.command(command, folder.path, status=1).stderr
    assert "/top: not copied" in failed and str(folder.aside) in failed and folder.is_sealed
    assert "not finished" in folder.command("mount", folder.store, folder.path, status=1).stderr
    folder.shell("mv $1/top $1/second; chmod 700 $2; echo late >$2/late", folder.aside, folder.path)
    folder.command(command, folder.path)
    assert {name: (folder.path / name).read_text() for name in ("top", "second", "sub/new", "late")
            } == {"top": "top", "second": "other\n", "sub/new": "new\n", "late": "late\n"}
    assert sorted(os.listdir(folder.path)) == ["late", "second", "sub", "top"]


def test_a_store_that_was_restored_or_mounted_by_hand_is_adopted(small_folder):
    folder, before = small_folder, picture(small_folder.path)
    folder.compress()
    folder.command("backup", folder.path, folder.home / "backups")
    folder.unmount()
    shutil.rmtree(folder.store)
    assert "is missing" in folder.command("uncompress", folder.path, status=1).stderr
    folder.command("restore", folder.home / "backups", folder.store)
    folder.command("mount", folder.store, folder.path)
    folder.uncompress()
    assert picture(folder.path) == before and folder.beside == []


def test_uncompress_deletes_nothing_else_in_the_store(small_folder):
    small_folder.compress()
    (small_folder.store / "mine").write_text("kept")
    assert "still holds" in small_folder.uncompress()["notes"][0]
    assert os.listdir(small_folder.store) == ["mine"]


def test_a_damaged_file_stays_in_the_store(small_folder):
    folder = small_folder
    folder.compress()
    folder.unmount()
    for pack in (folder.store / "packs").iterdir():
        pack.write_bytes(bytes(pack.stat().st_size))
    report = folder.uncompress(status=1)
    assert "/sub/file" in [entry["path"] for entry in report["damaged"]]
    assert json.loads(folder.command("stats", "--json", folder.store).stdout)["files"] > 0
    folder.compress()
    assert (folder.path / "sub" / "file").stat().st_size == 5000


def start_paused(folder, faults, command):
    """Starts a command, which stops as it is about to read a file that it moves."""
    faults.only = b"moving/top"
    faults.pause(["read"], 0)
    child = subprocess.Popen([FAULTY_BINARY, command, folder.path], stdout=subprocess.DEVNULL,
                             stderr=subprocess.PIPE, text=True, **folder.popen)
    wait_for(lambda: os.waitpid(child.pid, os.WUNTRACED | os.WNOHANG)[0], "the pause")
    return child


def test_ctrl_c_says_how_to_finish_and_a_second_run_must_wait(faults, new_folder):
    folder = new_folder({})
    (folder.path / "top").write_text("top")
    before = picture(folder.path)
    child = start_paused(folder, faults, "compress")
    try:
        assert "another pleatfs" in folder.command("uncompress", folder.path, status=1).stderr
    finally:
        child.terminate()
        child.send_signal(signal.SIGCONT)
    assert f"pleatfs uncompress {folder.path}" in child.communicate(timeout=30)[1]
    assert child.returncode == 1 and folder.is_sealed
    folder.command("uncompress", ".", cwd=folder.aside)
    assert picture(folder.path) == before and folder.beside == []


def test_an_option_changes_only_what_it_names(small_folder):
    folder = small_folder

    def options_after(*flags):
        folder.compress(*flags)
        folder.unmount()
        folder.command("mount", folder.store, folder.path)
        return mount_at(folder.path).options & {"allow_other", "noexec", "sync"}

    assert options_after("--private", "-o", "noexec") == {"noexec"}
    assert options_after("-o", "sync") == {"sync"}
    assert options_after("-o", "sync,allow_other") == {"sync", "allow_other"}
    assert options_after() == {"sync", "allow_other"}
    assert options_after("--private") == {"sync"}


def test_a_folder_that_moves_to_a_users_directory_loses_setuid(new_folder, work):
    folder = new_folder({})
    folder.compress()
    assert "nosuid" not in mount_at(folder.path).options
    folder.unmount()
    os.chown(folder.path.parent, OWNER["user"], -1)
    folder.compress()
    assert {"nosuid", "nodev"} <= mount_at(folder.path).options


def test_uncompress_needs_no_gpu(small_folder):
    before = picture(small_folder.path)
    small_folder.compress()
    small_folder.compress("-o", "accel=cuda:63")
    small_folder.uncompress()
    assert picture(small_folder.path) == before


def test_a_umask_that_shuts_out_the_owner(small_folder):
    before = picture(small_folder.path)
    small_folder.compress(umask=0o377)
    small_folder.uncompress(umask=0o377)
    assert picture(small_folder.path) == before and small_folder.beside == []


def test_a_store_that_was_copied_elsewhere_makes_its_folder_there(small_folder, new_folder):
    before, moved = picture(small_folder.path), new_folder(name="moved")
    moved.path.rmdir()
    small_folder.compress("-o", "noexec")
    small_folder.unmount()
    small_folder.run("rsync", "-a", f"{small_folder.store}/", moved.store)
    moved.compress()
    assert picture(moved.path) == before
    assert {"allow_other", "noexec"} <= mount_at(moved.path).options


@pytest.mark.parametrize("name", ["it's é", "a\nb's \\n", "a\\x0ab", "\udcff"])
def test_the_advice_can_be_pasted_into_a_shell(new_folder, name):
    folder = new_folder(name=name)
    folder.compress()
    folder.unmount()
    advice = folder.command("stats", folder.path, status=1).stderr.partition("run: pleatfs")[2]
    folder.shell(f"$1 {advice}", folder.binary)
    assert folder.is_mounted


def test_an_unmounted_folder_is_repaired_by_its_own_name(small_folder):
    folder, before = small_folder, picture(small_folder.path)
    folder.compress()
    folder.unmount()
    (folder.store / "meta.db").unlink()
    folder.command("verify", "--repair", f"{folder.path}/", status=1)
    folder.compress()
    assert picture(folder.path) == before
