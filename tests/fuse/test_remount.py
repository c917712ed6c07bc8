"""Remounting in place, and unmounting beside bind mounts."""
import errno
import mmap
import os
import threading
from pathlib import Path

import pytest

from harness.calls import fails_with, opened
from harness.commands import MIB, OWNER, refusal, run, wait_for
from harness.mounts import mount_at
from harness.trees import noise

pytestmark = pytest.mark.root


def remount(store, options):
    store.command("mount", "-o", f"remount,{options}", store.mnt)


def refused(store, options):
    return refusal("mount", "-o", f"remount,{options}", store.mnt)


def open_for_writing(store):
    """The files of the store that the daemon could write to."""
    links = Path(f"/proc/{store.daemon.pid}/fd").iterdir()
    return [link for link in links if os.path.realpath(link).startswith(f"{store.path}/")
            and os.path.lexists(link) and link.lstat().st_mode & 0o200]


WAYS = {
    "pleatfs": remount,
    "pleatfs with the store": lambda store, options: store.command(
        "mount", f"{store.path}/", f"{store.mnt.name}/", "-o", options.upper(), "-o", "remount",
        cwd=store.mnt.parent),
    "mount": lambda store, options: run("mount", "-o", f"remount,{options}", store.mnt),
    "mount with the store": lambda store, options: run(
        "mount", "-t", "fuse.pleatfs", "-o", f"remount,{options}", store.path, store.mnt),
}


