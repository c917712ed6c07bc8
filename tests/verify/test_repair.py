"""verify --repair rebuilds what can be derived, and says what is gone."""
import errno
import json
import os
import shutil
import signal

import pytest

from crash.accounts import check_empties, check_sum, remove_all
from crash.damage import (bad_pages, edit_tables, flip, page_holding, parts, ranges,
                          restored_afterwards, sync, try_mount, unreadable)
from crash.faults import CHANGES
from harness.calls import opened
from harness.commands import BINARY, GIB, MIB, OWNER, PAGE, refusal, run, wait_for
from harness.trees import assert_same_tree, make_tree, noise, snapshot

CONTENT = noise(70 * PAGE)


def ino(name):
    return f"(SELECT ino FROM dirent WHERE name = CAST('{name}' AS BLOB))"


FILE, DIR, INNER = ino("file"), ino("dir"), ino("inner")


def changed(report):
    return {change["path"] for change in report["changes"]}


def destroy(store, *names):
    for name in names:
        (store.path / name).write_bytes(noise(5 * PAGE))


@pytest.fixture
def small(store):
    """An unmounted store of /dir/inner/leaf, /dir/file and /clone, which shares pages with it."""
    (store.mount().mnt / "dir" / "inner").mkdir(parents=True)
    (store.mnt / "dir" / "inner" / "leaf").write_text("leaf")
    (store.mnt / "dir" / "file").write_bytes(CONTENT)
    with opened(store.mnt / "dir" / "file") as source, opened(store.mnt / "clone") as clone:
        os.copy_file_range(source, clone, 2 * PAGE)
    store.inos = {name: (store.mnt / name).stat().st_ino for name in ("dir", "dir/file")}
    store.expected = snapshot(store.mnt)
    store.unmount()
    return store


def repair_tables(store, sql, status=1):
    edit_tables(store, sql)
    # A faulty writer would have fed the copy the same rows. These two need a sound one.
    if "'text'" not in sql and "DROP" not in sql:
        (store.path / "meta.copy").unlink()
    assert store.verify(status=4)["problems"]
    report = store.verify("--repair", status=status)
    assert report["repaired"] and not report["problems"] and not report["rolled_back"]
    return report


def test_a_clean_store_is_left_untouched(small):
    before = small.contents(without="health")
    assert small.verify("--repair")["kept"] is None
    assert small.contents(without="health") == before


@pytest.mark.parametrize("sql", [
    f"UPDATE inode SET nlink = 3 WHERE ino = {FILE}",
    f"UPDATE inode SET nlink = 0 WHERE ino = {FILE}",
    f"UPDATE inode SET nlink = 0 WHERE ino = {DIR}",
    f"UPDATE inode SET size = 9 WHERE ino = {DIR}",
    f"UPDATE inode SET parent = 1 WHERE ino = {INNER}",
    f"UPDATE inode SET pages = 1 WHERE ino = {FILE}",
    f"UPDATE inode SET pages = 99 WHERE ino = {FILE}",
    f"UPDATE inode SET mode = 'text' WHERE ino = {FILE}",
    f"UPDATE inode SET xattrs = x'05' WHERE ino = {FILE}",
    f"UPDATE dirent SET type = 8 WHERE ino = {DIR}",
    f"INSERT INTO dirent VALUES (1, 99, {INNER}, 4, x'41')",
    f"INSERT INTO dirent VALUES ({FILE}, 99, {ino('leaf')}, 8, x'41')",
    "INSERT INTO dirent VALUES (1, 99, 77, 8, x'41')",
    f"INSERT INTO extent VALUES ({DIR}, 0, 1, 0, 0)",
    f"INSERT INTO extent VALUES ({FILE}, 70, 1, 0, 0)",
    "UPDATE run SET shared = 0",
    "UPDATE run SET live = 1",
    "INSERT INTO run SELECT 99, pack, 0, 0, 0, 0, 0, page_table FROM run LIMIT 1",
    "UPDATE pack SET live_bytes = 0",
    "UPDATE pack SET bytes = 5",
    "DELETE FROM pack",
    "UPDATE counter SET value = 1 WHERE name = 'next_ino'",
    "UPDATE counter SET value = 3 WHERE name = 'next_cookie'",
    "UPDATE counter SET value = 1 WHERE name = 'next_run'",
    "UPDATE counter SET value = value + 1 WHERE name = 'logical_bytes'",
    "UPDATE counter SET value = value + 1 WHERE name = 'pack_bytes'",
    "DROP INDEX extent_run",
], ids=lambda sql: sql.split(" WHERE")[0][:40])
def test_what_can_be_derived_comes_back(small, sql):
    before = small.stats()
    repair_tables(small, sql)
    after = small.stats()
    for key in "files", "logical_bytes", "stored_bytes", "pages":
        assert after[key] == before[key]
    if "xattrs" in sql:
        small.expected["dir/file"]["mode"] = "-rw-------"
    assert_same_tree(small.mount().mnt, small.expected)


