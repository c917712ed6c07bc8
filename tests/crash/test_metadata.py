"""The WAL does not lose commits in silence, and the metadata copy is in nobody's way."""
import errno
import os
import random
import shutil
import time

import pytest

from crash.damage import flip, sync
from crash.faults import FOR_EVER
from harness.calls import fails_with, opened
from harness.commands import KIB, MIB, PAGE, refusal, wait_for
from harness.trees import noise

WAL_HEADER_BYTES, FRAME_BYTES, SECTOR = 32, 24 + PAGE, 512


def crash_after_commits(store, count):
    """Returns the size that the WAL had after each."""
    sizes = []
    store.mount()
    for number in range(count):
        (store.mnt / "file").write_text(f"version {number}")
        sync(store.mnt)
        sizes.append((store.path / "meta.db-wal").stat().st_size)
    store.kill()
    return sizes


def check_copy_has_the_database(store):
    names = sorted(os.listdir(store.mnt))
    store.kill()
    (store.path / "meta.db").unlink()
    store.verify("--repair", status=1)
    assert sorted(os.listdir(store.mount().mnt)) == names


def test_long_values_survive_a_remount(mounted):
    (mounted.mnt / "link").symlink_to("t" * 4095)
    (mounted.mnt / "file").touch()
    os.setxattr(mounted.mnt / "file", "user.long", noise(8000))
    mounted.remount()
    assert os.readlink(mounted.mnt / "link") == "t" * 4095
    assert os.getxattr(mounted.mnt / "file", "user.long") == noise(8000)


def test_every_command_says_that_a_damaged_wal_has_lost_commits(store, work):
    crash_after_commits(store, 20)
    wal = store.path / "meta.db-wal"
    flip(wal, WAL_HEADER_BYTES + 6 * FRAME_BYTES + 1000)
    evidence = wal.read_bytes()
    (work / "source").mkdir()
    assert store.verify(status=4)["problems"]
    for command in (["mount", store.path, store.mnt], ["mount", "-o", "ro", store.path, store.mnt],
                    ["stats", store.path], ["optimize", store.path],
                    ["snapshot", store.path, work / "snapshot"],
                    ["export", store.path, work / "out"], ["import", work / "source", store.path]):
        assert "commits are lost" in refusal(*command)
        assert wal.read_bytes() == evidence
    assert store.verify("--repair", status=1)["rolled_back"]
    assert [kept.read_bytes() for kept in store.path.glob("damaged.*/meta.db-wal")] == [evidence]
    store.mount()


def test_a_torn_sector_of_the_wal_spares_the_commit_that_shares_it(store):
    sizes = crash_after_commits(store, 3)
    assert sizes[1] % SECTOR
    with opened(store.path / "meta.db-wal") as wal:
        os.pwrite(wal, noise(SECTOR), sizes[1] // SECTOR * SECTOR)
    assert store.verify()["problems"] == []
    assert (store.mount().mnt / "file").read_text() in ("version 1", "version 2")


def test_a_failed_read_of_the_wal_is_not_called_damage(faulty_store, faults):
    crash_after_commits(faulty_store, 5)
    faults.only = b"meta.db-wal"
    faults.fail(["read"], 8, errno.EIO)
    assert faulty_store.verify()["problems"] == [] and faults.fired
    faults.fail(["read"], 8, errno.EIO, FOR_EVER)
    (problem,) = faulty_store.verify(status=4)["problems"]
    assert "cannot read" in problem["message"]
    faults.stop()
    assert (faulty_store.mount().mnt / "file").read_text() == "version 4"


def test_a_read_that_fails_while_mounting_does_not_call_for_a_repair(faulty_store, faults):
    crash_after_commits(faulty_store, 5)
    faults.only = b"meta.db-wal"
    faults.fail(["read"], 2, errno.EIO)
    line = refusal("mount", faulty_store.path, faulty_store.mnt, binary=faulty_store.binary)
    assert "try again" in line and "repair" not in line.split(":")[-1]
    assert (faulty_store.mount().mnt / "file").read_text() == "version 4"


@pytest.mark.root
def test_the_copy_gives_way_to_deleting_and_comes_back(store_on_disk):
    store, rng = store_on_disk(64 * MIB), random.Random(0)
    paths = [store.mnt / rng.randbytes(100).hex() for _ in range(4000)]
    store.mount()
    for path in paths:
        path.touch()
    store.remount()
    copy_bytes = (store.path / "meta.copy").stat().st_size
    filler = store.disk.fill()
    rng.shuffle(paths)
    for number, path in enumerate(paths[:1500]):
        path.unlink()
        if number % 100 == 0:
            sync(store.mnt)
            store.disk.fill()
        assert (store.path / "meta.copy").stat().st_size <= copy_bytes
    wait_for(lambda: store.disk.fill() and store.stats()["metadata_copy"] == "discarded",
             "the copy to go")
    assert "discarded" in store.command("stats", store.mnt).stdout
    store.kill()
    assert store.stats()["metadata_copy"] == "discarded"
    assert store.verify()["problems"] == []

    store.mount()
    store.disk.fill()
    with fails_with(errno.ENOSPC):
        (store.mnt / "large").write_bytes(noise(8 * MIB))
    assert store.stats()["metadata_copy"] == "discarded"
    filler.unlink()
    wait_for(lambda: (store.path / "meta.copy").stat().st_size > PAGE, "the copy to come back")
    wait_for(lambda: store.stats()["metadata_copy"] == "current", "stats to say so")
    check_copy_has_the_database(store)


def set_large_xattrs(store, numbers, mark):
    for number in numbers:
        (store.mnt / str(number)).touch()
        os.setxattr(store.mnt / str(number), "user.large", bytes([mark]) * 64 * KIB)


def test_no_commit_waits_for_the_whole_copy_to_be_remade(faulty_store, faults):
    """The database is 64 MiB, and each write to the copy is of 128 KiB of that."""
    store, writes = faulty_store, []
    set_large_xattrs(store.mount(), range(1000), 0)
    store.unmount()
    (store.path / "meta.copy").unlink()
    faults.only = b"meta.copy"
    store.mount()
    while not (store.path / "meta.copy").exists():
        before = faults.count("write")
        set_large_xattrs(store, range(70), len(writes) + 1)
        sync(store.mnt)
        writes.append(faults.count("write") - before)
    assert len(writes) > 2 and max(writes) < 250
    check_copy_has_the_database(store)
    assert os.getxattr(store.mnt / "0", "user.large")[0] == len(writes)


def test_a_trickle_of_writes_does_not_put_off_a_missing_copy(store):
    set_large_xattrs(store.mount(), range(150), 0)
    store.unmount()
    (store.path / "meta.copy").unlink()
    store.mount()

    def is_back():
        (store.mnt / "log").write_text("a line")
        sync(store.mnt)
        time.sleep(0.5)
        return (store.path / "meta.copy").exists()

    wait_for(is_back, "the copy to come back")
    check_copy_has_the_database(store)


def test_a_copy_that_is_replaced_under_a_mount_is_made_anew(store, work):
    copy = store.mount().path / "meta.copy"
    shutil.copy(copy, work / "same").rename(copy)
    (store.mnt / "file").touch()
    store.unmount()
    assert store.verify()["problems"] == []
    check_copy_has_the_database(store.mount())
