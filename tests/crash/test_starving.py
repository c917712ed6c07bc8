"""A lack of descriptors, memory or threads may fail a call, but is never taken for damage.

A sample of the requests for memory fails in turn. With PLEATFS_EVERY_CALL=1, all of them do.
"""
import contextlib
import errno
import itertools
import json
import mmap
import os
import random
import re
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from crash.damage import sync
from crash.faults import FOR_EVER
from crash.workload import Workload, make_original
from harness.calls import opened
from harness.commands import PAGE
from harness.trees import noise, prose

PACKS, SAMPLES = 270, 8


def with_descriptors(count):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))}


def read_uncached(path):
    """In as few requests as the kernel allows."""
    with opened(path, os.O_RDONLY | os.O_DIRECT) as file:
        buffer = mmap.mmap(-1, os.fstat(file).st_size)
        return buffer[:os.readv(file, [buffer])]


def check_unharmed(store):
    assert store.stats()["errors"] == 0, store.log
    assert not any(word in store.log for word in ("damaged", "read-only", "repair")), store.log


def test_more_packs_than_descriptors(faulty_store, faults, work):
    store, content = faulty_store, noise(PACKS * PAGE)
    faults.unsynced = b"/"  # only to save time
    for at in range(0, len(content), PAGE):
        with (store.mount().mnt / "spread").open("ab") as file:
            file.write(content[at:at + PAGE])
        store.unmount()
    assert len(store.packs()) == PACKS
    store.mount(**with_descriptors(256))

    with opened(store.mnt / "spread", os.O_RDONLY | os.O_DIRECT) as file:
        page = mmap.mmap(-1, PAGE)
        for at in range(0, len(content), PAGE):
            assert page[:os.preadv(file, [page], at)] == content[at:at + PAGE]
    with ThreadPoolExecutor(16) as readers:
        reads = readers.map(read_uncached, [store.mnt / "spread"] * 64)
        (store.mnt / "new").write_bytes(content * 20)
        sync(store.mnt)
        assert all(read == content for read in reads)
    store.optimize()
    assert store.verify()["problems"] == []
    check_unharmed(store)
    store.unmount()
    starved = store.command("verify", "--json", store.path, **with_descriptors(64))
    assert json.loads(starved.stdout)["pages"] == store.verify()["pages"] >= PACKS
    store.command("export", store.path, work / "out", **with_descriptors(256))
    assert (work / "out" / "spread").read_bytes() == content
    assert (work / "out" / "new").read_bytes() == content * 20


@pytest.mark.parametrize("lack", ["descriptors", "memory"])
def test_a_store_that_cannot_be_opened_for_now_is_not_called_damaged(faulty_store, faults, lack):
    """The lack begins ever later in the mount. Memory includes that for the threads."""
    store = faulty_store.mount()
    (store.mnt / "file").write_bytes(noise(PAGE))
    store.unmount()
    for after in itertools.count():
        if lack == "memory":
            faults.starve(after, FOR_EVER)
        else:
            faults.fail(["open"], after, errno.EMFILE, FOR_EVER)
        done = store.command("mount", store.path, store.mnt, status=None)
        faults.stop()
        if done.returncode == 0:
            break
        assert done.returncode == 1
        assert not re.search("damaged|repair|lost|is not a", done.stderr), done.stderr
    assert after > 5
    assert (store.mnt / "file").read_bytes() == noise(PAGE)
    check_unharmed(store)
    store.unmount()
    assert store.verify()["problems"] == []


@pytest.mark.parametrize("kind, error", [("open", errno.EMFILE), ("read", errno.ENOMEM)])
@pytest.mark.parametrize("solid", [False, True], ids=["paged", "solid"])
def test_a_pack_that_cannot_be_read_for_now_is_not_damaged(faulty_store, faults, kind, error,
                                                           solid):
    store, content = faulty_store.mount(), prose(64 * PAGE)
    (store.mnt / "file").write_bytes(content)
    if solid:
        store.optimize()
    store.remount()
    faults.only = b"/packs"
    faults.fail([kind], 0, error, FOR_EVER)
    with pytest.raises(OSError) as raised:
        read_uncached(store.mnt / "file")
    faults.stop()
    assert raised.value.errno == errno.ENOMEM
    assert read_uncached(store.mnt / "file") == content
    check_unharmed(store)


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("times", [pytest.param(1, marks=pytest.mark.sanitize), 30])
def test_the_nth_request_for_memory_or_a_thread_fails(faulty_store, faults, work, times):
    store, original = faulty_store, work / "original"
    start = make_original(store, original)

    def attempt(after):
        print(f"after {after} requests")
        shutil.rmtree(store.path)
        shutil.copytree(original, store.path)
        workload = Workload(store.mount().mnt, seed=7)
        workload.start_from(start)
        store.remount()
        faults.starve(after, times)
        try:
            for steps in 25, 15:
                for _ in range(steps):
                    workload.step()
                done = store.command("optimize", "--level", 1, store.mnt, status=None)
                assert done.returncode in (0, 1) and "damaged" not in done.stderr
        except OSError as error:
            assert error.errno == errno.ENOMEM
        faults.stop()
        workload.let_go()
        workload.synced = max(workload.synced, len(workload.moments) - 2)
        with contextlib.closing(store):
            check_unharmed(store)
        store.mount()
        workload.check_survivor()
        store.unmount()
        assert store.verify()["problems"] == []
        return faults.refused > 0

    attempt(FOR_EVER)
    places = range(FOR_EVER - faults.to_grant)
    if not os.environ.get("PLEATFS_EVERY_CALL"):
        places = random.Random(times).sample(places, SAMPLES)
    assert sum(map(attempt, places)) >= len(places) / 2 > 0
