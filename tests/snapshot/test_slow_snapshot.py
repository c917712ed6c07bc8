"""A store goes on as usual while a snapshot waits for the disk that it is copied to."""
import concurrent.futures
import contextlib
import os
import signal

import pytest

from crash.faults import FAULTY_BINARY
from harness.calls import opened
from harness.commands import KIB, MIB, run, wait_for
from harness.trees import noise, stored

FILES = {f"f{number}": noise(4 * MIB, number) for number in range(12)}


@pytest.fixture
def stalled(faults, mounted, new_store):
    """`with stalled(N)` holds a snapshot of `mounted` up once its disk has taken N writes.

    That disk is another mount, whose daemon stops. The snapshot must then be whole.
    """
    disk = new_store("disk", binary=FAULTY_BINARY).init().mount()

    @contextlib.contextmanager
    def stall(writes):
        copy = new_store("copy", path=disk.mnt / "copy")
        faults.only = b"packs/"
        faults.pause(["write"], writes)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            taking = pool.submit(mounted.command, "snapshot", mounted.mnt, copy.path)
            try:
                wait_for(lambda: faults.fired, "the stall")
                yield
                assert not taking.done()
            finally:
                faults.stop()
                disk.daemon.send_signal(signal.SIGCONT)
        taking.result()
        report = copy.verify()
        assert (report["problems"], report["damaged"]) == ([], [])
        assert all(len(pack.name) == 16 for pack in copy.packs())
        top = copy.mount("ro").mnt
        assert [name for name in FILES if stored(top / name) != FILES[name]] == []
        copy.unmount()

    for name, data in FILES.items():
        (mounted.mnt / name).write_bytes(data)
    return stall


def churn_metadata(path, size):
    with opened(path) as file:
        for number in range(size // (60 * KIB)):
            os.setxattr(file, "user.a", noise(60 * KIB, number))
            os.fsync(file)


def test_checkpoints_go_on(mounted, stalled):
    with stalled(40):
        churn_metadata(mounted.mnt / "busy", 24 * MIB)
        assert (mounted.path / "meta.db-wal").stat().st_size < 10 * MIB


def test_only_the_packs_that_it_needs_are_kept(mounted, stalled):
    with stalled(40):
        pinned = set(mounted.packs())
        (mounted.mnt / "later").write_bytes(noise(40 * MIB, 99))
        run("sync", mounted.mnt / "later")
        later = {pack for pack in mounted.packs() if pack.stat().st_size > 8 * MIB} - pinned
        assert later
        for name in "later", *FILES:
            (mounted.mnt / name).unlink()
        wait_for(lambda: not later & set(mounted.packs()), "the deletion of the later packs")
        mounted.optimize()
    wait_for(lambda: not pinned & set(mounted.packs()), "the deletion of the pinned packs")


def test_a_pinned_pack_is_not_copied_in_vain(mounted, stalled):
    with stalled(40):
        before = mounted.du()
        for name in list(FILES)[::2]:
            (mounted.mnt / name).unlink()
        mounted.optimize("--no-solid")
        assert mounted.du() < before + 2 * MIB
    wait_for(lambda: mounted.du() < before - 16 * MIB, "the space of the deleted files")
