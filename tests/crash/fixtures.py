"""Disks of a test's own, and stores whose I/O it controls."""
import contextlib

import pytest

from crash.disk import HOST, Disk
from crash.faults import FAULTY_BINARY, Faults
from harness.commands import MIB

pytest.register_assert_rewrite("crash.accounts", "crash.workload")


@pytest.fixture
def faults(work, monkeypatch):
    monkeypatch.setenv("PLEATFS_FAULTS", str(work / "faults"))
    return Faults.create(work / "faults")


@pytest.fixture
def faulty_store(faults, new_store):
    """An empty store, whose commands all obey `faults`."""
    return new_store(binary=FAULTY_BINARY).init()


@pytest.fixture
def store_on_disk(work, mount_other, faults, new_store):
    """store_on_disk(SIZE) gives a faulty store with a `.disk`. Mark the test `root`."""
    def make(size=400 * MIB, host=HOST, **popen):
        (work / "memory").mkdir()
        memory = mount_other("-t", "tmpfs", "tmpfs", work / "memory")
        disk = Disk(memory / "image", work / "disk", size, host)
        cleanup.callback(disk.unmount)
        store = new_store(path=disk.top / "store", binary=FAULTY_BINARY, **popen).init()
        cleanup.callback(store.close)
        store.disk = disk
        return store

    with contextlib.ExitStack() as cleanup:
        yield make
