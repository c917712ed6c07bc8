"""`estimate` against real stores, and on trees that are awkward to sample."""
import json
import os
import re
import shutil

import pytest

from harness.commands import BINARY, GIB, MIB, OWNER, TIB, du, pleatfs, refusal, run
from harness.moving import bring_in
from harness.trees import noise, prose, snapshot


def estimate(path, **options):
    return json.loads(pleatfs("estimate", "--json", path, **options).stdout)


@pytest.fixture
def tree(work):
    (work / "tree").mkdir()
    return work / "tree"


def put(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)


def test_it_is_within_a_twentieth_of_the_real_store(tree, store):
    text = prose(4 * MIB)
    for number in range(1500):
        put(tree / f"dir{number // 30}" / f"file{number}.txt", text[number * 2500:][:2500])
    put(tree / "noise", noise(MIB))
    put(tree / "twin", noise(MIB))
    put(tree / "text", prose(2 * MIB, seed=1) + bytes(MIB))
    expected, empty = estimate(tree), store.du()
    bring_in(store, tree)
    assert expected["written_bytes"] == pytest.approx(store.du() - empty, rel=0.05)
    store.command("optimize", store.path)
    assert expected["optimized_bytes"] == pytest.approx(store.du() - empty, rel=0.05)


def test_a_large_tree_is_sampled_evenly_and_within_a_bound(tree):
    block = noise(MIB)
    with open(tree / "large", "wb") as file:
        for number in range(300):
            file.write(block if number >= 200 else bytes(MIB))
    found = estimate(tree)
    assert found["written_bytes"] == pytest.approx(100 * MIB, rel=0.03)
    assert 64 * MIB <= found["sampled_bytes"] <= 144 * MIB
    assert found["worthwhile"]


def test_holes_are_neither_read_nor_counted(tree):
    with open(tree / "sparse", "wb") as file:
        for offset in 5 * GIB, TIB:
            file.seek(offset)
            file.write(noise(MIB, offset))
    found = estimate(tree)
    assert found["logical_bytes"] == TIB + MIB
    assert found["written_bytes"] == pytest.approx(2 * MIB, rel=0.02)


def test_hard_links_count_once_and_copies_only_until_optimize(tree):
    put(tree / "a" / "file", noise(MIB))
    os.link(tree / "a" / "file", tree / "link")
    found = estimate(tree)
    assert (found["files"], found["logical_bytes"], found["disk_bytes"]) == (1, MIB, du(tree))
    shutil.copytree(tree / "a", tree / "b")
    found = estimate(tree)
    assert found["written_bytes"] == pytest.approx(2 * MIB, rel=0.02)
    assert found["optimized_bytes"] == pytest.approx(MIB, rel=0.02)


def test_it_ranks_directories_and_changes_nothing(tree):
    put(tree / "less" / "f", prose(100_000))
    put(tree / "none" / "f", noise(2 * MIB))
    put(tree / os.fsdecode(b"m\xffre\x1b") / "f", prose(500_000, seed=1))
    before = snapshot(tree)
    os.utime(tree / "less" / "f", ns=(1, (tree / "less" / "f").stat().st_mtime_ns))
    found = estimate(".", cwd=tree)
    assert [entry["name"] for entry in found["directories"]] == [r"m\xffre\x1b", "less"]
    assert found == estimate(f"{tree}/")
    assert (tree / "less" / "f").stat().st_atime_ns == 1 and snapshot(tree) == before
    assert r"m\xffre\x1b" in pleatfs("estimate", tree).stdout


def test_it_says_when_it_is_not_worth_it(tree):
    assert "Not worth it" in pleatfs("estimate", tree).stdout
    put(tree / "zeros", bytes(40 * MIB))
    assert "Not worth it" not in pleatfs("estimate", tree).stdout
    put(tree / "zeros", noise(40 * MIB))
    assert "Not worth it" in pleatfs("estimate", tree).stdout


@pytest.mark.root
def test_it_says_what_it_left_out(tree, work, mount_other):
    put(tree / "open", b"x")
    put(tree / "secret", b"x")
    (tree / "secret").chmod(0o600)
    (tree / "private").mkdir(0o700)
    (tree / "mounted").mkdir()
    put(mount_other("-t", "tmpfs", "tmpfs", tree / "mounted") / "f", b"x")
    done = run(shutil.copy(BINARY, work), "estimate", "--json", tree, **OWNER)
    assert "left out 3, such as mounted: another filesystem" in done.stderr
    assert json.loads(done.stdout)["files"] == 1


def test_what_is_no_directory_is_refused(tree):
    os.mkfifo(tree / "fifo")
    assert "Not a directory" in refusal("estimate", tree / "fifo")
    assert "No such file" in refusal("estimate", tree / "missing")


def test_files_with_links_outside_the_tree_save_nothing(tree, work):
    put(tree / "own" / "text", prose(MIB))
    os.link(tree / "own" / "text", tree / "own" / "twin")
    put(tree / "env" / "text", b"a line that is repeated\n" * (2 * MIB))
    os.link(tree / "env" / "text", tree / "env" / "twin")
    alone = estimate(tree)
    assert (alone["linked_files"], alone["linked_bytes"], alone["worthwhile"]) == (0, 0, True)
    assert "hard links" not in pleatfs("estimate", tree).stdout

    os.link(tree / "env" / "text", work / "cached")
    # The host may add a block for the extents when it writes the file out.
    run("sync", work / "cached")
    found = estimate(tree)
    assert (found["linked_files"], found["linked_bytes"]) == (1, du(work / "cached"))
    assert not found["worthwhile"]
    assert [entry["name"] for entry in found["directories"]] == ["own"]
    text = pleatfs("estimate", tree / "env").stdout
    assert not re.search(r"saves \S+ MiB", text) and "1 file with hard links outside" in text
