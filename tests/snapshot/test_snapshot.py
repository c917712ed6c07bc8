"""A snapshot is an ordinary store of one moment, and owes nothing to its original."""
import concurrent.futures
import itertools
import json
import os
import shutil
import threading

import pytest

from harness.calls import opened
from harness.commands import MIB, OWNER, PAGE, refusal, run
from harness.trees import assert_same_tree, make_tree, noise, prose, snapshot


def take(store, copy, **options):
    done = store.command("snapshot", "--json", store.target, copy.path, **options)
    return json.loads(done.stdout)


@pytest.mark.sanitize
@pytest.mark.parametrize("state", ["mounted", "unmounted", "read-only", "crashed"])
def test_it_holds_the_same_files_and_links_the_packs(store, new_store, state):
    expected, copy = snapshot(make_tree(store.mount().mnt)), new_store("copy")
    if state == "crashed":
        run("sync", store.mnt)
        store.kill()
    elif state != "mounted":
        store.remount("ro") if state == "read-only" else store.unmount()
    report = take(store, copy)
    # A pack that was being written may yet be cut short.
    links = 1 if state == "crashed" else 2
    assert {pack.stat().st_nlink for pack in copy.packs()} == {links}
    assert (report["files"], report["copied_bytes"] > 0) == (41, links == 1)
    assert copy.verify()["damaged"] == [] and copy.stats()["metadata_bytes"] < MIB
    assert copy.stats()["reserve_bytes"] == 0
    assert not any(path.stat().st_mode & 0o077 for path in [copy.path, *copy.path.rglob("*")])
    assert_same_tree(copy.mount().mnt, expected)


@pytest.mark.parametrize("changed", [0, 1])
def test_either_can_be_written_optimized_or_deleted(store, new_store, changed):
    expected, pair = snapshot(make_tree(store.mount().mnt)), [store, new_store("copy")]
    take(*pair)
    pair[1].mount()
    one, other = pair[changed], pair[1 - changed]
    make_tree(one.mnt / "empty", seed=1)
    shutil.rmtree(one.mnt / "docs")
    one.optimize()
    one.unmount()
    assert one.verify()["damaged"] == []
    shutil.rmtree(one.path)
    assert_same_tree(other.remount().mnt, expected)
    assert other.verify()["damaged"] == []


@pytest.mark.sanitize
def test_one_moment_under_load(mounted, new_store):
    top, done, block = mounted.mnt, threading.Event(), noise(MIB)

    def write():
        """In every moment "a" has the round of "b", or the one after."""
        for number in itertools.count():
            for name in "ab":
                (top / "draft").write_bytes(b"%8d" % number + block)
                (top / "draft").rename(top / name)
            started.set()
            if done.is_set():
                return

    def optimize():
        while not done.is_set():
            mounted.optimize()

    copies, started = [new_store(f"copy{number}") for number in range(4)], threading.Event()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        load = [pool.submit(write), pool.submit(optimize)]
        try:
            assert started.wait(60)
            for copy in copies:
                take(mounted, copy)
        finally:
            done.set()
    assert [work.result() for work in load] == [None, None]
    for copy in copies:
        assert copy.verify()["damaged"] == []
        copy.mount()
        a, b = ((copy.mnt / name).read_bytes() for name in "ab")
        assert a[8:] == b[8:] == block and int(a[:8]) - int(b[:8]) in (0, 1)


def test_an_unlinked_open_file_leaves_at_the_first_mount(mounted, new_store):
    copy = new_store("copy")
    with opened(mounted.mnt / "f") as file:
        os.write(file, noise(10 * PAGE))
        os.unlink(mounted.mnt / "f")
        take(mounted, copy)
    assert copy.verify()["damaged"] == []
    copy.mount().unmount()
    assert (copy.stats()["stored_bytes"], copy.packs()) == (0, [])


def test_its_metadata_copy_can_rebuild_it(mounted, new_store):
    expected, copy = snapshot(make_tree(mounted.mnt)), new_store("copy")
    take(mounted, copy)
    (copy.path / "meta.db").unlink()
    copy.verify("--repair", status=1)
    assert_same_tree(copy.mount().mnt, expected)


@pytest.mark.root
def test_another_filesystem_gets_copies_or_nothing(mounted, new_store, mount_other, work):
    (work / "disk").mkdir()
    disk = mount_other("-t", "tmpfs", "-o", "size=8m", "tmpfs", work / "disk")
    (mounted.mnt / "f").write_bytes(noise(5 * MIB))
    copy = new_store("copy", path=disk / "copy")
    report = take(mounted, copy)
    assert (report["linked_bytes"], report["copied_bytes"]) == (0, 5 * MIB)
    assert "No space left" in refusal("snapshot", mounted.mnt, disk / "second")
    assert os.listdir(disk) == ["copy"]
    assert_same_tree(copy.mount("ro").mnt, mounted.mnt)
    copy.unmount()


def test_a_lost_pack_is_reported_and_the_rest_is_saved(store, new_store):
    for name in "lost", "kept":
        (store.mount().mnt / name).write_bytes(prose(PAGE) + name.encode())
        store.unmount()
    store.packs()[0].unlink()
    copy = new_store("copy")
    assert take(store, copy, status=1)["missing_packs"] == 1
    assert [hit["path"] for hit in copy.verify(status=4)["damaged"]] == ["/lost"]


@pytest.mark.parametrize("typed", ["été 1", "./été 1//", "link/été 1", "link/../w/été 1"])
def test_dest_as_it_is_typed(mounted, work, typed):
    (work / "link").symlink_to(work)
    if typed.endswith("/"):
        (work / "été 1").mkdir()
    said = mounted.command("snapshot", f"{mounted.mnt.name}/", typed, cwd=work).stdout
    assert said.startswith(f"{work}/été 1 holds 0 files")
    assert mounted.stats(work / "été 1")["files"] == 0


def test_bad_use_changes_nothing(mounted, work):
    (mounted.mnt / "d").mkdir()
    (work / "file").touch()
    listings = [sorted(os.listdir(top)) for top in (work, mounted.mnt, mounted.path)]
    for target, dest, cause in [
            (mounted.mnt, work, "not empty"), (mounted.mnt, mounted.path, "already a store"),
            (mounted.mnt, work / "file", "Not a directory"), (mounted.mnt, "", "No such"),
            (mounted.mnt, work / "no" / "parent", "No such"),
            (mounted.mnt, mounted.mnt / "new", "inside the mount"),
            (mounted.path, mounted.mnt / "d", "inside the mount"),
            (mounted.mnt, mounted.path / "new", "inside the store"),
            (mounted.mnt / "d", work / "new", "whole store"),
            (work, work / "new", "not a pleatfs")]:
        assert cause in refusal("snapshot", target, dest)
    assert [sorted(os.listdir(top)) for top in (work, mounted.mnt, mounted.path)] == listings


@pytest.mark.root
def test_an_owner_cannot_borrow_the_rights_of_roots_daemon(users_store, work):
    store = users_store
    store.mount("allow_other", user=0, group=0)
    try:
        line = refusal("snapshot", store.mnt, work / "new", binary=store.binary, **OWNER)
        assert "permission" in line
        assert not (work / "new").exists()
        assert store.optimize()["files"] == 0
    finally:
        store.command("unmount", store.mnt, user=0, group=0)