def test_what_has_no_name_goes_to_lost_and_found(small):
    report = repair_tables(small, f"DELETE FROM dirent WHERE ino IN ({FILE}, {DIR})")
    folder, file = (f"lost+found/#{number}" for number in small.inos.values())
    assert {f"/{folder}", f"/{file}"} <= changed(report)
    assert (small.mount().mnt / file).read_bytes() == CONTENT
    assert (small.mnt / folder / "inner" / "leaf").read_text() == "leaf"
    assert (small.mnt / "lost+found").stat().st_mode & 0o777 == 0o700


def test_a_loop_is_broken_and_a_file_called_lost_and_found_is_let_be(small):
    repair_tables(small, f"UPDATE dirent SET parent = {INNER} WHERE ino = {DIR};"
                         "UPDATE dirent SET name = CAST('lost+found' AS BLOB) WHERE parent = 1")
    assert (small.mount().mnt / "lost+found").read_bytes() == CONTENT[:2 * PAGE]
    assert (small.mnt / "lost+found.1" / f"#{small.inos['dir']}" / "file").read_bytes() == CONTENT


def test_lost_inodes_leave_their_contents(small):
    report = repair_tables(small, f"DELETE FROM inode WHERE ino IN (1, {FILE}, {DIR})")
    found = f"lost+found/#{small.inos['dir/file']}"
    assert any(path.endswith("/file") for path in changed(report))
    assert os.listdir(small.mount().mnt / "dir") == ["inner"]
    assert (small.mnt / found).read_bytes() == CONTENT


