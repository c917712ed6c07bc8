"""Fills a mount, and stands in for a host that cannot set space aside."""
import errno
import os

from harness.calls import fails_with, opened
from harness.commands import BINARY, KIB, MIB, PAGE
from harness.trees import noise, stored

BLOCK = noise(MIB)


def hollow_environment():
    """For a store whose host takes fallocate for a change of size, and stores no zeros."""
    options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    shim = os.environ.get("PLEATFS_HOLLOW", BINARY.parent / "tests" / "crash" / "hollow.so")
    assert os.path.exists(shim)
    return os.environ | {"LD_PRELOAD": str(shim), "ASAN_OPTIONS": options}


def fill_through(path, sync=True):
    """Appends to a file until not even a page is accepted. Returns its size."""
    with opened(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND) as file:
        size = os.fstat(file).st_size
        for step in 256 * KIB, PAGE:
            with fails_with(errno.ENOSPC):
                while size < 1024 * MIB:
                    size += os.write(file, BLOCK[size % MIB:size % MIB + step])
        if sync:
            os.fsync(file)
    return size


def holds_blocks(path, size):
    return stored(path) == (BLOCK * (size // MIB + 1))[:size]
