"""Patterns of work that are hard for a FUSE filesystem. Each test counts work, and no wall time."""
import ctypes
import mmap
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.calls import opened
from harness.commands import MIB, PAGE
from harness.mounts import checked, libc
from harness.trees import noise, stored

PASSES = 16
CELL = PAGE // PASSES
WRITE_AND_WAIT = 7
AT_EMPTY_PATH, AT_STATX_DONT_SYNC, STATX_BLOCKS = 0x1000, 0x4000, 0x400


def fill_column(mapping, number):
    cell = noise(CELL, number)
    for at in range(number * CELL, len(mapping), PAGE):
        mapping[at:at + CELL] = cell


def filled(size):
    return b"".join(noise(CELL, number) for number in range(PASSES)) * (size // PAGE)


def write_back(file):
    """Does what the kernel does when too many pages are dirty. The daemon gets no FSYNC."""
    checked(libc.sync_file_range(file, ctypes.c_int64(0), ctypes.c_int64(0), WRITE_AND_WAIT))


def fill_with_write_backs(file, size):
    os.ftruncate(file, size)
    with mmap.mmap(file, size) as mapping:
        for number in range(PASSES):
            fill_column(mapping, number)
            write_back(file)


def replies(store):
    return store.figure("io", "syscw")


@pytest.mark.root
def test_a_root_mount_lets_a_large_mapping_stay_dirty(mounted):
    with opened(mounted.mnt / "f") as file:
        os.ftruncate(file, 128 * MIB)
        with mmap.mmap(file, 128 * MIB) as mapping:
            for number in range(PASSES):
                fill_column(mapping, number)
            mapping.flush()
    assert mounted.figure("io", "rchar") <= 512 * MIB
    assert stored(mounted.mnt / "f") == filled(128 * MIB)


@pytest.mark.sanitize
def test_pages_that_are_written_back_again_and_again_are_stored_once_for_each_commit(mounted):
    start = time.monotonic()
    with opened(mounted.mnt / "f") as file:
        fill_with_write_backs(file, 2 * MIB)
        os.fsync(file)
    commits = 1 + (time.monotonic() - start) // 2
    assert mounted.figure("io", "rchar") >= PASSES * 2 * MIB
    # The first write-back fills holes, and is stored at once.
    assert sum(mounted.stats()["encoded_by"].values()) <= (1 + commits) * 2 * MIB / PAGE
    assert stored(mounted.remount().mnt / "f") == filled(2 * MIB)


def test_a_mapping_that_is_rewritten_takes_bounded_memory(mounted):
    with opened(mounted.mnt / "f") as file:
        os.ftruncate(file, 320 * MIB)
        with mmap.mmap(file, 320 * MIB) as mapping:
            for number in range(3):
                fill_column(mapping, number)
                write_back(file)
    assert mounted.figure("status", "VmHWM") < 256 * 1024


@pytest.mark.sanitize
def test_rewritten_pages_can_be_read_and_copied_before_their_commit(mounted):
    with opened(mounted.mnt / "f") as file, opened(mounted.mnt / "copy") as copy:
        fill_with_write_backs(file, MIB)
        assert stored(mounted.mnt / "f") == filled(MIB)
        assert os.copy_file_range(file, copy, MIB, 0, 0) == MIB
    assert stored(mounted.remount().mnt / "copy") == filled(MIB)


def test_rewritten_pages_are_durable_in_five_seconds(store):
    with opened(store.mount().mnt / "f") as file:
        fill_with_write_backs(file, 4 * MIB)
    time.sleep(5)
    store.kill()
    assert (store.mount().mnt / "f").read_bytes() == filled(4 * MIB)


def cached_pages(file):
    """A file's blocks as the kernel last heard of them, without a request."""
    status = (ctypes.c_uint64 * 32)()
    checked(libc.statx(file, b"", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BLOCKS, status))
    return status[6] * 512 // PAGE


@pytest.mark.kernel
def test_listing_before_each_create_does_not_send_all_attributes_again(mounted):
    """The kernel learns a file's new block count only if a listing sends its attributes."""
    for number in range(500):
        (mounted.mnt / f"document{number}").touch()
    with_attributes = 0
    with opened(mounted.mnt / "document0") as witness:
        for number in range(50):
            os.write(witness, noise(PAGE))
            assert len(os.listdir(mounted.mnt)) == 500 + number
            with_attributes += cached_pages(witness) == number + 1
            (mounted.mnt / f"new{number}").touch()
    assert 1 <= with_attributes <= 10


@pytest.mark.kernel
def test_a_listing_refreshes_what_writes_made_stale_and_a_repeat_stays_right(mounted):
    def sizes():
        return {entry.name: entry.stat().st_size for entry in os.scandir(mounted.mnt)}

    expected = {f"f{size}": size for size in range(1, 501)}
    for name, size in expected.items():
        (mounted.mnt / name).write_bytes(b"x" * size)
    before = replies(mounted)
    assert sizes() == expected
    assert replies(mounted) - before < 250

    (mounted.mnt / "f1").write_bytes(b"longer")
    (mounted.mnt / "new").write_bytes(b"new")
    os.link(mounted.mnt / "f9", mounted.mnt / "link")
    (mounted.mnt / "f2").unlink()
    del expected["f2"]
    assert sizes() == expected | {"f1": 6, "new": 3, "link": 9}


def test_a_request_does_not_wake_the_thread_that_waits_for_signals(mounted):
    before = mounted.figure("status", "voluntary_ctxt_switches")
    for number in range(2000):
        assert not (mounted.mnt / f"absent{number}").exists()
    assert mounted.figure("status", "voluntary_ctxt_switches") - before < 200


@pytest.mark.sanitize
def test_each_sync_of_many_clients_is_durable(store):
    def append(client):
        with opened(store.mnt / f"log{client}") as file:
            for page in range(25):
                os.write(file, noise(PAGE, 100 * client + page))
                os.fsync(file)

    store.mount()
    with ThreadPoolExecutor(16) as clients:
        list(clients.map(append, range(16)))
    store.kill()
    store.mount()
    for client in range(16):
        expected = b"".join(noise(PAGE, 100 * client + page) for page in range(25))
        assert (store.mnt / f"log{client}").read_bytes() == expected
