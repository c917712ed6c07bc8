"""Promise 4: a full disk or quota refuses writes, harms nothing, and can be emptied."""
import errno
import itertools
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from crash.accounts import EMPTY_STORE_BYTES, check_empties, check_sum, remove_all
from crash.damage import sync
from crash.filling import BLOCK, holds_blocks
from harness.calls import fails_with, opened
from harness.commands import KIB, MIB, PAGE, wait_for

pytestmark = pytest.mark.root

DISK_BYTES = 96 * MIB


def write_until_full(path, error=errno.ENOSPC):
    """Returns how many bytes were accepted."""
    size = 0
    with opened(path, os.O_WRONLY | os.O_CREAT) as file:
        with fails_with(error):
            while size < DISK_BYTES:
                size += os.write(file, BLOCK[size % MIB:][:128 * KIB])
        os.fsync(file)
    return size


def check_is_healthy(store):
    assert store.stats()["errors"] == 0
    assert store.verify()["damaged"] == []
    check_sum(store)


def test_an_empty_store_is_small(store):
    assert store.du() <= EMPTY_STORE_BYTES
    assert store.mount().du() <= EMPTY_STORE_BYTES


@pytest.mark.parametrize("error", [pytest.param(errno.ENOSPC, marks=pytest.mark.sanitize),
                                   errno.EDQUOT], ids=errno.errorcode.get)
def test_filled_through_the_mount(store_on_disk, faults, error):
    """The quota is a full disk that gives EDQUOT, since not every kernel has quotas."""
    faults.as_quota = error == errno.EDQUOT
    store = store_on_disk(DISK_BYTES)
    room, path = store.disk.free, store.mount().mnt / "big"
    for _ in range(2):
        size = write_until_full(path, error)
        assert size > room - 8 * MIB
        assert holds_blocks(store.remount().mnt / "big", size)
        path.unlink()
    check_is_healthy(store)
    check_empties(store)


def test_filled_with_names(store_on_disk):
    store = store_on_disk(40 * MIB).mount()
    with fails_with(errno.ENOSPC):
        for count in itertools.count():
            os.symlink(BLOCK[count:count + 1000].hex(), store.mnt / f"{count:0200}")
    sync(store.mnt)
    assert len(os.listdir(store.remount().mnt)) == count > 500
    store.disk.fill()
    remove_all(store.mnt)
    (store.mnt / "after").write_bytes(BLOCK)
    sync(store.mnt)
    check_is_healthy(store)


def test_dead_space_is_used_before_a_write_is_refused(store_on_disk):
    store = store_on_disk(DISK_BYTES)
    room, path = store.disk.free, store.mount().mnt / "big"
    blocks = int(room * 0.8) // MIB
    path.write_bytes(BLOCK * blocks)
    with opened(path, os.O_WRONLY) as file:
        for turn in range(4):
            for at in range(turn * 64 * KIB, blocks * MIB, 256 * KIB):
                os.pwrite(file, BLOCK[at % MIB:][:64 * KIB], at)
    assert blocks * MIB + write_until_full(store.mnt / "rest") > room - 8 * MIB
    assert holds_blocks(store.remount().mnt / "big", blocks * MIB)
    check_is_healthy(store)


@pytest.mark.sanitize
def test_another_program_takes_the_space_of_accepted_writes(store_on_disk):
    store = store_on_disk(DISK_BYTES).mount()
    for number in range(500):
        (store.mnt / f"small{number}").write_bytes(BLOCK[:PAGE + number])
    (store.mnt / "big").write_bytes(BLOCK * 10)
    (store.mnt / "more").touch()
    filler = store.disk.fill()
    sync(store.mnt)
    size = write_until_full(store.mnt / "more")
    filler.unlink()
    (store.mnt / "after").write_bytes(BLOCK * 20)
    store.remount()
    for name, expected in [("big", 10 * MIB), ("more", size), ("after", 20 * MIB),
                           *((f"small{number}", PAGE + number) for number in range(500))]:
        assert holds_blocks(store.mnt / name, expected), name
    check_is_healthy(store)


@pytest.mark.parametrize("crashed", [False, True], ids=["unmounted", "crashed"])
def test_with_no_byte_free_it_mounts_deletes_and_takes_writes_again(store_on_disk, crashed):
    """Every pack keeps half of its files, so no space comes back without a move."""
    store = store_on_disk(DISK_BYTES).mount()
    paths = [store.mnt / str(number) for number in range(800)]
    for path in paths:
        path.write_bytes(BLOCK[:60_000])
    sync(store.mnt)
    store.kill() if crashed else store.unmount()
    store.disk.fill()
    assert store.disk.free < 16 * PAGE  # XFS shows a few blocks that nobody can have
    assert store.verify()["damaged"] == []
    full = store.mount().du()
    assert holds_blocks(paths[0], 60_000)
    for path in paths[::2]:
        path.unlink()
    wait_for(lambda: store.du() < full - 8 * MIB, "space to return")
    (store.mnt / "after").write_bytes(BLOCK * 12)
    sync(store.mnt)
    store.remount()
    assert all(holds_blocks(path, 60_000) for path in paths[1::2])
    check_is_healthy(store)


@pytest.mark.sanitize
def test_many_writers_at_the_limit_keep_all_that_was_accepted(store_on_disk):
    def churn(seed):
        rng, content, refusals = random.Random(seed), bytearray(), 0
        with opened(store.mnt / str(seed)) as file:
            while refusals < 2:
                at = max(0, len(content) - rng.randrange(2 * PAGE))
                patch = BLOCK[rng.randrange(MIB):][:300 * KIB]
                try:
                    done = os.pwrite(file, patch, at)
                    content[at:at + done] = patch[:done]
                except OSError as error:
                    assert error.errno == errno.ENOSPC
                    refusals += 1
                    del content[len(content) * 3 // 4:]
                    os.ftruncate(file, len(content))
                if rng.random() < 0.1:
                    os.fsync(file)
        return content

    store = store_on_disk(38 * MIB).mount()
    with ThreadPoolExecutor(4) as pool:
        contents = list(pool.map(churn, range(4)))
    store.remount()
    for seed, content in enumerate(contents):
        is_whole = (store.mnt / str(seed)).read_bytes() == content
        assert is_whole, seed
    check_is_healthy(store)


def test_a_file_can_be_cut_short_with_no_byte_free(store_on_disk):
    store = store_on_disk(DISK_BYTES).mount()
    write_until_full(store.mnt / "big")
    store.disk.fill()
    os.truncate(store.mnt / "big", MIB + 1)
    (store.mnt / "after").write_bytes(BLOCK * 30)
    assert holds_blocks(store.remount().mnt / "big", MIB + 1)
    check_is_healthy(store)
