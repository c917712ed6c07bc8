"""New stores have the filter's feature, and an old one gets it only from `upgrade`."""
import json
import shutil
import struct

import pytest

from crash.damage import crc32c
from golden.listing import listing
from golden.make import GOLDEN
from golden.reader import FILTERED, LABEL, Reader
from harness.commands import MIB, PAGE, refusal
from harness.trees import samples, stored

SOUND = samples(MIB // 4)
SLOTS = 0, PAGE


def label_features(store):
    """What the superblock's two slots and the metadata copy each say."""
    places = *(("superblock", at) for at in SLOTS), ("meta.copy", 0)
    return [LABEL.unpack_from((store.path / name).read_bytes(), at)[4] for name, at in places]


def clear_features(store, at):
    data = bytearray((store.path / "superblock").read_bytes())
    struct.pack_into("<Q", data, at + 24, 0)
    struct.pack_into("<I", data, at + 8, crc32c(data[at + 12:at + LABEL.size]))
    (store.path / "superblock").write_bytes(data)


def filtered_runs(store):
    scratch = store.path.with_name("scratch")
    shutil.rmtree(scratch, ignore_errors=True)
    with Reader(store.path, scratch) as reader:
        return reader.row("SELECT count(*) FROM run WHERE kind = ?", FILTERED)[0]


def add_sound(store):
    (store.mount().mnt / "sound").write_bytes(SOUND)
    store.optimize()
    store.unmount()
    return store


def upgrade(store):
    return json.loads(store.command("upgrade", "--json", f"{store.path}/").stdout)


@pytest.fixture
def old(new_store):
    store = new_store("old")
    shutil.copytree(GOLDEN / "format1" / "store", store.path)
    return store


def test_only_a_store_with_the_feature_gets_filtered_runs(new_store):
    new, plain = add_sound(new_store("new").init()), add_sound(new_store().init("--compatible"))
    assert (label_features(new), filtered_runs(new)) == ([1, 1, 1], 2)
    assert (label_features(plain), filtered_runs(plain)) == ([0, 0, 0], 0)
    assert (new.stats()["features"], plain.stats()["features"]) == (["filter"], [])
    assert new.stats()["pages"]["zstd"] == len(SOUND) // PAGE
    assert new.stats()["stored_bytes"] < plain.stats()["stored_bytes"] * 0.95
    assert stored(new.mount().mnt / "sound") == SOUND


def test_no_other_command_adds_the_feature(old, new_store, work):
    (work / "tree").mkdir()
    (work / "tree" / "sound").write_bytes(SOUND[::-1])
    add_sound(old).command("import", work / "tree", old.path / "imported")
    old.optimize("--level", "12")
    copy = new_store("copy")
    old.command("snapshot", old.path, copy.path)
    assert label_features(old) == label_features(copy) == [0, 0, 0]
    for lost in ["meta.db"], ["superblock"], ["superblock", "meta.copy"]:
        for name in lost:
            (old.path / name).unlink()
        old.verify("--repair", status=1)
        assert (label_features(old), filtered_runs(old)) == ([0, 0, 0], 0)


def test_import_and_snapshot_make_stores_with_the_feature(new_store, work):
    store, copy = new_store(), new_store("copy")
    (work / "tree").mkdir()
    store.command("import", work / "tree", store.path)
    store.command("snapshot", store.path, copy.path)
    assert label_features(store) == label_features(copy) == [1, 1, 1]


@pytest.mark.parametrize("name", ["format1", "crashed"])
def test_upgrade(new_store, name):
    store = new_store()
    shutil.copytree(GOLDEN / name / "store", store.path)
    assert "Older versions of pleatfs will now refuse" in store.command("upgrade",
                                                                        store.path).stdout
    assert label_features(store) == [1, 1, 1]
    assert store.verify()["problems"] == []
    assert listing(store.mount().mnt) == json.loads((GOLDEN / name / "files.json").read_text())
    store.unmount()
    assert upgrade(store) == {"added": [], "features": ["filter"]}
    assert filtered_runs(add_sound(store)) >= 2


def test_upgrade_refuses_what_it_cannot_do(old, work):
    old.mount()
    for path in old.path, old.mnt:
        assert "unmount it" in refusal("upgrade", path)
    old.unmount()
    assert "not a pleatfs store" in refusal("upgrade", work)
    (old.path / "meta.db").unlink()
    assert "verify --repair" in refusal("upgrade", old.path)
    assert label_features(old) == [0, 0, 0]
    old.verify("--repair", status=1)
    assert upgrade(old) == {"added": ["filter"], "features": ["filter"]}


@pytest.mark.parametrize("at", SLOTS)
def test_one_slot_with_the_feature_is_enough(old, at):
    upgrade(old)
    clear_features(old, at)
    assert old.mount().stats()["features"] == ["filter"]
    assert label_features(old) == [1, 1, 1]


@pytest.mark.parametrize("lost", [["superblock"], ["superblock", "meta.copy"]])
def test_repair_keeps_the_feature(old, lost):
    upgrade(old)
    add_sound(old)
    for name in lost:
        (old.path / name).unlink()
    old.verify("--repair", status=1)
    assert label_features(old) == [1, 1, 1]
    assert old.verify()["problems"] == []


def test_verify_finds_runs_whose_feature_is_missing(new_store):
    store = add_sound(new_store().init())
    for at in SLOTS:
        clear_features(store, at)
    assert "lacks a feature" in str(store.verify(status=4)["problems"])
    store.verify("--repair", status=1)
    assert label_features(store) == [1, 1, 1]


def test_a_filtered_run_that_partly_dies_gives_its_space_back(new_store):
    store = add_sound(new_store().init())
    before = store.stats()["stored_bytes"]
    with open(store.mount().mnt / "sound", "r+b") as file:
        file.truncate(8 * PAGE)
    assert store.stats()["stored_bytes"] == pytest.approx(before / 8, rel=0.1)
    store.optimize()
    store.unmount()
    assert filtered_runs(store) == 1
    assert sum(pack.stat().st_size for pack in store.packs()) < before / 6
    assert stored(store.mount().mnt / "sound") == SOUND[:8 * PAGE]


def test_estimate_knows_the_filter(new_store, work):
    (work / "tree").mkdir()
    (work / "tree" / "sound").write_bytes(samples(3 * MIB))
    store = new_store()
    empty = store.init().du()
    estimate = json.loads(store.command("estimate", "--json", work / "tree").stdout)
    store.command("import", work / "tree", store.path)
    store.optimize()
    assert estimate["optimized_bytes"] == pytest.approx(store.du() - empty, rel=0.01)
