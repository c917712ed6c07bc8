"""A path inside a store or a mount means that directory of the store."""
import json
import os

import pytest

from harness.commands import pleatfs, refusal, run
from harness.moving import MOVE, bring_in, make_rich_tree, reasons, take_out
from harness.trees import assert_same_tree, snapshot


@pytest.fixture(params=["store", "mount"])
def top(request, store):
    """The store, under one name or the other."""
    return store.mount().mnt if request.param == "mount" else store.path


@pytest.mark.sanitize
def test_a_directory_moves_in_and_out(work, store, top, out):
    bob = make_rich_tree(work / "bob")
    bob.chmod(0o750)
    before = snapshot(bob)
    pleatfs("import", MOVE, bob, top / "home" / "bob")
    assert os.listdir(bob) == [] and not (store.path / "home").exists()

    pleatfs("export", top, out)
    assert_same_tree(out / "home" / "bob", before)
    assert (out / "home").stat().st_mode & 0o777 == 0o755
    assert (out / "home" / "bob").stat().st_mode & 0o777 == 0o750

    pleatfs("export", MOVE, top / "home" / "bob", bob)
    assert_same_tree(bob, before)
    assert store.stats()["files"] == 0 and store.verify()["problems"] == []


def test_any_spelling_means_the_same_directory(work, source, top, out):
    (source / "f").write_text("x")
    (work / "link").symlink_to(top)
    spellings = [(work, f"{top.name}/été 1/"), (work, "link//été 1/."), (top, "été 1"),
                 (top, "./new/../été 1"), (source, f"../link/../{top.name}/été 1")]
    reports = [json.loads(pleatfs("import", "--json", source, typed, cwd=cwd).stdout)
               for cwd, typed in spellings]
    assert [report["unchanged_files"] for report in reports] == [0, 1, 1, 1, 1]
    pleatfs("export", top, out)
    assert list(snapshot(out)) == ["été 1", "été 1/f"]


@pytest.mark.parametrize("name", ["packs", "meta.db", "lock/inner"])
def test_the_names_of_a_stores_own_files_are_names_like_any(source, store, out, name):
    (source / "f").write_text("x")
    pleatfs("import", source, store.path / name)
    take_out(store, out)
    assert (out / name / "f").read_text() == "x" and store.verify()["problems"] == []


def test_what_is_no_directory_of_the_store_is_refused(source, top, out):
    (source / "f").write_text("x")
    pleatfs("import", source, top)
    assert "No such file" in refusal("export", top / "missing", out)
    assert "Not a directory" in refusal("export", top / "f", out)
    assert "Not a directory" in refusal("import", MOVE, source, top / "f" / "below")
    assert "too long" in refusal("import", MOVE, source, top / ("n" * 256))
    assert not out.exists() and os.listdir(source) == ["f"]


def test_nothing_else_is_put_among_a_stores_files(source, store, new_store):
    other = new_store("other").init()
    (source / "f").write_text("x")
    bring_in(other, source)
    names = sorted(os.listdir(store.path))
    for args in (["init", store.path / "new"], ["snapshot", other.path, store.path / "new"],
                 ["export", MOVE, other.path, store.path / "new"],
                 ["import", MOVE, other.path / "packs", store.path]):
        assert "is inside the store" in refusal(*args)
    assert "itself a store" in refusal("export", MOVE, other.path, store.path)
    assert sorted(os.listdir(store.path)) == names and other.stats()["files"] == 1


def test_a_damaged_store_gets_no_second_one_inside(source, store):
    (store.path / "superblock").unlink()
    assert "verify --repair" in refusal("import", source, store.path / "bob")
    assert not (store.path / "bob").exists()


def test_a_store_inside_another_is_still_reached_by_its_own_name(source, top, new_store, out):
    inner = new_store("inner")
    (source / "f").write_text("x")
    bring_in(inner, source)
    run("cp", "-a", inner.path, top / "inner")
    pleatfs("export", top / "inner", out)
    assert_same_tree(out, source)


def test_a_superblock_in_a_shared_directory_captures_nothing(source, store):
    store.path.chmod(0o1777)
    pleatfs("import", source, store.path / "mine")
    assert (store.path / "mine" / "superblock").exists()


def test_a_move_through_a_mount_spares_the_store_and_itself(work, source, new_store):
    store = new_store(path=source / "store").init().mount()
    (store.mnt / "a").mkdir()
    (store.mnt / "a" / "f").write_text("x")
    for args in (["import", source, store.mnt / "b"], ["import", store.mnt, store.mnt / "b"],
                 ["import", store.mnt / "a", store.mnt / "a"],
                 ["export", store.mnt / "a", store.mnt / "a" / "b"],
                 ["export", store.mnt / "a", store.path / "b"]):
        assert "is inside" in refusal(*args, MOVE)
    with open(store.mnt / "a" / "log", "w"):
        done = pleatfs("export", "--json", MOVE, store.mnt / "a", work / "out", status=1)
    assert list(reasons(json.loads(done.stdout))) == ["/log"]
    assert os.listdir(store.mnt / "a") == ["log"] and os.listdir(work / "out") == ["f"]
