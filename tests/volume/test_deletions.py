"""The space of a deleted file is there for the very next change."""
import contextlib
import errno
import os
import threading

import pytest

from crash.damage import sync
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


def reopen(big, top):
    os.close(os.open(f"/proc/self/fd/{big}", os.O_RDONLY))


def write_and_delete(big, top):
    with contextlib.suppress(OSError):
        (top / "brief").write_bytes(BLOCK)
        sync(top)
    (top / "brief").unlink(missing_ok=True)


@pytest.mark.parametrize("act", [pytest.param(reopen, marks=pytest.mark.sanitize),
                                 write_and_delete])
def test_other_programs_keep_no_refusal_waiting_for_ever(store, act):
    def repeat():
        while not done.wait(0.3):
            act(big, store.mnt)

    done, other = threading.Event(), threading.Thread(target=repeat)
    with opened(store.mount("size=40M").mnt / "big") as big:
        os.write(big, BLOCK)
        (store.mnt / "big").unlink()
        other.start()
        try:
            with fails_with(errno.ENOSPC):
                os.posix_fallocate(big, 0, 64 * MIB)
        finally:
            done.set()
            other.join()
        assert os.pread(big, 2 * MIB, 0) == BLOCK
