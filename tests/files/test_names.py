"""Directories, links, renames, special files, and files that have lost their names."""
import errno
import os
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.calls import (EXCHANGE, NOREPLACE, WHITEOUT, fails_with, handle_of, listed_inodes,
                           open_handle, opened, rename)
from harness.commands import MIB, run
from harness.trees import noise, prose

LINKS_MAX = 65_000


def test_a_name_is_any_bytes(mounted):
    top = os.fsencode(mounted.mnt)
    every_byte = bytes(byte for byte in range(1, 256) if byte != ord("/"))
    names = [every_byte, b"n" * 255, b"a", b"A", b"a ", "é".encode(), "e\u0301".encode(), b"\xff",
             b"1", b"01", b"1.0", b"%", b"'; DROP TABLE inode; --", b"...", b"\n"]
    for name in names:
        with open(top + b"/" + name, "xb") as file:
            file.write(name)
    mounted.remount()
    assert sorted(os.listdir(top)) == sorted(names)
    for name in names:
        with open(top + b"/" + name, "rb") as file:
            assert file.read() == name


def test_a_name_of_256_bytes_is_refused(mounted):
    short, long = mounted.mnt / "short", mounted.mnt / ("n" * 256)
    short.touch()
    for call in (long.touch, long.mkdir, long.stat, long.unlink, lambda: short.rename(long),
                 lambda: os.link(short, long), lambda: long.symlink_to("x")):
        with fails_with(errno.ENAMETOOLONG):
            call()


def test_symlinks_keep_their_targets(mounted):
    targets = {"longest": b"t" * 4095, "bytes": b"\xff\n/..//x"}
    for name, target in targets.items():
        os.symlink(target, mounted.mnt / name)
    mounted.remount()
    for name, target in targets.items():
        assert os.readlink(os.fsencode(mounted.mnt / name)) == target
        assert os.lstat(mounted.mnt / name).st_size == len(target)


def test_the_most_hard_links(mounted):
    path = mounted.mnt / "f"
    path.touch()
    with opened(mounted.mnt, os.O_RDONLY) as top:
        for number in range(1, LINKS_MAX):
            os.link("f", str(number), src_dir_fd=top, dst_dir_fd=top)
    mounted.remount()
    assert path.stat().st_nlink == LINKS_MAX
    with fails_with(errno.EMLINK):
        os.link(path, mounted.mnt / "more")
    os.unlink(mounted.mnt / "1")
    os.link(path, mounted.mnt / "more")


def test_rename_replaces_only_what_it_may(mounted):
    top = mounted.mnt
    for folder in "empty", "full/inside", "dir":
        (top / folder).mkdir(parents=True)
    (top / "a").write_text("a")
    (top / "b").write_text("b")
    for old, new, flags, code in [("a", "b", NOREPLACE, errno.EEXIST),
                                  ("a", "missing", EXCHANGE, errno.ENOENT),
                                  ("a", "empty", 0, errno.EISDIR),
                                  ("dir", "a", 0, errno.ENOTDIR),
                                  ("dir", "full", 0, errno.ENOTEMPTY),
                                  ("full", "full/inside/x", 0, errno.EINVAL)]:
        with fails_with(code):
            rename(top / old, top / new, flags)
    rename(top / "a", top / "c", NOREPLACE)
    rename(top / "c", top / "b", 0)
    rename(top / "dir", top / "empty", 0)
    mounted.remount()
    assert sorted(os.listdir(top)) == ["b", "empty", "full"]
    assert (top / "b").read_text() == "a"
    assert top.stat().st_nlink == 2 + sum(path.is_dir() for path in top.iterdir())


def test_exchange_of_a_file_and_a_directory(mounted):
    left, right = mounted.mnt / "left", mounted.mnt / "right"
    (left / "x" / "child").mkdir(parents=True)
    right.mkdir()
    (right / "y").write_text("file")
    rename(left / "x", right / "y", EXCHANGE)
    mounted.remount()
    assert (left / "x").read_text() == "file"
    assert os.listdir(right / "y") == ["child"]
    assert (left.stat().st_nlink, right.stat().st_nlink) == (2, 3)


