"""verify --repair --from puts back what a backup has, and nothing else."""
import os
import shutil

import pytest

from backup.rig import Backup, back_up, command, flip, names, overwrite
from crash.damage import crc32c
from harness.commands import KIB, MIB, PAGE, run
from harness.trees import assert_same_tree, make_tree, noise, prose, snapshot
from objects import proxy
from objects.fixtures import DirectoryDest


@pytest.fixture
def folder(work):
    return DirectoryDest(work / "dest")


def save(store, dest, name=None):
    """Backs up as if to another disk, so that damage to the store stays out of the backup."""
    back_up(store, dest, name)
    for key in dest.keys() if isinstance(dest, DirectoryDest) else []:
        dest.put(key, dest.get(key))


def heal(store, dest, status=1):
    return store.verify("--repair", "--from", dest.url, status=status)


def assert_healed(store, dest, tree):
    report = heal(store, dest)
    assert (report["damaged"], report["problems"]) == ([], [])
    assert store.verify()["repaired"] == []
    assert_same_tree(store.mount().mnt, tree)
    store.unmount()
    return [entry["message"] for entry in report["repaired"]]


def largest_pack(store):
    return max(store.packs(), key=lambda pack: pack.stat().st_size)


HARMS = {
    "overwritten": lambda pack: overwrite(pack, 100 * KIB + 1, 200 * KIB),
    "cut": lambda pack: os.truncate(pack, 100 * KIB + 1),
    "deleted": lambda pack: pack.unlink(),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_pack_is_put_back(store, dest, harm):
    tree = snapshot(make_tree(store.mount().mnt))
    store.unmount()
    save(store, dest, "one")
    pack = largest_pack(store)
    HARMS[harm](pack)
    store.verify(status=4)
    assert assert_healed(store, dest, tree) == [f"put back packs/{pack.name} from backup 'one'"]
    assert heal(store, dest, status=0)["repaired"] == []


@pytest.mark.sanitize
@pytest.mark.parametrize("harm", ["overwritten", "deleted"])
@pytest.mark.parametrize("move", ["reclaim", "optimize"])
def test_pages_are_put_back_after_they_have_moved(store, dest, harm, move):
    make = noise if move == "reclaim" else prose
    (store.mount().mnt / "kept").write_bytes(make(2 * MIB))
    (store.mnt / "dropped").write_bytes(noise(6 * MIB, 1))
    run("cp", store.mnt / "kept", store.mnt / "twin")
    store.unmount()
    save(store, dest, "one")
    old_packs = store.packs()
    (store.mount().mnt / "dropped").unlink()
    with open(store.mnt / "kept", "ab") as file:
        file.write(bytes(PAGE))
    tree = snapshot(store.mnt)
    store.unmount()
    if move == "optimize":
        store.optimize()
    assert largest_pack(store) not in old_packs
    HARMS[harm](largest_pack(store))
    assert {entry["path"] for entry in store.verify(status=4)["damaged"]} == {"/kept", "/twin"}
    assert "pages from backup 'one'" in assert_healed(store, dest, tree)[0]


def test_an_older_backup_serves_and_what_none_has_is_listed(store, folder):
    (store.mount().mnt / "saved").write_bytes(noise(20 * PAGE))
    store.unmount()
    save(store, folder, "old")
    overwrite(store.packs()[0], 3 * PAGE, 10)
    back_up(store, folder, "new", status=1)
    (store.mount().mnt / "unsaved").write_bytes(noise(PAGE, 1))
    store.unmount()
    store.flip(noise(PAGE, 1))
    # Its pack is no longer whole in either backup, but each page is in one of them.
    flip(folder, *Backup(folder, "old").packs.values(), 9 * PAGE)
    overwrite(store.packs()[0], 9 * PAGE, 10)
    report = heal(store, folder, status=4)
    assert [entry["backup"] for entry in report["repaired"]] == ["new", "old"]
    assert report["damaged"] == [{"path": "/unsaved", "offset": 0, "length": PAGE}]
    assert (store.mount().mnt / "saved").read_bytes() == noise(20 * PAGE)


def collision(page):
    """Another page with the same CRC32C, made by adding a multiple of its polynomial."""
    other = (int.from_bytes(page, "little") ^ 0x105EC76F1).to_bytes(PAGE, "little")
    assert crc32c(other) == crc32c(page)
    return other


def test_a_page_is_never_taken_for_its_checksum_alone(store, new_store, folder):
    page = noise(PAGE)
    stranger = new_store("stranger").init().mount()
    (stranger.mnt / "file").write_bytes(collision(page))
    stranger.unmount()
    save(stranger, folder, "the same run and file of another store")
    (store.mount().mnt / "file").touch()
    (store.mnt / "other").touch()
    (store.mnt / "file").write_bytes(page)
    store.unmount()
    store.flip(page)
    assert heal(store, folder, status=4)["repaired"] == []

    (store.mount().mnt / "file").write_bytes(b"")
    (store.mnt / "other").write_bytes(collision(page))
    store.unmount()
    save(store, folder, "another run and file of this store")
    (store.mount().mnt / "file").write_bytes(page)
    store.unmount()
    store.flip(page)
    report = heal(store, folder, status=4)
    assert (report["repaired"], report["damaged"][0]["path"]) == ([], "/file")


@pytest.mark.parametrize("case", ["collides", "ends in its checksum", "ends in its inverse"])
def test_a_page_that_was_overwritten_is_not_given_its_old_bytes(store, folder, case):
    def version(number):
        if case == "collides":
            return collision(noise(PAGE)) if number else noise(PAGE)
        bodies = [f"row {page} in version {number}".encode().ljust(PAGE - 4, b".")
                  for page in range(1 if case == "ends in its checksum" else 8)]
        mask = 0 if case == "ends in its checksum" else 0xFFFFFFFF
        return b"".join(body + (crc32c(body) ^ mask).to_bytes(4, "little") for body in bodies)

    assert crc32c(version(0)[:PAGE]) == crc32c(version(1)[:PAGE])
    (store.mount().mnt / "table").write_bytes(version(0))
    store.unmount()
    save(store, folder)
    with open(store.mount().mnt / "table", "r+b") as file:
        file.write(version(1))
    store.unmount()
    assert case == "collides" or store.optimize() and store.stats()["pages"]["zstd"]
    store.packs()[-1].unlink()
    assert [entry["path"] for entry in heal(store, folder, status=4)["damaged"]] == ["/table"]


def test_pages_that_a_repair_gave_up_come_back_unless_the_file_has_changed(store, folder):
    for seed, name in enumerate(["same", "changed"]):
        (store.mount().mnt / name).write_bytes(noise(70 * PAGE, seed))
        store.unmount()
    save(store, folder)
    times = (store.mount().mnt / "changed").stat()
    (store.mnt / "changed").write_bytes(noise(70 * PAGE, 2))
    os.utime(store.mnt / "changed", ns=(times.st_atime_ns, times.st_mtime_ns))
    store.unmount()
    shutil.rmtree(store.path / "packs")
    assert len(store.verify("--repair", status=4)["damaged"]) == 2
    assert heal(store, folder, status=4)["damaged"] == [
        {"path": "/changed", "offset": 0, "length": 70 * PAGE}]
    assert (store.mount().mnt / "same").read_bytes() == noise(70 * PAGE, 0)


def test_a_backup_of_given_up_pages_says_so_and_does_not_push_out_a_whole_one(store, folder, work):
    (store.mount().mnt / "file").write_bytes(noise(70 * PAGE))
    tree = snapshot(store.mnt)
    store.unmount()
    save(store, folder, "whole")
    shutil.rmtree(store.path / "packs")
    damage = store.verify("--repair", status=4)["damaged"]
    report = back_up(store, folder, "lacking", status=1)
    assert (report["damaged"], report["damaged_pages"]) == (damage, 70)
    assert command("restore", folder.url, work / "copy", status=1)["damaged"] == damage
    assert names(folder, "--prune=1 last") == ["whole", "lacking"]
    assert_healed(store, folder, tree)


def test_a_restored_store_heals_from_the_backups_of_its_original(store, folder, new_store):
    tree = snapshot(make_tree(store.mount().mnt))
    store.unmount()
    save(store, folder)
    copy = new_store("copy")
    command("restore", folder.url, copy.path)
    HARMS["overwritten"](largest_pack(copy))
    assert_healed(copy, folder, tree)


@pytest.mark.parametrize("lost", ["meta.db", "superblock"])
def test_metadata_and_packs_are_mended_together(store, folder, lost):
    tree = snapshot(make_tree(store.mount().mnt))
    store.unmount()
    save(store, folder)
    (store.path / lost).unlink()
    shutil.rmtree(store.path / "packs")
    assert len(assert_healed(store, folder, tree)) > 1


def test_healing_never_writes_to_a_pack_that_a_snapshot_shares(store, folder, new_store):
    make_tree(store.mount().mnt)
    store.unmount()
    save(store, folder)
    HARMS["overwritten"](largest_pack(store))
    frozen = new_store("frozen")
    store.command("snapshot", store.path, frozen.path)
    before = [pack.read_bytes() for pack in frozen.packs()]
    heal(store, folder)
    assert [pack.read_bytes() for pack in frozen.packs()] == before


def test_nothing_is_given_up_while_the_backups_are_out_of_reach(store, bucket, monkeypatch):
    monkeypatch.setenv("PLEATFS_S3_TIMEOUT", "1")
    tree = snapshot(make_tree(store.mount().mnt))
    store.unmount()
    save(store, bucket)
    store.optimize()
    largest_pack(store).unlink()
    bucket.proxy.rule = lambda request: (
        proxy.refusal(503, "SlowDown") if "range" in request.headers else None)
    store.command("verify", "--repair", "--from", bucket.url, store.path, status=8)
    assert not (store.path / "damaged.1").exists()
    bucket.proxy.rule = lambda request: None
    assert_healed(store, bucket, tree)
