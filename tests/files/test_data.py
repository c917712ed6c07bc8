"""The bytes of a file: reads, writes, holes, mappings, locks and sizes."""
import errno
import fcntl
import mmap
import os
import resource
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.calls import (COLLAPSE_RANGE, KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE, data_ranges,
                           fails_with, fallocate, opened)
from harness.commands import KIB, MIB, PAGE, TIB, run
from harness.trees import assert_same_tree, make_tree, noise, prose, snapshot, stored

FILE_MAX = 1 << 50


def assert_holds(mounted, name, content):
    assert (mounted.mnt / name).read_bytes() == content
    assert stored(mounted.mnt / name) == content
    mounted.remount()
    assert (mounted.mnt / name).read_bytes() == content


@pytest.mark.sanitize
def test_a_tree_comes_back(mounted, work):
    expected = snapshot(make_tree(work / "tree"))
    run("cp", "-a", work / "tree", mounted.mnt)
    assert_same_tree(mounted.mnt / "tree", expected)
    mounted.remount()
    assert_same_tree(mounted.mnt / "tree", expected)


@pytest.mark.sanitize
def test_threads_write_and_read_at_once(mounted):
    def churn(number):
        content = bytearray(prose(2 * MIB, number))
        with opened(mounted.mnt / f"own{number}") as own, opened(mounted.mnt / "shared") as shared:
            os.write(own, content)
            for step in range(40):
                at, patch = step * 50_021, noise(6000, step)
                content[at:at + len(patch)] = patch
                os.pwrite(own, patch, at)
                os.pwrite(shared, bytes([number + 1]) * 1000, (step * 4 + number) * 1000)
                if step % 10 == number:
                    os.fsync(own)
                    os.posix_fadvise(own, 0, 0, os.POSIX_FADV_DONTNEED)
                    assert os.pread(own, len(content), 0) == content
        return content

    with ThreadPoolExecutor(4) as pool:
        contents = list(pool.map(churn, range(4)))
    assert_holds(mounted, "shared", b"".join(bytes([n + 1]) * 1000 for n in range(4)) * 40)
    assert [(mounted.mnt / f"own{n}").read_bytes() for n in range(4)] == contents


@pytest.mark.parametrize("stored", [False, True])
def test_truncated_bytes_never_come_back(mounted, stored):
    content = noise(5 * PAGE)
    (mounted.mnt / "f").write_bytes(content)
    if stored:
        mounted.remount()
    os.truncate(mounted.mnt / "f", PAGE + 10)
    os.truncate(mounted.mnt / "f", 4 * PAGE)
    assert_holds(mounted, "f", content[:PAGE + 10].ljust(4 * PAGE, b"\0"))


def test_open_with_truncate_empties_the_file(mounted):
    (mounted.mnt / "f").write_bytes(noise(3 * PAGE))
    os.utime(mounted.mnt / "f", (1, 1))
    os.close(os.open(mounted.mnt / "f", os.O_WRONLY | os.O_TRUNC))
    assert (mounted.mnt / "f").stat().st_mtime > 1
    assert_holds(mounted, "f", b"")


@pytest.mark.parametrize("reader_opens", ["before", "during", "after"])
def test_a_reader_sees_what_a_write_only_opener_wrote(mounted, reader_opens):
    path = mounted.mnt / "f"
    path.write_bytes(b"a" * 3 * PAGE)
    assert path.read_bytes() == b"a" * 3 * PAGE
    if reader_opens == "before":
        reader = os.open(path, os.O_RDONLY)
    with opened(path, os.O_WRONLY) as writer:
        os.pwrite(writer, b"b", 1)
        if reader_opens == "during":
            reader = os.open(path, os.O_RDONLY)
        if reader_opens != "after":
            assert os.pread(reader, 4, 0) == b"abaa"
        os.pwrite(writer, b"c", 2)
    if reader_opens == "after":
        reader = os.open(path, os.O_RDONLY)
    with open(reader, "rb") as file:
        assert file.read(4) == b"abca"


@pytest.mark.parametrize("access", [os.O_WRONLY, os.O_RDWR])
def test_appends_from_many_writers_all_land_whole(mounted, access):
    def records(writer):
        return [b"%d %04d %s\n" % (writer, n, b"x" * (n * 37 % 5000)) for n in range(200)]

    def append(writer):
        with opened(mounted.mnt / "log", access | os.O_APPEND | os.O_CREAT) as log:
            for record in records(writer):
                os.write(log, record)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(append, range(6)))
    mounted.remount()
    lines = (mounted.mnt / "log").read_bytes().splitlines(keepends=True)
    assert sorted(lines, key=lambda line: line[:1]) == sum(map(records, range(6)), [])