def test_whiteout_leaves_a_device_of_zero(mounted):
    (mounted.mnt / "old").write_text("moved")
    rename(mounted.mnt / "old", mounted.mnt / "new", WHITEOUT)
    for _ in range(2):
        status = os.lstat(mounted.mnt / "old")
        assert stat.S_ISCHR(status.st_mode) and status.st_rdev == 0
        assert (mounted.mnt / "new").read_text() == "moved"
        mounted.remount()


@pytest.mark.sanitize
@pytest.mark.parametrize("how", ["unlink", "rename"])
def test_an_open_file_outlives_its_name(mounted, how):
    path = mounted.mnt / "f"
    with opened(path) as file:
        os.write(file, prose(MIB))
        os.fsync(file)
        if how == "rename":
            (mounted.mnt / "other").touch()
            os.rename(mounted.mnt / "other", path)
        path.unlink()
        os.write(file, noise(MIB))
        os.fchmod(file, 0o600)
        os.fsync(file)
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(file, 3 * MIB, 0) == prose(MIB) + noise(MIB)
        assert os.fstat(file).st_nlink == 0
    assert os.listdir(mounted.remount().mnt) == []


def test_a_removed_directory_takes_no_entries(mounted):
    (mounted.mnt / "d").mkdir()
    with opened(mounted.mnt / "d", os.O_RDONLY) as folder:
        (mounted.mnt / "d").rmdir()
        assert os.fstat(folder).st_nlink == 0
        with fails_with(errno.ENOENT):
            os.mkdir("child", dir_fd=folder)


def test_a_temporary_file_where_libfuse_offers_it(mounted):
    version = run("pkg-config", "--modversion", "fuse3").stdout.split(".")
    if (int(version[0]), int(version[1])) < (3, 17):
        with fails_with(errno.EOPNOTSUPP):
            os.open(mounted.mnt, os.O_TMPFILE | os.O_RDWR)
        return
    with opened(mounted.mnt, os.O_TMPFILE | os.O_RDWR) as file:
        os.write(file, b"named late")
        assert os.listdir(mounted.mnt) == []
        run("ln", "-L", f"/proc/{os.getpid()}/fd/{file}", mounted.mnt / "f")
    assert (mounted.remount().mnt / "f").read_bytes() == b"named late"


def test_fifos_and_sockets_carry_data(mounted):
    os.mkfifo(mounted.mnt / "fifo")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind(str(mounted.mnt / "socket"))
        server.sendto(b"by socket", str(mounted.mnt / "socket"))
        assert server.recv(100) == b"by socket"
    mounted.remount()
    assert (mounted.mnt / "socket").is_socket()
    with opened(mounted.mnt / "fifo", os.O_RDWR) as fifo:
        os.write(fifo, b"by fifo")
        assert os.read(fifo, 100) == b"by fifo"
        assert stat.S_ISFIFO(os.fstat(fifo).st_mode)


@pytest.mark.root
def test_device_nodes_keep_their_numbers(mounted):
    os.mknod(mounted.mnt / "zero", stat.S_IFCHR | 0o600, os.makedev(1, 5))
    os.mknod(mounted.mnt / "wide", stat.S_IFBLK | 0o600, os.makedev(4095, 0xfffff))
    mounted.remount()
    assert (mounted.mnt / "wide").is_block_device()
    assert (mounted.mnt / "wide").stat().st_rdev == os.makedev(4095, 0xfffff)
    with open(mounted.mnt / "zero", "rb") as zero:
        assert zero.read(9) == bytes(9)


