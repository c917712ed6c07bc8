"""No failed call crashes the daemon, serves a wrong byte, or goes unreported to a later fsync.

A sample of the calls of each kind fails in turn. With PLEATFS_EVERY_CALL=1, all of them do.
"""
import contextlib
import errno
import os
import random
import shutil

import pytest

from crash.faults import FOR_EVER, KINDS
from crash.workload import Workload, make_original
from harness.calls import fails_with, opened
from harness.commands import PAGE, wait_for
from harness.trees import noise

SAMPLES = 5
FAILURES = [("read", errno.EIO, 1), ("write", errno.EIO, 1), ("sync", errno.EIO, 1),
            ("allocate", errno.EIO, 1), ("remove", errno.EIO, 1), ("open", errno.EMFILE, 2),
            ("write", errno.ENOSPC, 1), ("write", errno.EDQUOT, FOR_EVER),
            ("allocate", errno.ENOSPC, FOR_EVER)]


def session(store, faults, start):
    """Mounts, works until a step fails, and unmounts. Returns what the store must then hold."""
    workload = Workload(store.mnt, seed=7)
    workload.start_from(start)
    try:
        store.mount()
    except AssertionError:
        store.wait(status=1)
        return workload
    with contextlib.suppress(OSError):
        for steps in 25, 15:
            for _ in range(steps):
                workload.step()
            assert store.command("optimize", "--level", 1, store.mnt, status=None).returncode < 2
    workload.let_go()
    with contextlib.suppress(OSError):
        # Only the step that failed may be missing from what this promises.
        unsure, synced = len(workload.moments) - 2, workload.synced
        workload.sync_all()
        workload.synced = max(synced, unsure)
    unmount = store.command("unmount", store.mnt, status=None)
    said = unmount.returncode
    if "do not fit on the disk" in unmount.stderr:
        # It stays mounted, and loses nothing once there is room.
        faults.stop()
        store.command("unmount", store.mnt)
        said = 0
    assert store.daemon.wait(60) in (0, 1), store.log
    store.wait(status=None)
    if said == 0:
        workload.synced = max(workload.synced, len(workload.moments) - 2)
    return workload


def name_of(failure):
    kind, error, times = failure
    return f"{kind}-{errno.errorcode[error]}{'-lasting' if times == FOR_EVER else ''}"


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("failure", [*FAILURES[:2], *FAILURES[3:],
                                     pytest.param(FAILURES[2], marks=pytest.mark.sanitize)],
                         ids=name_of)
def test_the_nth_call_fails(faulty_store, faults, work, failure):
    kind, error, times = failure
    store, original = faulty_store, work / "original"
    start = make_original(store, original)

    def attempt(after):
        shutil.rmtree(store.path)
        shutil.copytree(original, store.path)
        print(f"after {after} calls")
        before = faults.count(kind)
        faults.fail([kind], after, error, times)
        workload = session(store, faults, start)
        faults.stop()
        calls = faults.count(kind) - before
        store.mount()
        workload.check_survivor()
        assert store.verify()["damaged"] == []
        store.unmount()
        return calls

    calls, fired = attempt(FOR_EVER), 0
    places = range(calls)
    if not os.environ.get("PLEATFS_EVERY_CALL"):
        places = random.Random(KINDS.index(kind)).sample(places, min(calls, SAMPLES))
    for after in places:
        attempt(after)
        fired += faults.fired > 0
    print(f"{fired} of {calls} calls failed")
    assert fired >= len(places) / 2 > 0


def test_the_superblock_may_draw_on_the_reserve(faulty_store, faults):
    """On a host that copies on write, an overwrite can find the disk full."""
    (faulty_store.mount().mnt / "file").write_bytes(noise(PAGE))
    faults.only = b"superblock"
    faults.fail(["write"], 0, errno.ENOSPC, times=20)
    faulty_store.unmount()
    assert (faulty_store.path / "meta.db-wal").stat().st_size == 0


@pytest.mark.parametrize("kind", ["write", "sync"])
def test_a_failure_in_the_background_reaches_every_later_fsync(faulty_store, faults, kind):
    store, content = faulty_store.mount(), noise(10 * PAGE)
    with opened(store.mnt / "kept") as file:
        os.write(file, content)
        os.fsync(file)
    with opened(store.mnt / "doomed") as file:
        faults.fail([kind], 0, errno.EIO)
        os.write(file, content)
        wait_for(lambda: store.stats()["errors"], "the failure to be counted")
        for _ in range(2):
            with fails_with(errno.EIO):
                os.fsync(file)
    with fails_with(errno.EROFS):
        (store.mnt / "more").mkdir()
    with opened(store.mnt / "kept", os.O_RDONLY) as file:
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.read(file, len(content)) == content
    store.command("unmount", store.mnt, status=1)
    store.wait(status=1)
    assert (store.mount().mnt / "kept").read_bytes() == content
    assert store.verify()["damaged"] == []
