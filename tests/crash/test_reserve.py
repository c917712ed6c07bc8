"""Whatever was done to a full disk, and whatever its host is like, the room to delete is there."""
import errno
import os
import random
import re
import shutil
import string
import time

import pytest

from crash.accounts import remove_all
from crash.damage import sync
from crash.faults import FOR_EVER
from crash.filling import BLOCK, fill_through, holds_blocks, hollow_environment
from harness.calls import KEEP_SIZE, PUNCH_HOLE, fails_with, fallocate, opened
from harness.commands import MIB, PAGE, refusal, wait_for
from harness.trees import noise

pytestmark = pytest.mark.root


def check_can_be_emptied(store, mebibytes):
    """Deletes everything, and then finds room for so much."""
    remove_all(store.mnt)
    sync(store.mnt)
    (store.mnt / "after").write_bytes(BLOCK * mebibytes)
    assert holds_blocks(store.remount().mnt / "after", mebibytes * MIB)
    assert store.verify()["damaged"] == []


def import_small_files(store, top, count):
    """Returns their paths on the mount, in random order."""
    rng, names = random.Random(1), []
    for number in range(count):
        names.append(f"{number % 80}/" + "".join(rng.choices(string.ascii_letters, k=40)))
        (top / names[-1]).parent.mkdir(parents=True, exist_ok=True)
        (top / names[-1]).write_bytes(rng.randbytes(100))
    store.command("import", top, store.path)
    shutil.rmtree(top)
    return [store.mnt / name for name in rng.sample(names, count)]


def asked_bytes(store):
    """How much the daemon's log last said to free on the host."""
    return int(re.findall(r"free (\d+) bytes", store.log)[-1])


def test_many_small_files_can_be_deleted_in_random_order(store_on_disk, work):
    store = store_on_disk(96 * MIB)
    paths = import_small_files(store, work / "memory" / "source", 20_000)
    size = fill_through(store.mount().mnt / "big")
    for path in paths:
        path.unlink()
    assert holds_blocks(store.mnt / "big", size)
    check_can_be_emptied(store, 60)


def test_a_store_whose_copy_has_taken_the_reserve_can_be_emptied(store_on_disk, work):
    """Earlier releases let the copy grow into the reserve. Here it does so while there is room."""
    store = store_on_disk(64 * MIB).mount()
    (store.mnt / "big").write_bytes(BLOCK * 20)
    for number in range(100):
        (store.mnt / str(number)).touch()
        os.setxattr(store.mnt / str(number), "user.noise", noise(60_000, seed=number))
    store.unmount()
    assert (store.path / "meta.copy").stat().st_size > 5 * MIB
    os.truncate(store.path / "reserve", 0)
    store.disk.fill()
    check_can_be_emptied(store.mount(), 4)


def test_a_copy_that_did_not_fit_waits_for_more_room(store_on_disk, faults):
    """Noise takes eight times what is guessed for it, so the first try fills the disk."""
    store = store_on_disk(64 * MIB).mount()
    for number in range(100):
        (store.mnt / str(number)).touch()
        os.setxattr(store.mnt / str(number), "user.noise", noise(60_000, seed=number))
    store.unmount()
    os.truncate(store.path / "reserve", 0)
    filler = store.disk.fill()
    (store.mount().mnt / "0").unlink()
    store.unmount()
    assert store.stats()["metadata_copy"] == "discarded"
    lack = 24 * MIB - (store.path / "reserve").stat().st_size
    os.truncate(filler, filler.stat().st_size - lack - 3 * MIB)
    store.mount()
    time.sleep(7)
    writes = faults.count("write")
    time.sleep(6)
    assert faults.count("write") == writes
    filler.unlink()
    wait_for(lambda: store.stats()["metadata_copy"] == "current", "the copy to come back")


def test_unmount_says_where_to_see_how_much_to_free(faulty_store, faults):
    store = faulty_store.mount()
    (store.mnt / "file").write_bytes(BLOCK)
    faults.fail(["write"], 0, errno.ENOSPC, FOR_EVER)
    (store.mnt / "late").touch()
    assert "'pleatfs stats'" in refusal("unmount", store.mnt)
    assert re.search("free .* on the host", store.command("stats", store.mnt).stdout)
    faults.stop()
    assert sorted(os.listdir(store.remount().mnt)) == ["file", "late"]


