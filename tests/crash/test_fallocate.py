"""fallocate sets real space aside, and nothing else can spend it."""
import contextlib
import errno
import mmap
import os
import random

import pytest

from crash.filling import fill_through
from harness.calls import KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE, fails_with, fallocate, opened
from harness.commands import MIB, PAGE, wait_for
from harness.trees import noise, prose

pytestmark = pytest.mark.root


def free(path):
    space = os.statvfs(path)
    return space.f_bavail * space.f_frsize


@pytest.mark.parametrize("mode", [0, KEEP_SIZE, ZERO_RANGE])
def test_a_range_that_does_not_fit_is_refused(store_on_disk, mode):
    store = store_on_disk(128 * MIB).mount()
    before = store.disk.free
    with opened(store.mnt / "f") as file:
        for size in 200 * MIB, before:
            with fails_with(errno.ENOSPC):
                fallocate(file, mode, 0, size)
        assert (os.fstat(file).st_size, os.fstat(file).st_blocks) == (0, 0)
    assert store.disk.free > before - MIB


def in_order(file, content):
    assert os.write(file, content) == len(content)


def in_small_parts(file, content):
    for at in range(0, len(content), 3000):
        os.write(file, content[at:at + 3000])


def scattered(file, content):
    pages = range(0, len(content), PAGE)
    for count, at in enumerate(random.Random(1).sample(pages, len(pages))):
        os.pwrite(file, content[at:at + PAGE], at)
        if count % 50 == 0:
            os.fsync(file)


def mapped(file, content):
    with mmap.mmap(file, 0) as mapping:
        mapping[:] = content
        mapping.flush()


def mapped_and_written_back_early(file, content):
    """The kernel may write a page back at any moment while the program is filling it."""
    with mmap.mmap(file, 0) as mapping:
        for part in range(0, len(content), MIB):
            for size in MIB - PAGE // 2, PAGE // 4, PAGE // 4:
                mapping.write(content[mapping.tell():mapping.tell() + size])
                mapping.flush(part, MIB)


@pytest.mark.sanitize
@pytest.mark.parametrize("write", [in_order, in_small_parts, scattered, mapped,
                                   mapped_and_written_back_early])
def test_the_first_writes_fit_whoever_fills_the_disk(store_on_disk, write):
    store, content = store_on_disk(64 * MIB).mount(), noise(12 * MIB)
    with opened(store.mnt / "f") as file:
        os.posix_fallocate(file, 0, len(content))
        fill_through(store.mnt / "filler", sync=False)
        store.disk.fill()
        write(file, content)
        os.fsync(file)
    assert (store.remount().mnt / "f").read_bytes() == content
    (store.mnt / "filler").unlink()
    assert store.verify()["damaged"] == []


def test_other_writers_never_get_the_credit(store_on_disk):
    store, content = store_on_disk(64 * MIB).mount(), noise(12 * MIB)
    with opened(store.mnt / "f") as file:
        os.posix_fallocate(file, 0, len(content))
        for at in range(0, len(content), MIB // 2):
            fill_through(store.mnt / "filler", sync=False)
            store.disk.fill()
            assert os.write(file, content[at:at + MIB // 2]) == MIB // 2
    assert (store.remount().mnt / "f").read_bytes() == content


@pytest.mark.long
@pytest.mark.parametrize("host", ["btrfs", "xfs"])
def test_writes_that_are_refused_do_not_wear_the_credit_away(store_on_disk, host):
    store, content = store_on_disk(64 * MIB, host).mount(), noise(12 * MIB)
    with opened(store.mnt / "f") as file, opened(store.mnt / "other") as other:
        os.posix_fallocate(file, 0, len(content))
        store.disk.fill()
        for at in range(0, len(content), MIB // 4):
            assert os.write(file, content[at:at + MIB // 4]) == MIB // 4
            with contextlib.suppress(OSError):
                os.write(other, content[:MIB])
    assert (store.remount().mnt / "f").read_bytes() == content


def test_a_copy_into_an_allocated_range_fits(store_on_disk):
    store, content = store_on_disk(64 * MIB).mount(), noise(4 * MIB)
    (store.mnt / "source").write_bytes(content)
    with opened(store.mnt / "source") as source, opened(store.mnt / "f") as file:
        os.posix_fallocate(file, 0, len(content))
        fill_through(store.mnt / "filler", sync=False)
        store.disk.fill()
        while os.copy_file_range(source, file, MIB):
            continue
    assert (store.remount().mnt / "f").read_bytes() == content


GIVING_BACK = {
    "write": lambda store, file: os.write(file, prose(MIB // 4) + bytes(40 * MIB - MIB // 4)),
    "punch": lambda store, file: fallocate(file, PUNCH_HOLE | KEEP_SIZE, 0, 40 * MIB),
    "truncate": lambda store, file: os.ftruncate(file, 0),
    "unlink": lambda store, file: (store.mnt / "f").unlink(),
}


@pytest.mark.parametrize("mode", [0, KEEP_SIZE])
@pytest.mark.parametrize("way", GIVING_BACK)
def test_df_and_du_count_the_credit_until_it_is_given_back(store_on_disk, way, mode):
    store = store_on_disk(128 * MIB).mount()
    before = free(store.mnt)
    with opened(store.mnt / "f") as file:
        for _ in range(3):
            fallocate(file, mode, 0, 40 * MIB)
        assert os.fstat(file).st_blocks * 512 == 40 * MIB
        assert 40 * MIB < before - free(store.mnt) < 44 * MIB
        assert 40 * MIB < before - store.disk.free < 44 * MIB
        GIVING_BACK[way](store, file)
        assert way == "unlink" or os.fstat(file).st_blocks * 512 < MIB
    wait_for(lambda: store.disk.free > before - 10 * MIB, "the space to return")


@pytest.mark.parametrize("end", ["unmount", "kill"])
def test_the_credit_ends_with_the_mount(store_on_disk, end):
    store = store_on_disk(128 * MIB).mount()
    before = store.disk.free
    with opened(store.mnt / "f") as file:
        os.posix_fallocate(file, 0, 40 * MIB)
        os.fsync(file)
        assert store.disk.free < before - 40 * MIB
    getattr(store, end)()
    assert store.disk.free > before - MIB
    assert (store.mount().mnt / "f").read_bytes() == bytes(40 * MIB)


def test_an_unaligned_range_holds_every_block_that_it_touches(mounted):
    block = os.statvfs(mounted.mnt).f_bsize
    with opened(mounted.mnt / "f") as file:
        os.posix_fallocate(file, block - 1, 2)
    assert (mounted.mnt / "f").stat().st_blocks * 512 == 2 * block
    with opened(mounted.mnt / "f") as file:
        os.pwrite(file, b"ab", block - 1)
    assert (mounted.mnt / "f").stat().st_blocks * 512 == 2 * block


def test_truncating_and_deleting_make_room_for_the_next_range(store_on_disk):
    store = store_on_disk(128 * MIB).mount()
    size = free(store.mnt) * 3 // 4
    for length in 100, size, 2 * size:
        with opened(store.mnt / "f") as file:
            os.posix_fallocate(file, 0, size)
            os.ftruncate(file, length)
        (store.mnt / "f").unlink()
    with opened(store.mnt / "f") as file, fails_with(errno.ENOSPC):
        os.posix_fallocate(file, 0, 2 * size)
