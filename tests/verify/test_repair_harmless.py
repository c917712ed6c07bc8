"""Repair never makes things worse: it uses every source, keeps them, and says what it loses."""
import contextlib
import errno
import json
import os
import resource
import shutil
import signal
import sqlite3

import pytest

from crash.damage import flip, page_holding, parts, restored_afterwards, sync
from crash.faults import FOR_EVER
from harness.commands import PAGE, refusal, run
from harness.trees import assert_same_tree, noise, snapshot

METADATA = ["superblock", "meta.db", "meta.db-wal", "meta.copy"]


def write(store, prefix, count, version=0):
    files = {f"{prefix}{number}": noise(100 + version, f"{prefix} {number} {version}")
             for number in range(count)}
    for name, content in files.items():
        (store.mnt / name).write_bytes(content)
    return files


def files_of(store):
    files = {path.name: path.read_bytes() for path in store.mount("ro").mnt.iterdir()
             if path.is_file()}
    store.unmount()
    return files


def flip_roots(store, work, *trees):
    shutil.copy(store.path / "meta.db", work / "peek")
    with contextlib.closing(sqlite3.connect(work / "peek")) as db:
        roots = dict(db.execute("SELECT name, rootpage FROM sqlite_schema"), sqlite_schema=1)
    for tree in trees:
        flip(store.path / "meta.db", (roots[tree] - 1) * PAGE + 200)


def metadata(folder):
    return {name: (folder / name).read_bytes() for name in METADATA if (folder / name).exists()}


@pytest.fixture
def behind(store):
    """Its copy has the `old` files, and lacks one rewritten, one deleted and ten new."""
    store.old = write(store.mount(), "old", 1000)
    store.unmount()
    copy = (store.path / "meta.copy").read_bytes()
    store.new = store.old | write(store.mount(), "old", 1, version=1) | write(store, "new", 10)
    (store.mnt / "old500").unlink()
    del store.new["old500"]
    store.unmount()
    (store.path / "meta.copy").write_bytes(copy)
    os.truncate(store.path / "reserve", 0)
    return store


@pytest.mark.sanitize
def test_a_bad_root_with_the_copy_behind_costs_no_file_of_the_copy(behind, work):
    for tree in "extent", "sqlite_schema", "counter":
        with restored_afterwards(behind):
            flip_roots(behind, work, tree)
            behind.verify("--repair", status=1)
            assert files_of(behind) == behind.new
    for trees in ["extent", "extent_run"], ["inode"], ["dirent"], ["inode", "dirent", "run"]:
        with restored_afterwards(behind):
            flip_roots(behind, work, *trees)
            behind.command("verify", "--repair", behind.path, status=None)
            assert behind.verify(status=None)["problems"] == []
            behind.mount("ro")
            for name in behind.old.keys() - {"old500"}:
                assert (behind.mnt / name).read_bytes() in (behind.old[name], behind.new[name])
            assert (behind.mnt / "old500").exists() == ({"inode", "dirent"} <= set(trees))


def test_a_file_that_goes_back_leaves_its_later_pages_in_lost_and_found(behind, work):
    flip_roots(behind, work, "inode")
    report = behind.verify("--repair", status=1)
    assert report["rolled_back"] and any(
        change["path"] == "/old0" and "earlier version" in change["action"]
        for change in report["changes"])
    assert (behind.mount().mnt / "old0").read_bytes() == behind.old["old0"]
    assert behind.new["old0"].ljust(PAGE, b"\0") in [
        path.read_bytes() for path in (behind.mnt / "lost+found").iterdir()]


