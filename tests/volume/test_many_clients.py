"""Clients do not wait for one another, and an answer that a commit has overtaken is not used.

Each test stops some of the daemon's threads inside their I/O, and looks at what the others can
do meanwhile. No wall time counts.
"""
import mmap
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from crash.damage import sync
from harness.calls import opened
from harness.commands import MIB, PAGE, run, wait_for
from harness.trees import noise

CLIENTS = 16
PATIENCE_SECONDS = 30

pytestmark = pytest.mark.sanitize


@pytest.fixture
def clients():
    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        yield pool


def read_uncached(path, size=PAGE):
    with opened(path, os.O_RDONLY | os.O_DIRECT) as file:
        buffer = mmap.mmap(-1, size)
        return buffer[:os.readv(file, [buffer])]


@pytest.mark.kernel
@pytest.mark.parametrize("path, kind", [(b"meta.db", "read"), (b"/packs", "read"),
                                        (b"/packs", "open")])
def test_the_misses_of_all_clients_overlap(faulty_store, faults, clients, path, kind):
    store = faulty_store.mount()
    for number in range(CLIENTS):
        (store.mnt / str(number)).write_bytes(noise(PAGE, number))
    store.remount()
    faults.only = path
    with faults.holding([kind]):
        reads = [clients.submit(read_uncached, store.mnt / str(number))
                 for number in range(CLIENTS)]
        wait_for(lambda: faults.fired >= CLIENTS, "every client to reach the disk")
        assert not any(read.done() for read in reads)
    assert [read.result() for read in reads] == [noise(PAGE, n) for n in range(CLIENTS)]


def miss(top):
    os.stat(top / "cold" / "name")


def commit(top):
    (top / "written").write_bytes(b"x")
    sync(top)


def large_write(top):
    (top / "written").write_bytes(noise(MIB) * 96)


@pytest.mark.parametrize("slow, path, kind", [(miss, b"meta.db", "read"),
                                              (commit, b"/packs/", "sync"),
                                              (commit, b"meta.db", "sync"),
                                              (large_write, b"/packs/", "write")])
def test_a_hit_waits_for_no_other_request(faulty_store, faults, clients, slow, path, kind):
    def hit():
        os.chmod(store.mnt / "hot", 0o600)
        return os.listxattr(store.mnt / "hot"), read_uncached(store.mnt / "hot")

    store = faulty_store.mount()
    (store.mnt / "hot").write_bytes(noise(PAGE))
    (store.mnt / "cold").mkdir()
    (store.mnt / "cold" / "name").touch()
    store.remount()
    expected = hit()
    sync(store.mnt)
    faults.only = path
    with faults.holding([kind]):
        stuck = clients.submit(slow, store.mnt)
        wait_for(lambda: faults.fired, "the slow request to reach the disk")
        assert clients.submit(hit).result(PATIENCE_SECONDS) == expected
        assert not stuck.done()
    stuck.result()


def test_a_listing_lacks_a_name_whose_removal_commits_meanwhile(faulty_store, faults, clients):
    folder = faulty_store.mount().mnt / "folder"
    folder.mkdir()
    names = [f"{number:0255}" for number in range(40)]
    for name in names:
        (folder / name).touch()
    # A commit empties the caches of the read connections, and the names fill several pages.
    # So the listing must read a page, whichever the removal has read.
    sync(faulty_store.mnt)
    (folder / names.pop()).unlink()
    faults.only = b"meta.db"
    with faults.holding(["read"], times=1):
        listing = clients.submit(os.listdir, folder)
        wait_for(lambda: faults.fired, "the listing to reach the disk")
        sync(faulty_store.mnt)
        assert not listing.done()
    assert sorted(listing.result()) == names


def test_a_run_that_moves_while_its_row_is_read_stays_readable(faulty_store, faults, clients):
    store, content = faulty_store.mount(), noise(PAGE)
    with opened(store.mnt / "kept") as file:
        os.write(file, content)
        os.ftruncate(file, 2 * PAGE)
        os.fsync(file)
    (store.mnt / "junk").write_bytes(noise(8 * MIB, 1))
    (old_pack,) = store.remount().packs()
    # This caches the file's extents, so the next query is for its run.
    with opened(store.mnt / "kept", os.O_RDONLY | os.O_DIRECT) as file:
        assert os.lseek(file, 0, os.SEEK_HOLE) == PAGE
    faults.only = b"meta.db"
    with faults.holding(["read"], times=1):
        read = clients.submit(read_uncached, store.mnt / "kept")
        wait_for(lambda: faults.fired, "the read to reach the disk")
        (store.mnt / "junk").unlink()
        wait_for(lambda: any(content in pack.read_bytes()
                             for pack in store.packs() if pack != old_pack), "the move")
        sync(store.mnt)
        assert not read.done()
    assert read.result() == content
    wait_for(lambda: not old_pack.exists(), "the deletion of the old pack")
    assert read_uncached(store.mnt / "kept") == content
    assert store.stats()["errors"] == 0


def test_slow_misses_and_a_stream_of_commits_starve_neither(faulty_store, faults, clients):
    """Some query is always open, and each takes longer than a commit does."""
    def look_up(seed):
        names, count = random.Random(seed), 0
        while not ended.is_set():
            assert not (store.mnt / "folder" / str(names.random())).exists()
            count += 1
        return count

    store, ended = faulty_store.mount(), threading.Event()
    (store.mnt / "folder").mkdir()
    faults.unsynced = b"/"
    faults.only = b"meta.db"
    faults.delay(["read"])
    lookups = [clients.submit(look_up, seed) for seed in range(CLIENTS)]
    try:
        run("dd", "if=/dev/urandom", f"of={store.mnt}/log", "bs=100", "count=600", "oflag=dsync")
        assert (store.path / "meta.db-wal").stat().st_size < 5 * MIB
    finally:
        ended.set()
    assert min(count.result() for count in lookups) > 1
