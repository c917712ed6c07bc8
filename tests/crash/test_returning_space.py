"""Reclaim returns what the host can have back, and rewrites nothing that it cannot."""
import errno
import shutil
import time

import pytest

from crash.damage import sync
from harness.calls import fails_with
from harness.commands import MIB, run, wait_for
from harness.trees import noise, stored

BLOCK = noise(2 * MIB)
# Longer than a volume takes to count as idle, and to look at its host again.
REST_SECONDS = 7


def content(number):
    return BLOCK[number:number + MIB]


def write_files(store, count):
    for number in range(count):
        (store.mnt / str(number)).write_bytes(content(number))
    sync(store.mnt)


def delete_every(step, store, count):
    for number in range(0, count, step):
        (store.mnt / str(number)).unlink()
    sync(store.mnt)


def check_the_rest(step, store, count):
    assert all(stored(store.mnt / str(number)) == content(number)
               for number in range(count) if number % step)
    assert store.verify()["damaged"] == []
    assert store.stats()["errors"] == 0


def take_snapshot(store):
    """Each of these three holds every pack, and returns a function that lets go."""
    copy = store.path.with_name("copy")
    store.command("snapshot", store.target, copy)
    return lambda: shutil.rmtree(copy)


def copy_by_reflink(store):
    copy = store.path.with_name("copy")
    run("cp", "-a", "--reflink=always", store.path / "packs", copy)
    return lambda: shutil.rmtree(copy)


def take_snapshot_of_host(store):
    top = store.disk.top
    run("btrfs", "subvolume", "snapshot", "-r", top, top / "copy")

    def delete():
        run("btrfs", "subvolume", "delete", top / "copy")
        run("mount", "-o", "remount,commit=1", top)  # wakes the cleaner
        run("btrfs", "subvolume", "sync", top)
    return delete


@pytest.mark.root
@pytest.mark.parametrize("host, hold", [
    ("ext4", take_snapshot),
    pytest.param("xfs", copy_by_reflink, marks=pytest.mark.long),
    pytest.param("btrfs", take_snapshot_of_host, marks=pytest.mark.long)])
def test_linked_packs_stay_until_the_link_goes(store_on_disk, host, hold):
    store = store_on_disk(200 * MIB, host).mount()
    write_files(store, 100)
    let_go = hold(store.remount())
    packs = store.packs()
    delete_every(5, store, 100)
    time.sleep(REST_SECONDS)
    assert store.packs() == packs
    stats = store.stats()
    assert stats["linked_bytes"] == stats["stored_bytes"] + stats["dead_bytes"]
    assert stats["linked_dead_bytes"] == stats["dead_bytes"] >= 20 * MIB
    assert store.log.count("20 MiB of dead space is skipped, since a snapshot") == 1

    full = store.du()
    let_go()
    wait_for(lambda: store.du() < full - 10 * MIB, "the space to return", seconds=30)
    assert store.stats()["linked_bytes"] == 0
    check_the_rest(5, store, 100)


@pytest.mark.root
@pytest.mark.sanitize
def test_beside_a_snapshot_writes_go_on_once_the_filler_is_removed(store_on_disk):
    store = store_on_disk(200 * MIB).mount()
    write_files(store, 100)
    take_snapshot(store)
    room = store.disk.free
    delete_every(5, store, 100)
    filler = store.disk.fill()
    with fails_with(errno.ENOSPC):
        (store.mnt / "refused").write_bytes(BLOCK * 10)
    filler.unlink()
    (store.mnt / "after").write_bytes(BLOCK * ((room - 8 * MIB) // len(BLOCK)))
    sync(store.mnt)
    check_the_rest(5, store, 100)
    assert store.stats()["dead_bytes"] >= 20 * MIB


@pytest.mark.root
@pytest.mark.parametrize("fills", ["before", pytest.param("after", marks=pytest.mark.long)])
def test_a_full_host_gets_back_what_is_deleted_thinly(store_on_disk, fills):
    store = store_on_disk(500 * MIB).mount()
    write_files(store, 330)
    store.remount()
    if fills == "before":
        store.disk.fill()
    delete_every(15, store, 330)
    if fills == "after":
        time.sleep(REST_SECONDS)
        assert store.stats()["dead_bytes"] >= 22 * MIB
        store.disk.fill()
    # While a pack is moved, the host has for a moment what the reserve is owed.
    kept = store.du() - 16 * MIB
    wait_for(lambda: store.stats()["dead_bytes"] < 4 * MIB and store.du() <= kept
             and store.disk.free >= 16 * MIB, "the space to return", seconds=30)
    check_the_rest(15, store, 330)


@pytest.mark.root
@pytest.mark.long
def test_a_nearly_full_host_gets_it_back_though_a_writer_never_pauses(store_on_disk):
    def append_and_look():
        with (store.mnt / "log").open("ab") as log:
            log.write(b".")
        return store.stats()["dead_bytes"] < MIB

    store = store_on_disk(176 * MIB).mount()
    write_files(store, 90)
    delete_every(15, store, 90)
    wait_for(lambda: store.stats()["stored_bytes"] == 84 * MIB, "the files to go")
    wait_for(append_and_look, "the space to return", seconds=30)
    check_the_rest(15, store, 90)