def test_the_database_and_its_copy_mend_each_other(store):
    files = write(store.mount(), "file", 1000)
    store.unmount()
    for page in range(32, (store.path / "meta.db").stat().st_size // PAGE):
        flip(store.path / "meta.db", page * PAGE)
    flip(store.path / "meta.copy", 100)  # its first 32 pages
    report = store.verify("--repair", status=1)
    assert (report["changes"], report["rolled_back"]) == ([], False)
    assert files_of(store) == files


def test_sound_pages_between_bad_ones_are_saved(store):
    store.mount()
    for number in range(60):
        os.symlink(f"<{number:x<3000}", store.mnt / str(number))  # one to a page
    store.unmount()
    (store.path / "meta.copy").unlink()
    lost = {number for number in range(60) if number % 7}
    for number in lost:
        flip(store.path / "meta.db", page_holding(store, f"<{number:x<3000}".encode()))
    store.verify("--repair", status=1)
    assert {int(name) for name in os.listdir(store.mount().mnt)} == set(range(60)) - lost


def test_a_write_that_the_disk_dropped_is_made_good_from_the_copy(store):
    write(store.mount(), "old", 3)
    store.unmount()
    before = (store.path / "meta.db").read_bytes()
    write(store.mount(), "new", 3)
    expected = snapshot(store.mnt)
    store.unmount()
    with open(store.path / "meta.db", "r+b") as database:
        os.pwrite(database.fileno(), before[3 * PAGE:4 * PAGE], 3 * PAGE)  # the inodes
    store.verify("--repair", status=1)
    assert_same_tree(store.mount().mnt, expected)


def test_what_is_kept_is_the_store_as_it_was_and_can_be_repaired_again(behind, work, new_store):
    database = (behind.path / "meta.db").read_bytes()
    (behind.path / "meta.db").write_bytes(noise(len(database)))
    flip(behind.path / "superblock", 20)
    before = metadata(behind.path)
    done = behind.command("verify", "--repair", behind.path, status=1)
    assert "about to go back" in done.stderr and files_of(behind) == behind.old
    for path in behind.mount("rw").mnt.iterdir():
        path.unlink()
    behind.unmount()
    assert behind.packs() == [] and metadata(behind.path / "damaged.1") == before

    again = new_store("again")
    run("cp", "-a", behind.path / "damaged.1", again.path)
    (again.path / "meta.db").write_bytes(database)
    again.verify("--repair", status=1)
    assert files_of(again) == behind.new


@pytest.mark.parametrize("is_mounted", [False, True])
def test_a_damaged_copy_is_kept_when_it_is_written_anew(store, is_mounted):
    if is_mounted:
        store.mount()
    flip(store.path / "meta.copy", 100)
    before = (store.path / "meta.copy").read_bytes()
    assert store.verify("--repair", status=1)["kept"] == str(store.path / "damaged.1")
    assert (store.path / "damaged.1" / "meta.copy").read_bytes().startswith(before)


def test_the_loss_is_told_before_anything_is_replaced(faulty_store, faults):
    store = faulty_store
    write(store.mount(), "file", 1)
    store.unmount()
    store.packs()[0].unlink()
    os.truncate(store.path / "reserve", 0)
    before, outcomes = (store.path / "meta.copy").read_bytes(), set()
    for calls in range(100):
        with restored_afterwards(store):
            faults.die(["remove"], calls)
            done = store.command("verify", "--repair", store.path, status=None)
            faults.stop()
            if done.returncode != -signal.SIGKILL:
                break
            outcomes.add(("/file0" in done.stderr,
                          (store.path / "meta.copy").read_bytes() != before))
    assert outcomes == {(False, False), (True, False), (True, True)}


@pytest.mark.long
def test_a_repair_that_gives_something_up_may_be_killed_and_run_again(faulty_store, faults, work):
    store = faulty_store
    write(store.mount(), "old", 3)
    store.unmount()
    copy = (store.path / "meta.copy").read_bytes()
    write(store.mount(), "old", 1, version=1)
    store.unmount()
    (store.path / "meta.copy").write_bytes(copy)
    (store.path / "superblock").unlink()
    os.truncate(store.path / "reserve", 0)
    flip_roots(store, work, "inode")
    before = metadata(store.path)
    with restored_afterwards(store):
        assert store.verify("--repair", status=1)["gives_up"]
        expected = snapshot(store.mount("ro").mnt, times=False)
    for calls in range(1000):
        with restored_afterwards(store):
            faults.die(["sync", "remove"], calls)
            store.command("verify", "--repair", store.path, status=None)
            faults.stop()
            if not faults.fired:
                break
            assert store.command("verify", "--repair", store.path, status=None).returncode in (0, 1)
            assert before in [metadata(kept) for kept in store.path.glob("damaged.*")]
            assert snapshot(store.mount("ro").mnt, times=False) == expected
    assert calls > 20


def test_a_dry_run_changes_nothing_and_foretells_the_repair(behind, work, monkeypatch):
    (work / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(work / "scratch"))
    flip_roots(behind, work, "extent", "extent_run")
    before = behind.contents()
    foretold = behind.verify("--repair", "--dry-run", status=4)
    assert "would change: /new0" in behind.command("verify", "--dry-run", behind.path,
                                                   status=4).stdout
    assert behind.contents() == before and os.listdir(work / "scratch") == []
    assert foretold["dry_run"] and foretold["gives_up"] and len(foretold["damaged"]) == 10
    report = behind.verify("--repair", status=4)
    for key in "changes", "damaged", "rolled_back", "files":
        assert foretold[key] == report[key]
    assert foretold["problems"] == report["repaired"]

    flip(behind.mount().path / "meta.copy", 100)
    assert behind.verify("--dry-run", status=4)["repaired"] == []
    assert not (behind.path / "damaged.2").exists()


def crash_with_thirty_commits(store):
    files = {}
    store.mount()
    for number in range(30):
        files |= write(store, f"file{number}-", 1)
        sync(store.mnt)
    store.kill()
    os.truncate(store.path / "reserve", 0)
    return files


@pytest.mark.parametrize("error", [errno.EIO, pytest.param(errno.ENOMEM, marks=pytest.mark.long)],
                         ids=errno.errorcode.get)
def test_a_read_that_fails_once_costs_nothing(faulty_store, faults, error):
    store, files = faulty_store, crash_with_thirty_commits(faulty_store)
    (store.path / "meta.db").unlink()
    with restored_afterwards(store):
        before = faults.count("read")
        store.verify("--repair", status=1)
        reads = faults.count("read") - before
    for only, points in (b"store/meta.db-wal", range(3)), (b"", range(0, reads, reads // 12)):
        for calls in points:
            with restored_afterwards(store):
                faults.only = only
                faults.fail(["read"], calls, error)
                status = store.command("verify", "--repair", store.path, status=None).returncode
                faults.stop()
                assert faults.fired and status in (1, 8)
                assert store.command("verify", "--repair", store.path,
                                     status=None).returncode in (0, 1)
                assert files_of(store) == files


def test_a_read_that_fails_once_is_not_damage(faulty_store, faults):
    store = faulty_store
    write(store.mount(), "file", 3)
    store.unmount()
    for calls in range(1000):
        faults.fail(["open", "read"], calls, errno.EIO)
        done = store.command("verify", store.path, status=None)
        if not faults.fired:
            break
        assert done.returncode in (0, 8), (calls, done.stdout)
    assert calls > 20


def test_what_cannot_be_read_is_never_given_up(faulty_store, faults):
    store, files = faulty_store, crash_with_thirty_commits(faulty_store)
    flip(store.path / "meta.db", 0)
    before = metadata(store.path)
    faults.only = b"store/meta.db-wal"
    faults.fail(["read"], 2, errno.EIO, FOR_EVER)
    assert "meta.db-wal" in refusal("verify", "--repair", store.path, status=8,
                                    binary=store.binary)
    faults.stop()
    assert metadata(store.path) == before
    store.verify("--repair", status=1)
    assert files_of(store) == files


def test_a_bad_sector_is_repaired_from_what_else_holds_it(faulty_store, faults):
    store = faulty_store
    files = write(store.mount(), "file", 3)
    store.unmount()
    faults.only = b"store/meta.db"
    faults.fail(["read"], 0, errno.EIO, FOR_EVER)
    assert parts(store.verify(status=4)["problems"]) == {"database"}
    report = store.verify("--dry-run", status=4)
    assert (report["files"], report["gives_up"]) == (3, False)
    store.command("verify", "--repair", store.path, status=None)
    faults.stop()
    assert (store.path / "damaged.1" / "meta.db").exists()
    assert store.command("verify", "--repair", store.path, status=None).returncode in (0, 1)
    assert files_of(store) == files


def test_commits_behind_a_bad_frame_are_said_to_be_lost(store):
    files = crash_with_thirty_commits(store)
    wal = store.path / "meta.db-wal"
    flip(wal, 32 + 6 * (24 + PAGE) + 500)
    before = wal.read_bytes()
    assert "database" in parts(store.verify(status=4)["problems"])
    report = store.verify("--repair", status=1)
    assert report["rolled_back"] and report["gives_up"]
    assert (store.path / "damaged.1" / "meta.db-wal").read_bytes() == before
    assert files_of(store).items() < files.items()


def limit(kind, value):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (value, value))}


def test_a_lack_of_descriptors_or_memory_is_no_damage_and_costs_nothing(store):
    files = crash_with_thirty_commits(store)
    limits = [*((resource.RLIMIT_NOFILE, count) for count in range(4, 24)),
              *((resource.RLIMIT_DATA, size << 19) for size in (1, 2, 3, 4, 6, 12, 24, 256))]
    statuses = set()
    for kind, value in limits:
        done = store.command("verify", "--accel=cpu", store.path, status=None, **limit(kind, value))
        assert done.returncode not in (1, 4) and "is not a" not in done.stderr, (kind, value, done)
        statuses.add(done.returncode)
        with restored_afterwards(store):
            (store.path / "meta.db").unlink()
            done = store.command("verify", "--repair", "--accel=cpu", store.path, status=None,
                                 **limit(kind, value))
            assert done.returncode not in (0, 4), (kind, value, done)
            if (store.path / "damaged.1").exists():
                store.command("verify", "--repair", store.path, status=None)
                assert files_of(store) == files
    assert statuses >= {0, 8}


@pytest.mark.long
def test_more_packs_than_descriptors_are_verified_and_repaired(store, work):
    files, few = {}, limit(resource.RLIMIT_NOFILE, 256)
    store.mount()
    for number in range(270):
        files |= write(store, f"file{number}-", 1)
        store.command("snapshot", store.mnt, work / "seals the pack")
        shutil.rmtree(work / "seals the pack")
    store.unmount()
    assert len(store.packs()) >= 270
    store.command("verify", store.path, **few)
    (store.path / "meta.db").unlink()
    store.command("verify", "--repair", store.path, status=1, **few)
    assert files_of(store) == files


@pytest.fixture
def with_snapshot(store, new_store):
    """Since its `.snapshot` was taken, it has lost its first pack and doubled its files."""
    store.snapshot = new_store("snapshot")
    store.old = write(store.mount(), "old", 20)
    store.command("snapshot", store.mnt, store.snapshot.path)
    store.new = write(store, "old", 20, version=1) | write(store, "new", 20)
    store.unmount()
    os.truncate(store.path / "reserve", 0)
    return store


def test_the_copy_and_the_packs_of_a_snapshot_bring_its_files_back(with_snapshot):
    store = with_snapshot
    for restored in "meta.copy", "meta.db":
        with restored_afterwards(store):
            for name in "meta.db", "meta.copy":
                (store.path / name).write_bytes(noise(5 * PAGE))
            assert "meta.copy" in store.verify("--repair", status=4)["problems"][-1]["message"]
            shutil.copy(store.snapshot.path / restored, store.path)
            for pack in store.snapshot.packs():
                if not (store.path / "packs" / pack.name).exists():
                    shutil.copy(pack, store.path / "packs")
            assert store.verify("--repair", status=1)["rolled_back"]
            assert files_of(store) == store.old


@pytest.mark.parametrize("restored", [[], ["meta.copy"], ["superblock"],
                                      ["superblock", "meta.copy"]], ids="+".join)
@pytest.mark.parametrize("lost", [["superblock"], ["superblock", "meta.copy"]], ids="+".join)
def test_a_sound_database_outlives_its_superblock(with_snapshot, lost, restored):
    store = with_snapshot
    for name in lost:
        (store.path / name).unlink()
    for name in restored:
        shutil.copy(store.snapshot.path / name, store.path)
    assert not store.verify("--repair", status=1)["rolled_back"]
    assert files_of(store) == store.new


def test_a_copy_with_a_bad_label_is_enough(with_snapshot):
    store = with_snapshot
    for name in "superblock", "meta.db":
        (store.path / name).unlink()
    flip(store.path / "meta.copy", 10)
    store.verify("--repair", status=1)
    assert files_of(store) == store.new


def test_a_copy_that_was_discarded_is_said_and_is_no_damage(store):
    os.truncate(store.path / "meta.copy", 56)
    report = json.loads(store.command("verify", "--json", store.path).stdout)
    assert report["copy_discarded"] and report["problems"] == []
    assert "no second copy" in store.command("verify", store.path).stdout
