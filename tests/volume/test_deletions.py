"""The space of a deleted file is there for the very next change."""
import contextlib
import errno
import os
import threading

import pytest

from crash.filling import BLOCK, fill_through
from harness.calls import fails_with, opened
from harness.commands import MIB


@pytest.fixture
def one_processor():
    """Daemons that start later share it."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(before)})
    yield
    os.sched_setaffinity(0, before)


@contextlib.contextmanager
def outrunning_the_daemon():
    """Each request is queued before the daemon reads again, and so overtakes a FORGET."""
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


CHANGES = {"write": lambda file: os.write(file, BLOCK),
           "fallocate": lambda file: os.posix_fallocate(file, 0, MIB)}


@pytest.mark.root
@pytest.mark.parametrize("delete, change", [
    pytest.param(os.unlink, "write", marks=pytest.mark.sanitize), (os.unlink, "fallocate"),
    (lambda path: path.with_name("empty").rename(path), "write")])
def test_right_after_its_name_is_gone(one_processor, store, delete, change):
    (store.mount("size=40M").mnt / "empty").touch()
    with opened(store.mnt / "after") as file:
        fill_through(store.mnt / "big")
        with outrunning_the_daemon():
            delete(store.mnt / "big")
            CHANGES[change](file)
        assert os.fstat(file).st_size == MIB


@pytest.mark.root
@pytest.mark.parametrize("flags", [os.O_RDONLY, os.O_RDWR])
def test_right_after_its_last_close(one_processor, store, flags):
    with opened(store.mount("size=40M").mnt / "after") as file:
        fill_through(store.mnt / "big")
        with open(os.open(store.mnt / "big", flags), "rb") as big:
            (store.mnt / "big").unlink()
            with fails_with(errno.ENOSPC):
                os.write(file, BLOCK)
            with outrunning_the_daemon():
                big.close()
                assert os.write(file, BLOCK) == MIB


@pytest.mark.sanitize
def test_a_file_that_stays_open_keeps_no_writer_waiting_for_ever(store):
    def close_copies():
        while not done.wait(0.01):
            os.close(os.dup(big))

    done, closer = threading.Event(), threading.Thread(target=close_copies)
    with opened(store.mount("size=40M").mnt / "big") as big:
        fill_through(store.mnt / "big")
        (store.mnt / "big").unlink()
        closer.start()
        try:
            with fails_with(errno.ENOSPC):
                os.posix_fallocate(big, 64 * MIB, MIB)
        finally:
            done.set()
            closer.join()
        assert os.pread(big, MIB, 0) == BLOCK
