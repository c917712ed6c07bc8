"""Sequential reads: the kernel's readahead on a root mount, and decoding ahead on any other."""
import errno
import os

import pytest

from harness.calls import PUNCH_HOLE, KEEP_SIZE, fails_with, fallocate, opened
from harness.commands import KIB, MIB, PAGE, wait_for
from harness.trees import noise

pytestmark = pytest.mark.root

CONTENT = noise(8 * MIB + 1234)


@pytest.fixture
def small_readahead(store, work, mount_other):
    """A store with CONTENT in "f", whose daemon cannot raise the kernel's limits."""
    (work / "empty").mkdir()
    mount_other("--bind", work / "empty", "/sys/class/bdi")
    (store.mount().mnt / "f").write_bytes(CONTENT)
    return store.remount()


def read(file, size):
    return b"".join(os.read(file, min(64 * KIB, size - done)) for done in range(0, size, 64 * KIB))


def read_until_decoded_ahead(store, file):
    """Reads 3 MiB. The kernel asks for at most 256 KiB more, and the daemon goes past that."""
    assert read(file, 3 * MIB) == CONTENT[:3 * MIB]
    wait_for(lambda: sum(store.stats()["decoded_by"].values()) * PAGE >= 4 * MIB, "decoding ahead")


@pytest.mark.kernel
def test_a_root_mount_is_read_in_large_requests(mounted):
    (mounted.mnt / "f").write_bytes(CONTENT * 4)
    before = mounted.remount().figure("io", "syscw")
    assert (mounted.mnt / "f").read_bytes() == CONTENT * 4
    assert mounted.figure("io", "syscw") - before < 32 * MIB / (256 * KIB)


@pytest.mark.sanitize
def test_what_is_decoded_ahead_is_not_decoded_again(small_readahead):
    with opened(small_readahead.mnt / "f", os.O_RDONLY) as file:
        read_until_decoded_ahead(small_readahead, file)
        assert read(file, 6 * MIB) == CONTENT[3 * MIB:]
    assert sum(small_readahead.stats()["decoded_by"].values()) * PAGE < 1.25 * len(CONTENT)


def overwrite(path, at):
    with opened(path) as file:
        os.pwrite(file, b"new" * PAGE, at)
        os.fsync(file)
        os.posix_fadvise(file, at, 3 * PAGE, os.POSIX_FADV_DONTNEED)
    return CONTENT[:at] + b"new" * PAGE + CONTENT[at + 3 * PAGE:]


def punch(path, at):
    with opened(path) as file:
        fallocate(file, PUNCH_HOLE | KEEP_SIZE, at, MIB)
    return CONTENT[:at] + bytes(MIB) + CONTENT[at + MIB:]


def cut_and_extend(path, at):
    os.truncate(path, at)
    os.truncate(path, len(CONTENT))
    return CONTENT[:at].ljust(len(CONTENT), b"\0")


@pytest.mark.sanitize
@pytest.mark.parametrize("change", [overwrite, punch, cut_and_extend])
def test_a_change_ahead_of_a_reader_is_seen(small_readahead, change):
    path = small_readahead.mnt / "f"
    with opened(path, os.O_RDONLY) as file:
        read_until_decoded_ahead(small_readahead, file)
        expected = change(path, 3 * MIB + 512 * KIB)
        assert read(file, 6 * MIB) == expected[3 * MIB:]


@pytest.mark.sanitize
def test_readers_that_stop_or_jump_get_the_right_bytes(small_readahead):
    for start in 0, 5 * MIB + 100, 2 * MIB, 6 * MIB:
        with opened(small_readahead.mnt / "f", os.O_RDONLY) as file:
            for at in start, start // 3:
                os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
                os.lseek(file, at, os.SEEK_SET)
                assert read(file, 2 * MIB) == CONTENT[at:at + 2 * MIB]


def test_damage_ahead_of_a_reader_costs_only_its_page(small_readahead):
    at = 5 * MIB + 3 * PAGE
    small_readahead.unmount()
    small_readahead.flip(CONTENT[at:at + PAGE])
    with opened(small_readahead.mount().mnt / "f", os.O_RDONLY) as file:
        assert read(file, at) == CONTENT[:at]
        with fails_with(errno.EIO):
            os.read(file, PAGE)
        os.lseek(file, at + PAGE, os.SEEK_SET)
        assert read(file, 4 * MIB) == CONTENT[at + PAGE:]
