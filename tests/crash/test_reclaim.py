"""Promise 5: deleted and overwritten bytes return to the host without a command.

With PLEATFS_SETTLE=30 and pytest's -s, it prints each store's size after that many idle seconds.
"""
import os
import random
import shutil
import time

import pytest

from crash.accounts import check_sum, remove_all
from crash.damage import sync
from harness.calls import KEEP_SIZE, PUNCH_HOLE, fallocate, opened
from harness.commands import KIB, MIB, PAGE, run, wait_for
from harness.trees import assert_same_tree, noise

BLOCK = noise(4 * MIB)
LARGE_BYTES = 96 * MIB


def write_large(store):
    with opened(store.mnt / "large", os.O_WRONLY | os.O_CREAT) as file:
        for _ in range(LARGE_BYTES // len(BLOCK)):
            os.write(file, BLOCK)
        os.fsync(file)


def write_small(store):
    for number in range(4000):
        (store.mnt / str(number)).write_bytes(BLOCK[number:number + 20 * KIB])
    sync(store.mnt)


def overwrite_at_random(store, rng, count, size):
    with opened(store.mnt / "large", os.O_WRONLY) as file:
        for _ in range(count):
            at = rng.randrange(len(BLOCK) - size)
            os.pwrite(file, BLOCK[at:at + size], rng.randrange(LARGE_BYTES // size) * size)


def delete_everything(store):
    write_large(store)
    write_small(store)
    remove_all(store.mnt)


def delete_every_other_file(store):
    write_small(store)
    for number in range(0, 4000, 2):
        (store.mnt / str(number)).unlink()


def rewrite_one_file(store):
    for turn in range(100):
        with opened(store.mnt / "file", os.O_WRONLY | os.O_CREAT) as file:
            os.write(file, BLOCK[turn:turn + 2 * MIB])
            os.fsync(file)


def overwrite_pages(store):
    write_large(store)
    overwrite_at_random(store, random.Random(1), LARGE_BYTES // PAGE, PAGE)


def keep_clones_of_parts(store):
    write_large(store)
    with opened(store.mnt / "large") as large, opened(store.mnt / "parts") as parts:
        for at in range(0, LARGE_BYTES, 32 * PAGE):
            os.copy_file_range(large, parts, 3 * PAGE, at + 5 * PAGE)
    (store.mnt / "large").unlink()


def punch_solid_runs(store):
    """Half of the bits are noise, so zstd halves these pages."""
    digits = random.Random(1).randbytes(40 * MIB).hex().encode()
    with opened(store.mnt / "solid") as file:
        os.write(file, digits)
        store.optimize("--level", 1)
        assert store.stats()["pages"]["zstd"] == len(digits) // PAGE
        for at in range(0, len(digits), 32 * PAGE):
            fallocate(file, PUNCH_HOLE | KEEP_SIZE, at + PAGE, 29 * PAGE)


@pytest.mark.parametrize("change", [
    delete_everything, rewrite_one_file, overwrite_pages, keep_clones_of_parts, punch_solid_runs,
    pytest.param(delete_every_other_file, marks=pytest.mark.sanitize)])
def test_an_idle_store_shrinks_to_near_a_fresh_one(store, new_store, change):
    """The reserve is the same in both, so it is left out of the factor."""
    empty, fresh = store.du(), new_store("fresh").init().mount()
    change(store.mount())
    sync(store.mnt)
    time.sleep(int(os.environ.get("PLEATFS_SETTLE", 0)))
    settled = store.du()
    run("cp", "-a", "--sparse=always", f"{store.mnt}/.", fresh.mnt)
    fresh.unmount()
    print(f"{change.__name__}: {settled / MIB:.1f} MiB, fresh {fresh.du() / MIB:.1f}")
    bound = empty + 1.25 * (fresh.du() - empty) + 16 * MIB
    wait_for(lambda: store.du() <= bound, "the store to shrink", seconds=30)
    check_sum(store)
    assert_same_tree(store.remount().mnt, fresh.mount().mnt)
    assert store.verify()["damaged"] == []


def test_writes_that_never_pause_at_most_double_the_store(store):
    write_large(store.mount())
    fresh, rng, peak = store.remount().du(), random.Random(1), 0
    for _ in range(4 * LARGE_BYTES // (4 * MIB)):
        overwrite_at_random(store, rng, 128, 32 * KIB)
        peak = max(peak, store.du())
    print(f"peak {peak / MIB:.1f} MiB, fresh {fresh / MIB:.1f}")
    assert fresh < peak <= 2 * fresh + 16 * MIB
    assert store.verify()["damaged"] == []


def test_the_database_and_its_wal_shrink(store):
    def metadata_bytes():
        return store.stats()["metadata_bytes"]

    folder = store.mount().mnt / "links"
    folder.mkdir()
    for number in range(4000):
        os.symlink(BLOCK[number:number + 1900].hex(), folder / str(number))
    sync(store.mnt)
    assert metadata_bytes() > 15 * MIB
    shutil.rmtree(folder)
    wait_for(lambda: metadata_bytes() < MIB, "the metadata to shrink", seconds=30)
    check_sum(store)
