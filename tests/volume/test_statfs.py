"""Every figure of statfs(2) is true, and fits the 32 bits of an old program."""
import os

import pytest

from harness.commands import GIB, MIB, PAGE, TIB, run

FIELDS = ["f_bsize", "f_frsize", "f_blocks", "f_bfree", "f_bavail", "f_files", "f_ffree"]


def check(store, size):
    (store.mnt / "f").touch()
    run("sync", store.mnt)
    space = os.statvfs(store.mnt)
    assert all(0 < getattr(space, field) < 2**32 - 1 for field in FIELDS), space
    assert space.f_bsize == space.f_frsize and (size >= 16 * TIB or space.f_bsize == PAGE)
    assert space.f_blocks * space.f_frsize == size
    assert space.f_files - space.f_ffree == 2
    return space.f_bavail * space.f_frsize


@pytest.mark.root
@pytest.mark.parametrize("size", [GIB, 2 * TIB, 16 * TIB, 5000 * TIB])
def test_on_a_large_host(work, mount_other, new_store, size):
    (work / "host").mkdir()
    host = mount_other("-t", "tmpfs", "-o", f"size={size}", "tmpfs", work / "host")
    store = new_store(path=host / "store").init().mount()
    assert size - 32 * MIB < check(store, size) < size
    store.unmount()


def test_under_a_cap_that_is_larger_than_the_host(store):
    host = os.statvfs(store.path)
    assert check(store.mount("size=100T"), 100 * TIB) <= host.f_blocks * host.f_frsize
