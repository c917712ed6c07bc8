"""Access times move as the mount says, also when the kernel's cache answers the read."""
import errno
import mmap
import os
import time

import pytest

from crash.damage import edit_tables
from golden.reader import read_label
from harness.calls import fails_with, opened
from harness.commands import KIB, MIB, run, wait_for
from harness.mounts import mount_at
from harness.trees import noise

pytestmark = pytest.mark.kernel

TICK = 0.012
SIZES = {"empty": 0, "small": 5 * KIB, "large": 300 * KIB}
NAMES = [*SIZES, "folder", "link"]


def populate(top):
    for name, size in SIZES.items():
        (top / name).write_bytes(noise(size))
    (top / "folder").mkdir()
    (top / "link").symlink_to("nowhere")
    return top


def read(path):
    if path.name == "link":
        return os.readlink(path)
    return os.listdir(path) if path.name == "folder" else path.read_bytes()


def times(top):
    return {name: (status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns)
            for name in NAMES for status in [os.lstat(top / name)]}


def moved_by(action, top):
    """The names whose atime moves. No other time may."""
    before = times(top)
    time.sleep(TICK)
    for name in NAMES:
        action(top / name)
    after = times(top)
    assert all(after[name][1:] == before[name][1:] for name in NAMES)
    assert all(after[name][0] >= before[name][0] for name in NAMES)
    return {name for name in NAMES if after[name][0] != before[name][0]}


@pytest.mark.sanitize
def test_the_first_read_after_a_change_moves_atime(mounted):
    top = populate(mounted.mnt)
    assert moved_by(read, top) == set(NAMES)
    assert moved_by(read, top) == set()
    for name in *SIZES, "folder":
        (top / name).chmod(0o700)
    assert moved_by(read, top) == {*SIZES, "folder"}
    before = times(top)
    assert times(mounted.remount().mnt) == before
    assert moved_by(read, top) == set()


def test_a_read_moves_an_atime_that_is_a_day_old(store):
    """No call sets ctime, so it is taken back in the database."""
    top = store.mount().mnt
    for name, hours in ("old", 25), ("young", 23):
        (top / name).write_text("x")
        os.utime(top / name, (time.time() - hours * 3600, 1))
    store.unmount()
    edit_tables(store, "UPDATE inode SET ctime = 1")
    store.mount()
    for name, hours in ("old", 0), ("young", 23):
        (top / name).read_text()
        assert round((time.time() - (top / name).stat().st_atime) / 3600) == hours


def test_every_way_to_read_counts(mounted):
    def through(flags, call):
        path = mounted.mnt / "f"
        path.write_bytes(noise(8 * KIB))
        path.read_bytes()
        os.utime(path, (1, 2))
        with opened(path, flags) as file:
            call(file)
            return os.fstat(file).st_atime > 1

    assert through(os.O_RDONLY, lambda file: os.read(file, 1))
    assert through(os.O_RDWR, lambda file: os.read(file, 1))
    assert through(os.O_RDONLY, lambda file: mmap.mmap(file, 0, prot=mmap.PROT_READ)[0])
    assert through(os.O_RDONLY | os.O_DIRECT, lambda file: os.readv(file, [mmap.mmap(-1, 4096)]))
    with opened(mounted.mnt / "copy") as copy:
        assert through(os.O_RDONLY, lambda file: os.copy_file_range(file, copy, 8 * KIB))
    with opened(mounted.mnt / "f", os.O_RDONLY):
        assert through(os.O_RDONLY, lambda file: os.read(file, 1))
    assert not through(os.O_WRONLY, lambda file: os.write(file, b"x"))


def test_what_is_not_a_read_moves_nothing(mounted):
    def without_atime(path):
        if path.name != "link":
            with opened(path, os.O_RDONLY | os.O_NOATIME) as file:
                os.listdir(file) if path.name == "folder" else os.read(file, MIB)

    def only_open(path):
        if path.name in ("small", "folder"):
            with opened(path, os.O_RDONLY) as file:
                os.fsync(file)

    top = populate(mounted.mnt)
    mounted.remount()
    assert moved_by(only_open, top) == set()
    assert moved_by(without_atime, top) == set()
    assert moved_by(read, top) == set(NAMES)


@pytest.mark.sanitize
def test_a_sweep_moves_every_atime_in_few_commits(store):
    def commits():
        label = (store.path / "superblock").read_bytes()
        return max(read_label(label[at:])[0] for at in (0, 4096))

    paths = [store.mnt / str(number) for number in range(300)]
    store.mount()
    for path in paths:
        path.write_text("x")
        os.utime(path, (1, 2))
    store.remount()
    before = commits()
    for path in paths:
        path.read_text()
    wait_for(lambda: all(path.stat().st_atime > 1 for path in paths), "the times")
    store.remount()
    assert commits() - before < 30
    assert all(path.stat().st_atime > 1 for path in paths)


@pytest.mark.parametrize("option, first, second", [
    ("noatime", [], []),
    ("ro", [], []),
    ("strictatime,relatime", NAMES, []),
    pytest.param("nodiratime", [*SIZES, "link"], [], marks=pytest.mark.root),
    pytest.param("noatime,strictatime", NAMES, NAMES, marks=pytest.mark.root),
])
def test_the_mount_says_what_it_does(store, option, first, second):
    top = populate(store.mount().mnt)
    store.remount(option)
    last = option.split(",")[-1]
    assert last in mount_at(top).options or last == "strictatime"
    assert ("relatime" in mount_at(top).options) == (last not in ("noatime", "strictatime"))
    assert moved_by(read, top) == set(first)
    assert moved_by(read, top) == set(second)


@pytest.mark.root
def test_a_user_is_told_that_strictatime_needs_root(users_store):
    store = users_store.mount("strictatime")
    store.command("stats", store.mnt)
    assert "relatime" in mount_at(store.mnt).options and "need root" in store.log


def test_commands_move_no_atime(store, work):
    def run_commands(_):
        for command in [["verify", target], ["optimize", target], ["stats", "--depth=2", target],
                        ["policy", target], ["backup", target, work / "backups"],
                        ["snapshot", target, work / f"snapshot-{target.name}"],
                        ["export", target, work / f"out-{target.name}"]]:
            store.command(*command)

    top = target = populate(store.mount().mnt)
    before = times(top)
    time.sleep(TICK)
    run_commands(target)
    store.command("estimate", top)
    store.command("stats", top / "large")
    store.unmount()
    target = store.path
    run_commands(target)
    after = times(store.mount().mnt)
    # Linux has no O_NOATIME for a symlink.
    assert after | {"link": 0} == before | {"link": 0}


@pytest.mark.root
def test_reads_go_on_when_the_disk_is_full(store_on_disk):
    store = store_on_disk(48 * MIB)
    top = populate(store.mount().mnt)
    store.unmount()
    (store.path / "reserve").write_bytes(b"")
    store.disk.fill()
    store.mount()
    with fails_with(errno.ENOSPC):
        (top / "small").chmod(0o600)
    assert moved_by(read, top) == set()
    assert (top / "large").read_bytes() == noise(SIZES["large"])
    run("sync", top)
    store.unmount()