def test_direct_io_down_to_512_bytes(mounted):
    content = bytearray(prose(4 * PAGE))
    (mounted.mnt / "f").write_bytes(content)
    aligned = mmap.mmap(-1, 512)
    with opened(mounted.mnt / "f", os.O_RDWR | os.O_DIRECT) as file:
        for at in 0, 512, PAGE - 512, 4 * PAGE:
            aligned[:] = content[at:at + 512] = noise(512, at)
            assert os.pwrite(file, aligned, at) == 512
        for at in range(0, len(content), 512):
            assert os.preadv(file, [aligned], at) == 512
            assert aligned[:] == content[at:at + 512]
    assert_holds(mounted, "f", content)


@pytest.mark.sanitize
def test_a_shared_mapping_writes_through(mounted):
    content = bytearray(10 * PAGE + 100)
    with opened(mounted.mnt / "f") as file:
        os.ftruncate(file, len(content))
        with mmap.mmap(file, 0) as mapping:
            mapping[PAGE - 3:PAGE + 3] = content[PAGE - 3:PAGE + 3] = b"mapped"
            assert os.pread(file, 6, PAGE - 3) == b"mapped"
            content[5 * PAGE:5 * PAGE + 7] = b"written"
            os.pwrite(file, b"written", 5 * PAGE)
            assert mapping[:] == content
            mapping.flush()
            mapping[-4:] = content[-4:] = b"tail"
    assert_holds(mounted, "f", content)


@pytest.mark.parametrize("stored", [False, True])
def test_fallocate(mounted, stored):
    content = bytearray(noise(20 * PAGE))
    (mounted.mnt / "f").write_bytes(content)
    if stored:
        mounted.remount()
    with opened(mounted.mnt / "f") as file:
        fallocate(file, 0, 0, 22 * PAGE + 1)
        content += bytes(2 * PAGE + 1)
        fallocate(file, KEEP_SIZE, 0, MIB)
        for mode, at, size in [(PUNCH_HOLE | KEEP_SIZE, 100, 3 * PAGE),
                               (PUNCH_HOLE | KEEP_SIZE, 5 * PAGE + 1, 2),
                               (ZERO_RANGE | KEEP_SIZE, 8 * PAGE, PAGE + 7),
                               (ZERO_RANGE, 19 * PAGE + 9, 5 * PAGE)]:
            fallocate(file, mode, at, size)
            content[at:at + size] = bytes(size)
        fallocate(file, PUNCH_HOLE | KEEP_SIZE, len(content) - 1, MIB)
        assert os.lseek(file, 0, os.SEEK_HOLE) == PAGE
    assert_holds(mounted, "f", content)


def test_collapsing_a_range_is_refused(mounted):
    (mounted.mnt / "f").write_bytes(b"x" * 3 * PAGE)
    with opened(mounted.mnt / "f") as file, fails_with(errno.EOPNOTSUPP):
        fallocate(file, COLLAPSE_RANGE, 0, PAGE)


def test_seeking_finds_fresh_data_and_stored_data(mounted):
    expected = [(2 * MIB, 2 * MIB + PAGE), (6 * MIB, 6 * MIB + 2 * PAGE)]
    with opened(mounted.mnt / "f") as file:
        os.ftruncate(file, 8 * MIB)
        assert data_ranges(file) == []
        for start, end in expected:
            os.pwrite(file, noise(end - start), start)
        assert data_ranges(file) == expected
    mounted.remount()
    with opened(mounted.mnt / "f") as file:
        assert data_ranges(file) == expected
        assert os.fstat(file).st_blocks * 512 == 3 * PAGE
        with fails_with(errno.ENXIO):
            os.lseek(file, 8 * MIB, os.SEEK_HOLE)


def test_a_page_dirtied_through_a_mapping_is_no_hole(mounted):
    with opened(mounted.mnt / "f") as file:
        os.ftruncate(file, 4 * MIB)
        mapping = mmap.mmap(file, 0)
    with mapping, opened(mounted.mnt / "f", os.O_RDONLY) as reader:
        mapping[2 * MIB] = 1
        assert any(start <= 2 * MIB < end for start, end in data_ranges(reader))