def lengthen_names(store):
    paths = [store.mnt / str(number) for number in range(10_000)]
    for path in paths:
        path.touch()
    yield
    for path in paths:
        path.rename(path.with_name(path.name.ljust(255, "x")))


def copy_of_shared_pages(store):
    (store.mnt / "source").write_bytes(BLOCK * 4)
    with opened(store.mnt / "source") as source, opened(store.mnt / "copies") as copies:
        for at in range(0, 64 * MIB, 4 * MIB):
            assert os.copy_file_range(source, copies, 4 * MIB, 0, at) == 4 * MIB
    return opened(store.mnt / "copies")


def punch_shared_pages(store):
    """Each hole of one byte needs a page of its own, and frees none."""
    with copy_of_shared_pages(store) as file:
        yield
        for at in range(0, 64 * MIB, PAGE):
            fallocate(file, PUNCH_HOLE | KEEP_SIZE, at, 1)


def cut_shared_pages(store):
    (store.mnt / "source").write_bytes(BLOCK[:PAGE])
    paths = [store.mnt / str(number) for number in range(6000)]
    with opened(store.mnt / "source") as source:
        for path in paths:
            with opened(path) as file:
                os.copy_file_range(source, file, PAGE, 0, 0)
    yield
    for path in paths:
        os.truncate(path, PAGE - 1)


@pytest.mark.parametrize("change", [pytest.param(lengthen_names, marks=pytest.mark.long),
                                    pytest.param(cut_shared_pages, marks=pytest.mark.long),
                                    punch_shared_pages])
def test_changes_that_take_space_leave_room_to_move_a_pack(store_on_disk, change):
    """Every pack keeps half of its files, so no space comes back without a move."""
    store = store_on_disk(80 * MIB).mount()
    halves = [store.mnt / f"half{number}" for number in range(32)]
    for path in halves:
        path.write_bytes(BLOCK)
    steps = change(store)
    next(steps)
    fill_through(store.mnt / "big")
    store.disk.fill()
    with fails_with(errno.ENOSPC):
        next(steps, None)
    sync(store.mnt)
    assert (store.remount().path / "reserve").stat().st_size >= 20 * MIB
    for path in halves[::2]:
        path.unlink()
    (store.mnt / "some").write_bytes(BLOCK * 8)
    check_can_be_emptied(store, 40)


@pytest.mark.long
def test_copies_of_a_scattered_file_are_refused_before_their_rows_fill_the_reserve(store_on_disk):
    store, size = store_on_disk(40 * MIB).mount(), 2 * MIB
    with opened(store.mnt / "source") as source, opened(store.mnt / "copies") as copies:
        os.write(source, BLOCK[:PAGE])
        for at in range(PAGE, size, PAGE):
            os.copy_file_range(source, source, PAGE, 0, at)
        with fails_with(errno.ENOSPC):
            for at in range(0, 10_000 * size, size):
                os.copy_file_range(source, copies, size, 0, at)
        os.fsync(copies)
    assert (store.remount().path / "reserve").stat().st_size >= 20 * MIB
    check_can_be_emptied(store, 8)


@pytest.mark.long
def test_a_file_whose_rows_lie_all_over_the_database_goes_in_steps(store_on_disk):
    """Each extent has a page of the index to itself, and those are more than the reserve holds."""
    store, size = store_on_disk(128 * MIB).mount(), 32 * MIB
    with opened(store.mnt / "source") as source:
        for at in range(0, size, 2 * PAGE):
            os.pwrite(source, b"x" * PAGE, at)
        for number in range(200):
            with opened(store.mnt / str(number)) as copy:
                os.copy_file_range(source, copy, size, 0, 0)
    store.unmount()
    os.truncate(store.path / "reserve", 6 * MIB)
    store.disk.fill()
    (store.mount().mnt / "100").unlink()
    wait_for(lambda: sync(store.mnt) or store.stats()["files"] == 200, "the file to go")
    assert (store.path / "meta.db-wal").stat().st_size <= 6 * MIB
    assert len(os.listdir(store.remount().mnt)) == 200
    assert store.verify()["damaged"] == []