@pytest.mark.sanitize
@pytest.mark.parametrize("stored", [False, True])
def test_a_listing_stays_right_while_entries_come_and_go(mounted, stored):
    steady = [f"steady-{n}-{'x' * 60}" for n in range(600)]
    doomed = [f"doomed-{n}" for n in range(600)]
    for pair in zip(steady, doomed):
        for name in pair:
            os.mknod(mounted.mnt / name)
    if stored:
        mounted.remount()
    seen = []
    with os.scandir(mounted.mnt) as listing, opened(mounted.mnt, os.O_RDONLY) as top:
        for entry in listing:
            seen.append(entry.name)
            if doomed:
                os.unlink(mounted.mnt / doomed.pop(len(doomed) // 2))
                os.mknod(mounted.mnt / f"new-{len(doomed)}")
            if len(seen) % 250 == 0:
                os.fsync(top)
    assert len(seen) == len(set(seen))
    assert set(steady) <= set(seen)
    assert sorted(os.listdir(mounted.mnt)) == sorted(steady + [f"new-{n}" for n in range(600)])


def test_a_listing_has_types_inode_numbers_and_dots(mounted):
    (mounted.mnt / "d").mkdir()
    (mounted.mnt / "f").touch()
    (mounted.mnt / "l").symlink_to("f")
    mounted.remount()
    entries = sorted(os.scandir(mounted.mnt), key=lambda entry: entry.name)
    assert [(e.is_dir(), e.is_symlink()) for e in entries] == [(1, 0), (0, 0), (0, 1)]
    assert [e.inode() for e in entries] == [os.lstat(e.path).st_ino for e in entries]
    assert sorted(run("ls", "-f", mounted.mnt / "d").stdout.split()) == [".", ".."]


def test_the_listing_of_a_moved_directory_has_its_new_parent(mounted):
    folders = [mounted.mnt / "a/x", mounted.mnt / "b/y"]
    for folder in folders:
        folder.mkdir(parents=True)
    for _ in range(2):
        for folder in folders:
            assert listed_inodes(folder)[b".."] == folder.parent.stat().st_ino
        rename(*folders, EXCHANGE)


@pytest.mark.sanitize
def test_threads_rename_across_each_other(mounted):
    folders = [mounted.mnt / "a", mounted.mnt / "b"]
    for folder in folders:
        folder.mkdir()

    def shuttle(number):
        here, there = (folder / str(number) for folder in folders[::1 if number % 2 else -1])
        here.mkdir()
        for step in range(60):
            (here / str(step)).write_text("x")
            here.rename(there)
            os.listdir(there.parent)
            here, there = there, here
        return here

    with ThreadPoolExecutor(4) as pool:
        homes = list(pool.map(shuttle, range(4)))
    mounted.remount()
    assert [len(os.listdir(home)) for home in homes] == [60] * 4
    assert [folder.stat().st_nlink for folder in folders] == [4, 4]


@pytest.mark.root
def test_file_handles_survive_a_remount(mounted):
    deep = mounted.mnt / "a" / "b" / "c"
    deep.mkdir(parents=True)
    (deep / "f").write_text("found by handle")
    (deep / "gone").touch()
    file, folder, gone = map(handle_of, (deep / "f", deep, deep / "gone"))
    (deep / "gone").unlink()
    mounted.remount()
    (mounted.mnt / "successor").touch()
    with open(open_handle(mounted.mnt, file)) as reopened:
        assert reopened.read() == "found by handle"
    with fails_with(errno.ESTALE):
        open_handle(mounted.mnt, gone)
    # The kernel finds a directory's path by asking for each parent in turn.
    descriptor = open_handle(mounted.mnt, folder)
    path = os.readlink(f"/proc/self/fd/{descriptor}")
    os.close(descriptor)
    assert path == str(deep)


@pytest.mark.root
@pytest.mark.kernel
@pytest.mark.parametrize("way", ["snapshot", "cp"])
def test_a_handle_never_opens_another_file_in_a_copy_of_the_store(store, new_store, way):
    copy = new_store("copy")
    if way == "snapshot":
        store.command("snapshot", store.path, copy.path)
    else:
        run("cp", "-a", store.path, copy.path)
    for each in store, copy:
        (each.mount().mnt / "f").write_text(each.path.name)
    assert (store.mnt / "f").stat().st_ino == (copy.mnt / "f").stat().st_ino
    with fails_with(errno.ESTALE):
        open_handle(copy.mnt, handle_of(store.mnt / "f"))