def test_a_huge_sparse_file_costs_nothing(mounted):
    empty = mounted.remount().du()
    with opened(mounted.mnt / "f") as file:
        os.pwrite(file, b"middle", TIB // 2)
        os.ftruncate(file, TIB)
    assert mounted.remount().du() - empty < MIB
    with opened(mounted.mnt / "f") as file:
        assert data_ranges(file) == [(TIB // 2, TIB // 2 + PAGE)]
        assert os.pread(file, 8, TIB // 2 - 1) == b"\0middle\0"
        assert os.fstat(file).st_blocks * 512 == PAGE
        fallocate(file, PUNCH_HOLE | KEEP_SIZE, 0, TIB)
        assert data_ranges(file) == []
    os.unlink(mounted.mnt / "f")
    assert os.listdir(mounted.remount().mnt) == []


def test_the_largest_file(mounted):
    assert resource.getrlimit(resource.RLIMIT_FSIZE)[0] == resource.RLIM_INFINITY
    with opened(mounted.mnt / "f") as file:
        assert os.pwrite(file, b"end", FILE_MAX - 3) == 3
        with fails_with(errno.EFBIG):
            os.pwrite(file, b"x", FILE_MAX)
        with fails_with(errno.EFBIG):
            os.ftruncate(file, FILE_MAX + 1)
        with fails_with(errno.EFBIG):
            fallocate(file, 0, FILE_MAX, 1)
    with opened(mounted.remount().mnt / "f") as file:
        assert os.pread(file, 10, FILE_MAX - 4) == b"\0end"


@pytest.mark.sanitize
def test_copies_of_ranges_are_independent(mounted):
    source = prose(MIB + 5)
    (mounted.mnt / "from").write_bytes(source)
    content = bytearray(noise(2 * MIB))
    with opened(mounted.mnt / "from") as old, opened(mounted.mnt / "to") as new:
        os.write(new, content)
        for start, to, size in (0, 0, MIB + 5), (7, PAGE + 7, 300 * KIB), (1, 2 * MIB - 9, 9000):
            content[to:to + size] = source[start:start + size]
            while size:
                done = os.copy_file_range(old, new, size, start, to)
                assert done
                start, to, size = start + done, to + done, size - done
        os.pwrite(old, noise(MIB, 1), 0)
    assert_holds(mounted, "to", content)


def test_reflink_is_refused_and_plain_cp_is_not(mounted):
    (mounted.mnt / "f").write_bytes(prose(MIB))
    refusal = run("cp", "--reflink=always", "f", "g", cwd=mounted.mnt, status=1, env={})
    assert os.strerror(errno.EOPNOTSUPP) in refusal.stderr
    run("cp", "f", "g", cwd=mounted.mnt)
    assert_holds(mounted, "g", prose(MIB))


@pytest.mark.parametrize("command", [
    "lsattr -d", "chattr +i", pytest.param("fsfreeze --freeze", marks=pytest.mark.root)])
def test_what_only_ext4_can_do_is_refused(store, command):
    refused = run(*command.split(), store.mount().mnt, status=1)
    assert os.strerror(errno.EOPNOTSUPP) in refused.stderr


def test_flock_excludes_until_close(mounted):
    with opened(mounted.mnt / "f") as second:
        with opened(mounted.mnt / "f") as first:
            fcntl.flock(first, fcntl.LOCK_SH)
            fcntl.flock(second, fcntl.LOCK_SH | fcntl.LOCK_NB)
            with fails_with(errno.EAGAIN):
                fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_record_locks_exclude_by_range(mounted):
    probe = ("import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'a'),"
             " fcntl.LOCK_EX | fcntl.LOCK_NB, 10, int(sys.argv[2]))")
    path = mounted.mnt / "f"
    with opened(path) as holder, opened(path) as asker:
        fcntl.lockf(holder, fcntl.LOCK_EX, 10, 100)
        assert "BlockingIOError" in run(sys.executable, "-c", probe, path, 105, status=1).stderr
        run(sys.executable, "-c", probe, path, 110)
        answer = fcntl.fcntl(asker, fcntl.F_OFD_GETLK,
                             struct.pack("hhqqi", fcntl.F_RDLCK, 0, 0, 0, 0))
        assert struct.unpack("hhqqi", answer) == (fcntl.F_WRLCK, 0, 100, 10, os.getpid())
    run(sys.executable, "-c", probe, path, 105)


def test_statfs_shows_the_room_on_the_host(mounted, work):
    ours, hosts = os.statvfs(mounted.mnt), os.statvfs(work)
    assert ours.f_namemax == 255
    assert ours.f_blocks * ours.f_frsize == pytest.approx(hosts.f_blocks * hosts.f_frsize, 0.01)
    assert 0 < ours.f_bavail <= ours.f_bfree <= ours.f_blocks
    assert 0 < ours.f_ffree <= ours.f_files