@pytest.mark.parametrize("is_mounted", [True, False], ids=["mounted", "unmounted"])
def test_files_written_since_a_snapshot_of_the_host_can_be_deleted(store_on_disk, is_mounted):
    store = store_on_disk(128 * MIB, "btrfs").mount()
    (store.mnt / "old").write_bytes(BLOCK * 10)
    sync(store.mnt) if is_mounted else store.unmount()
    store.disk.snapshot()
    if not is_mounted:
        store.mount()
    size = fill_through(store.mnt / "new")
    store.disk.fill()
    assert size > 40 * MIB and holds_blocks(store.mnt / "new", size)
    check_can_be_emptied(store, 30)


def test_where_the_host_pins_everything_it_says_how_much_to_free(store_on_disk):
    store = store_on_disk(128 * MIB, "btrfs").mount()
    (store.mnt / "old").write_bytes(BLOCK * 10)
    store.unmount()
    store.disk.snapshot()
    filler, copy = store.disk.fill(), (store.path / "meta.copy").read_bytes()
    with fails_with(errno.ENOSPC):
        (store.mount().mnt / "old").unlink()
    assert store.stats()["lacking_bytes"] == asked_bytes(store) <= 32 * MIB
    assert "on the host" in store.command("stats", store.mnt).stdout
    assert (store.path / "meta.copy").read_bytes() == copy
    assert holds_blocks(store.remount().mnt / "old", 10 * MIB)
    assert store.verify()["damaged"] == []
    os.truncate(filler, filler.stat().st_size - asked_bytes(store))
    store.disk.sync()
    (store.mnt / "old").unlink()
    assert store.stats()["lacking_bytes"] == 0
    assert os.listdir(store.remount().mnt) == []


@pytest.mark.parametrize("is_filled_from_outside", [False, True], ids=["inside", "outside"])
def test_a_host_that_reserves_nothing_keeps_accepted_writes(store_on_disk, is_filled_from_outside):
    store = store_on_disk(64 * MIB, env=hollow_environment()).mount()
    (store.mnt / "big").touch()
    (store.mnt / "first").write_bytes(BLOCK * 20)
    if is_filled_from_outside:
        store.disk.fill()
    size = fill_through(store.mnt / "big")
    store.disk.fill()
    store.remount()
    assert holds_blocks(store.mnt / "first", 20 * MIB) and holds_blocks(store.mnt / "big", size)
    check_can_be_emptied(store, 10)


def test_a_host_that_reserves_nothing_honors_fallocate(store_on_disk):
    store = store_on_disk(96 * MIB, env=hollow_environment()).mount()
    with opened(store.mnt / "promised") as file:
        with fails_with(errno.ENOSPC):
            os.posix_fallocate(file, 0, 80 * MIB)
        os.posix_fallocate(file, 0, 40 * MIB)
        fill_through(store.mnt / "big")
        for turn in range(40):
            if turn % 10 == 0:
                store.disk.fill()
            assert os.write(file, BLOCK) == MIB
    assert holds_blocks(store.remount().mnt / "promised", 40 * MIB)
    check_can_be_emptied(store, 30)


@pytest.mark.parametrize("times", [1, 50])
def test_a_write_that_the_host_puts_off_is_tried_again(faulty_store, faults, times):
    """A full btrfs does that now and then."""
    store = faulty_store.mount()
    faults.fail(["write"], 0, errno.EAGAIN, times)
    (store.mnt / "file").write_bytes(BLOCK)
    sync(store.mnt)
    assert faults.fired == times
    assert holds_blocks(store.remount().mnt / "file", MIB)


@pytest.mark.long
def test_the_reserve_of_many_files_is_small_at_rest(store, work, mount_other):
    (work / "memory").mkdir()
    mount_other("-t", "tmpfs", "tmpfs", work / "memory")
    paths = import_small_files(store, work / "memory" / "source", 100_000)
    assert store.stats()["reserve_bytes"] <= 32 * MIB
    store.mount()
    for path in paths[:5000]:
        path.unlink()
    wait_for(lambda: store.stats()["reserve_bytes"] <= 32 * MIB, "the reserve to shrink")