@pytest.mark.kernel
@pytest.mark.sanitize
@pytest.mark.parametrize("way", WAYS)
def test_read_only_and_back(store, helpers, way):
    path = store.mount("codec=zstd").mnt / "f"
    path.write_bytes(noise(MIB))
    with opened(path, os.O_RDONLY) as reader:
        WAYS[way](store, "ro")
        assert "ro" in mount_at(store.mnt).options and store.stats()["state"] == "read-only"
        assert open_for_writing(store) == []
        before = store.contents()
        with fails_with(errno.EROFS):
            path.touch()
        assert os.pread(reader, MIB, 0) == noise(MIB) and os.listdir(store.mnt) == ["f"]
        assert store.contents() == before
        WAYS[way](store, "rw")
        assert "rw" in mount_at(store.mnt).options and open_for_writing(store)
        (store.mnt / "g").write_text("more")
        path.unlink()
        os.posix_fadvise(reader, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(reader, MIB, 0) == noise(MIB)
    assert "zstd" in store.command("policy", store.mnt).stdout
    store.unmount()
    assert store.verify()["damaged"] == [] and os.listdir(store.mount().mnt) == ["g"]


@pytest.mark.kernel
def test_the_host_can_follow_and_a_power_cut_loses_nothing(store_on_disk):
    store = store_on_disk(100 * MIB).mount()
    (store.mnt / "written").write_bytes(noise(MIB))
    with opened(store.mnt / "mapped") as file:
        os.ftruncate(file, 4 * MIB)
        with mmap.mmap(file, 0) as mapping:
            mapping[:] = noise(4 * MIB, 1)
    remount(store, "ro")
    run("mount", "-o", "remount,ro", store.disk.top)
    assert "Read-only file system" in refused(store, "rw")
    run("mount", "-o", "remount,rw", store.disk.top)
    store.disk.cut_power()
    store.kill()
    store.disk.restart()
    assert (store.mount().mnt / "written").read_bytes() == noise(MIB)
    assert (store.mnt / "mapped").read_bytes() == noise(4 * MIB, 1)


@pytest.mark.sanitize
def test_a_crashed_store_goes_writable_once_other_readers_have_left(store, new_store):
    (store.mount().mnt / "f").write_text("synced")
    run("sync", store.mnt)
    store.kill()
    other = new_store("other", store.path).mount("ro")
    assert "another read-only mount" in refused(store.mount("ro"), "rw")
    assert "ro" in mount_at(store.mnt).options
    other.unmount()
    assert not store.is_free
    remount(store, "rw")
    (store.mnt / "g").write_text((store.mnt / "f").read_text())
    assert "already mounted" in refusal("mount", "-o", "ro", store.path, other.mnt)
    remount(store, "ro")
    assert (other.mount("ro").mnt / "g").read_text() == "synced"


@pytest.mark.sanitize
def test_readers_carry_on_through_remounts(mounted):
    (mounted.mnt / "f").write_bytes(noise(MIB))
    stop, results = threading.Event(), set()

    def read():
        with opened(mounted.mnt / "f", os.O_RDONLY | os.O_DIRECT) as file:
            buffer = mmap.mmap(-1, MIB)
            while not stop.is_set():
                results.add(os.preadv(file, [buffer], 0) == MIB and buffer[:] == expected)
        results.add("ended")

    expected, reader = noise(MIB), threading.Thread(target=read)
    reader.start()
    try:
        for turn in range(4):
            (mounted.mnt / str(turn)).write_text("x")
            remount(mounted, "ro")
            remount(mounted, "rw")
    finally:
        stop.set()
        reader.join()
    assert results == {True, "ended"} and len(os.listdir(mounted.remount().mnt)) == 5


@pytest.mark.kernel
def test_the_daemon_follows_a_remount_that_bypasses_the_helper(store):
    (store.mount().mnt / "f").write_text("x")
    run("mount", "-i", "-o", "remount,ro", store.mnt)
    wait_for(lambda: store.stats()["state"] == "read-only", "the daemon")
    run("mount", "-i", "-o", "remount,rw", store.mnt)
    wait_for(lambda: store.stats()["state"] != "read-only", "the daemon")
    (store.mnt / "f").write_text("y")


def test_a_read_only_bind_leaves_the_store_writable(store, helpers, work, mount_other):
    (work / "bound").mkdir()
    bound = mount_other("--bind", store.mount().mnt, work / "bound")
    run("mount", "-o", "remount,bind,ro", store.mnt)
    assert "ro" in mount_at(store.mnt).options
    store.command("mount", "-o", "remount,noexec", bound)
    (bound / "f").write_text("x")
    assert "ro" in mount_at(store.mnt).options
    store.command("unmount", bound, status=1)


@pytest.mark.kernel
@pytest.mark.parametrize("way", ["pleatfs", "mount"])
def test_other_flags_change_and_the_rest_stay(store, helpers, way):
    def atime_moves():
        os.utime(path, (1, 2))
        return path.read_text() and path.stat().st_atime > 1

    path = store.mount("allow_other", "nodiratime").mnt / "f"
    path.write_text("x")
    before = mount_at(store.mnt).options
    WAYS[way](store, "noatime,noexec,sync")
    assert mount_at(store.mnt).options == before - {"relatime"} | {"noatime", "noexec", "sync"}
    assert not atime_moves()
    WAYS[way](store, "relatime,exec,async")
    assert mount_at(store.mnt).options == before and atime_moves()


def test_root_remounts_a_users_private_mount(users_store, helpers):
    store = users_store.mount()
    run("touch", store.mnt / "f", **OWNER)
    assert "only root" in refusal("mount", "-o", "remount,ro", store.mnt, binary=store.binary,
                                  **OWNER)
    run("mount", "-t", "fuse.pleatfs", "-o", "remount,ro", store.path, store.mnt)
    assert {"ro", "nosuid", "nodev"} <= mount_at(store.mnt).options
    assert open_for_writing(store) == []
    run("mount", "-o", "remount,rw", store.mnt)
    run("touch", store.mnt / "g", **OWNER)


def test_refusals_change_nothing(store, work):
    assert "not a pleatfs mountpoint" in refused(store, "ro")
    with opened(store.mount().mnt / "f") as file:
        assert "open for writing" in refused(store, "ro,size=40M")
        assert os.statvfs(store.mnt).f_blocks * 4096 != 40 * MIB
        os.write(file, b"x")
    for option in "codec=zstd", "allow_other", "optimize=off":
        assert "mount it again" in refused(store, f"ro,{option}")
    assert "its store is" in refusal("mount", "-o", "remount,ro", work, store.mnt)
    assert "rw" in mount_at(store.mnt).options
    (store.mnt / "g").touch()


def test_a_monitor_that_polls_status_fails_no_remount(store):
    def poll():
        while not done.is_set():
            codes.add(store.command("status", store.mnt, status=None).returncode)

    done, codes = threading.Event(), set()
    store.mount()
    monitor = threading.Thread(target=poll)
    monitor.start()
    try:
        for options in ["ro", "rw"] * 30:
            remount(store, options)
    finally:
        done.set()
        monitor.join()
    assert codes == {0}


def test_a_backup_stays_read_only(store, new_store, work):
    store.command("backup", store.path, work / "backups")
    backup = new_store("backup", work / "backups").mount("at=latest")
    assert "pleatfs restore" in refused(backup, "rw")
    remount(backup, "noexec")
    assert {"ro", "noexec"} <= mount_at(backup.mnt).options


@pytest.mark.parametrize("options, flags, status",
                         [("rw", [], 1), ("rw", ["-l"], 0), ("ro", [], 0)])
def test_unmount_names_the_bind_mounts_that_are_left(store, work, mount_other, options, flags,
                                                     status):
    (store.mount().mnt / "part").mkdir()
    store.remount(options)
    binds = [work / "a b", work / "é"]
    for source, bind in zip([store.mnt, store.mnt / "part"], binds):
        bind.mkdir()
        mount_other("--bind", source, bind)
    said = store.command("unmount", *flags, store.mnt, status=status).stderr
    assert "still mounted on" in said and all(str(bind) in said for bind in binds)
    assert not store.is_mounted and not store.is_free
    assert str(binds[1]) in store.command("unmount", binds[0], status=None).stderr
    assert store.command("unmount", binds[1]).stderr == "" and store.is_free


def test_umount_takes_one_mount_of_several_in_silence(store, helpers, work, mount_other):
    (work / "bound").mkdir()
    bound = mount_other("--bind", store.mount().mnt, work / "bound")
    assert run("umount", "-c", bound).stderr == "" and store.is_mounted


@pytest.mark.parametrize("make", [Path.touch, os.mkfifo])
def test_the_last_mount_can_be_a_bind_of_one_file(store, work, mount_other, make):
    make(store.mount().mnt / "f")
    (work / "bound").touch()
    bound = mount_other("--bind", store.mnt / "f", work / "bound")
    assert str(bound) in refusal("unmount", store.mnt)
    store.command("unmount", bound)
    assert store.is_free