@pytest.mark.parametrize("sql", [
    f"DELETE FROM extent WHERE ino = {FILE} AND page = 0",
    f"DELETE FROM run WHERE id = (SELECT run FROM extent WHERE ino = {FILE} AND page = 0)",
    f"INSERT INTO extent SELECT ino, 1, 1, run, 5 FROM extent WHERE ino = {FILE} AND page = 0",
    "UPDATE run SET page_table = substr(page_table, 1, 20) WHERE shared",
], ids=["extent", "run", "overlap", "table"])
def test_lost_pages_never_become_zeros(small, sql):
    report = repair_tables(small, sql, status=4)
    assert "/dir/file" in changed(report)
    ((_, offset, length),) = [item for item in ranges(report) if item[0] == "/dir/file"]
    assert 0 < length <= 32 * PAGE
    assert bad_pages(small.mount().mnt / "dir" / "file", CONTENT) == list(
        range(offset // PAGE, (offset + length) // PAGE))
    assert ranges(small.verify(status=4)) == ranges(report)
    shutil.rmtree(report["kept"])
    check_empties(small)


def test_a_vast_sparse_file_that_lacks_extents_is_taken_out_of_its_place(small):
    report = repair_tables(small, f"UPDATE inode SET size = {1000 * GIB} WHERE ino = {FILE};"
                                  f"DELETE FROM extent WHERE ino = {FILE} AND page = 0")
    assert {"/dir/file", f"/lost+found/#{small.inos['dir/file']}"} <= changed(report)
    assert os.listdir(small.mount().mnt / "dir") == ["inner"]


def test_the_end_of_a_pack_is_marked_as_lost_and_the_accounts_add_up(store):
    (store.mount().mnt / "f").write_bytes(CONTENT[:20 * PAGE])
    store.unmount()
    os.truncate(store.packs()[0], 10 * PAGE + 1)
    report = store.verify("--repair", status=4)
    assert (ranges(report), changed(report)) == ([("/f", 10 * PAGE, 10 * PAGE)], {"/f"})
    assert store.stats()["stored_bytes"] == 10 * PAGE
    assert bad_pages(store.mount().mnt / "f", CONTENT[:20 * PAGE]) == list(range(10, 20))
    shutil.rmtree(report["kept"])
    check_sum(store)


@pytest.mark.sanitize
def test_the_copy_brings_back_every_file_and_the_old_database_is_kept(store):
    expected = snapshot(make_tree(store.mount().mnt))
    store.unmount()
    store.command("optimize", store.path)
    for number in 1, 2:
        destroy(store, "meta.db", "meta.db-wal", "superblock")
        assert not try_mount(store)
        report = store.verify("--repair", status=1)
        kept = store.path / f"damaged.{number}"
        assert (report["kept"], report["rolled_back"], report["changes"]) == (str(kept), False, [])
        assert (kept / "meta.db").read_bytes() == noise(5 * PAGE)
        assert json.loads((kept / "report.json").read_text())["problems"] == report["repaired"]
        assert not list(store.path.glob("repair*"))
    assert_same_tree(store.mount().mnt, expected)


def test_the_copy_grows_by_what_changed(store):
    store.mount()
    for number in range(300):
        os.symlink(noise(1500, number).hex(), store.mnt / str(number))
    store.unmount()
    before = (store.path / "meta.copy").read_bytes()
    (store.mount().mnt / "one more").touch()
    store.unmount()
    after = (store.path / "meta.copy").read_bytes()
    assert after.startswith(before) and 0 < len(after) - len(before) < len(before) / 20


def test_after_a_crash_it_goes_back_to_the_checkpoint_and_harms_no_pack(small):
    (small.mount().mnt / "later").write_bytes(noise(20 * MIB))
    last_ino = (small.mnt / "later").stat().st_ino
    sync(small.mnt)
    small.kill()
    packs = {pack.name: pack.read_bytes() for pack in small.packs()}
    destroy(small, "meta.db", "meta.db-wal")

    assert "earlier moment" in small.command("verify", "--repair", small.path, status=1).stdout
    assert_same_tree(small.mount().mnt, small.expected)
    (small.mnt / "new").touch()
    assert (small.mnt / "new").stat().st_ino > last_ino
    for name, content in packs.items():
        (path,) = small.path.glob(f"*/{name}")
        assert path.read_bytes() == content


def test_the_copy_never_points_at_a_pack_that_was_deleted(store):
    (store.mount().mnt / "f").write_bytes(noise(6 * MIB))
    (pack,) = store.remount().packs()
    (store.mnt / "new").write_bytes(CONTENT)
    (store.mnt / "new").rename(store.mnt / "f")
    sync(store.mnt)
    wait_for(lambda: not pack.exists(), "the old pack to go")
    store.kill()
    destroy(store, "meta.db", "meta.db-wal")
    store.verify("--repair", status=1)
    assert (store.mount().mnt / "f").read_bytes() == CONTENT


def test_a_mount_after_a_crash_does_not_build_on_the_old_wal(small):
    (small.mount().mnt / "later").write_text("later")
    sync(small.mnt)
    small.kill()
    small.mount().kill()
    destroy(small, "meta.db", "meta.db-wal")
    small.verify("--repair", status=1)
    assert (small.mount().mnt / "later").read_text() == "later"


def test_an_old_database_is_refused_and_brought_up_to_date(small, work):
    shutil.copy(small.path / "meta.db", work / "old")
    (small.mount().mnt / "later").write_text("later")
    small.unmount()
    shutil.copy(work / "old", small.path / "meta.db")
    assert not try_mount(small)
    assert not small.verify("--repair", status=1)["rolled_back"]
    assert (small.mount().mnt / "later").read_text() == "later"


def test_with_no_copy_the_readable_rows_are_saved(store):
    store.mount()
    names = [f"{number:0100}" for number in range(400)]
    for name in names:
        (store.mnt / name).write_text(name)
    store.unmount()
    (store.path / "meta.copy").unlink()
    for name in names[100], names[300]:
        # In the table a name follows its entry's type; in the index, its parent.
        flip(store.path / "meta.db", page_holding(store, b"\x08" + name.encode()) + 100)

    report = store.verify("--repair", status=1)
    named = [path for path in store.mount().mnt.iterdir() if path.is_file()]
    found = list((store.mnt / "lost+found").iterdir())
    assert all(path.read_text() == path.name for path in named)
    assert sorted(path.read_text() for path in named + found) == names
    assert 2 <= len(found) <= 80
    assert {f"/lost+found/{path.name}" for path in found} <= changed(report)


def test_with_nothing_to_build_from_nothing_is_changed(small):
    destroy(small, "meta.db", "meta.copy")
    before = snapshot(small.path, times=False)
    assert "backup" in small.verify("--repair", status=4)["problems"][-1]["message"]
    after = snapshot(small.path, times=False)
    assert after == before | {name: after[name] for name in ("lock", "health")}


def test_a_store_with_only_its_packs_left_is_pointed_to_a_backup(small):
    for name in "superblock", "meta.db", "meta.copy":
        (small.path / name).unlink()
    assert "a restored backup" in refusal("verify", "--repair", small.path, status=8)


def test_a_stray_pack_is_set_aside(small):
    (small.path / "packs" / ("0" * 16)).write_text("stray")
    (small.path / "packs" / "notes.txt").write_text("no pack")
    assert parts(small.verify("--repair", status=1)["repaired"]) == {"packs"}
    assert os.listdir(small.path / "damaged.1") == ["0" * 16]


@pytest.mark.parametrize("error", [0, errno.EIO], ids=["killed", "failed"])
def test_repair_may_stop_part_way(faulty_store, faults, error):
    store = faulty_store
    expected = snapshot(make_tree(store.mount().mnt, files=4))
    store.unmount()
    os.truncate(store.path / "reserve", 0)
    flip(store.path / "meta.db", page_holding(store, b"sparse"))
    for calls in range(bool(error), 1000, 2):
        with restored_afterwards(store):
            # Most writes are pages of a scratch file, and one is like another.
            faults.fail([kind for kind in CHANGES if kind != "write"], calls, error)
            done = store.command("verify", "--repair", store.path, status=None)
            status = done.returncode
            faults.stop()
            # Last of all comes the health record, without which the repair is still done.
            if not faults.fired or "cannot record" in done.stderr:
                break
            assert status == (8 if error else -signal.SIGKILL)
            if calls % 3 == 0 and try_mount(store):
                unreadable(store.mnt, expected)
                store.command("unmount", store.mnt, status=None)
            assert store.command("verify", "--repair", store.path, status=None).returncode in (0, 1)
            assert_same_tree(store.mount("ro").mnt, expected)
    assert status == 1 and calls > 20


@pytest.mark.root
@pytest.mark.parametrize("name", ["meta.db", "meta.copy"])
def test_repair_on_a_full_disk_borrows_the_reserve(work, mount_other, new_store, name):
    (work / "disk").mkdir()
    disk = mount_other("-t", "tmpfs", "-o", "size=40m", "tmpfs", work / "disk")
    store = new_store(path=disk / "store").init()
    expected = snapshot(make_tree(store.mount().mnt, files=6))
    store.unmount()
    flip(store.path / name, 0)
    damaged = (store.path / name).read_bytes()
    run("dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k", status=1)
    store.verify("--repair", status=1)
    run("dd", "if=/dev/zero", f"of={disk}/more", "bs=4k", status=1)
    assert [kept.read_bytes() for kept in store.path.glob(f"damaged.*/{name}")] == [damaged]
    assert_same_tree(store.mount().mnt, expected)
    remove_all(store.mnt)
    store.unmount()


@pytest.mark.root
def test_what_root_repairs_stays_the_owners(small):
    run("chown", "-R", f"{OWNER['user']}:{OWNER['group']}", small.path)
    for name in "meta.db", "superblock", "lock":
        (small.path / name).unlink()
    small.verify("--repair", status=1)
    assert {path.stat().st_uid for path in small.path.rglob("*")} == {OWNER["user"]}


@pytest.mark.root
def test_a_pack_that_root_put_back_is_not_called_damaged(small):
    run("chown", "-R", f"{OWNER['user']}:{OWNER['group']}", small.path)
    os.chown(small.packs()[0], 0, 0)
    assert "must belong to" in refusal("verify", small.path, status=8, **OWNER)


@pytest.mark.root
def test_repair_on_read_only_media_says_to_repair_a_copy(small, work, mount_other):
    destroy(small, "meta.db")
    (work / "media").mkdir()
    media = mount_other("--bind", "-o", "ro", small.path, work / "media")
    assert "repair a copy" in refusal("verify", "--repair", media, status=8)
    run("cp", "-a", media, work / "again")
    run(BINARY, "verify", "--repair", work / "again", status=1)


def test_fsck_at_boot_repairs_only_what_costs_nothing(small, work):
    def fsck(*flags, status):
        return run(work / "fsck.pleatfs", *flags, small.path, status=status).stdout

    (work / "fsck.pleatfs").symlink_to(BINARY)
    destroy(small, "meta.db")
    fsck("-n", status=4)
    fsck("-p", status=1)
    small.flip(CONTENT[:PAGE])
    assert "not checked" in fsck("-a", status=0)
    assert "/clone" in fsck("-a", "-f", status=4)

    small.packs()[0].rename(work / "pack")
    database = (small.path / "meta.db").read_bytes()
    assert "give up data" in fsck("-a", status=4)
    assert (small.path / "meta.db").read_bytes() == database
    assert "marked as lost" in fsck("-y", status=4)
    fsck("-n", "-y", status=16)
