"""A mount optimizes what has come to rest, and leaves the rest alone."""
import os
import random
import shutil
import sqlite3
import time
from pathlib import Path

import pytest

from harness.calls import opened
from harness.commands import KIB, MIB, PAGE, run, wait_for
from harness.trees import assert_same_tree, long_prose, make_tree, noise, prose, snapshot, stored


def optimizer(store):
    return store.stats()["optimizer"]


def solid_pages(store, name):
    return store.stats(store.mnt / name)["pages"]["zstd"]


def await_slowly(condition, what):
    """The optimizer gives way to every request, those of `stats` too."""
    wait_for(lambda: time.sleep(0.3) or condition(), what, seconds=60)


def await_rest(store):
    await_slowly(lambda: not optimizer(store)["waiting_bytes"], "the backlog to go")


def threads(store, name):
    found = []
    for task in Path(f"/proc/{store.daemon.pid}/task").iterdir():
        try:
            if (task / "comm").read_text().strip() == name:
                found.append(task)
        except OSError:
            pass
    return found


def optimizer_thread(store):
    """It starts after the mount has begun to answer."""
    (task,) = wait_for(lambda: threads(store, "optimize"), "the optimizer")
    return task


def wakeups(store):
    return int((optimizer_thread(store) / "schedstat").read_text().split()[2])


def with_backlog(store, size):
    (store.mount("optimize=off").mnt / "backlog").write_bytes(long_prose(size))
    store.unmount()
    return store


def rows(store, work, query):
    """From a copy of the database of a store that is not mounted."""
    database = sqlite3.connect(shutil.copy(store.path / "meta.db", work / "copy.db"))
    try:
        return database.execute(query).fetchall()
    finally:
        database.close()


@pytest.mark.sanitize
def test_it_shares_and_compresses_and_then_sleeps(store):
    top = store.mount("optimize=1s").mnt
    make_tree(top)
    for name in "one", "two":
        (top / name).write_bytes(noise(MIB, 7))
    (top / "text").write_bytes(long_prose(4 * MIB))
    expected, ctime, before = snapshot(top), (top / "text").stat().st_ctime_ns, store.stats()
    await_rest(store)
    await_slowly(lambda: store.stats()["dead_bytes"] < MIB, "the old pages' space to return")

    after = store.stats()
    assert after["shared_bytes"] >= MIB
    assert solid_pages(store, "text") == 4 * MIB // PAGE
    assert (after["stored_bytes"] + after["optimizer"]["saved_bytes"]
            == before["stored_bytes"] + before["optimizer"]["saved_bytes"])
    assert "by optimizing in the background" in store.command("stats", top).stdout

    # Longer than any delay that it could have set itself by now.
    def slept_through():
        count = wakeups(store)
        time.sleep(2.5)
        return wakeups(store) == count

    wait_for(slept_through, "the optimizer to stay asleep")
    task = optimizer_thread(store)
    futex_timeout = (task / "syscall").read_text().split()[4]
    assert futex_timeout == "0x0"
    assert not threads(store, "optimize-idle")
    assert_same_tree(store.remount().mnt, expected)
    assert (top / "text").stat().st_ctime_ns == ctime
    assert store.verify()["damaged"] == []


def test_a_new_store_waits_ten_minutes_by_ctime(store):
    path = store.mount().mnt / "old"
    path.write_bytes(prose(MIB))
    os.utime(path, (0, 0))
    stats = store.stats()
    assert stats["optimizer"] == {"age_seconds": 600, "waiting_bytes": stats["stored_bytes"],
                                  "saved_bytes": 0}

    # The file with an age of its own shows that the optimizer has looked at both.
    (store.mnt / "quick").write_bytes(prose(MIB, 1))
    store.command("policy", "--age", "1s", store.mnt / "quick")
    await_slowly(lambda: solid_pages(store, "quick") == MIB // PAGE, "the file with a short age")
    assert solid_pages(store, "old") == 0
    store.unmount()
    assert optimizer(store)["waiting_bytes"] == stats["stored_bytes"]


@pytest.mark.long
def test_off_stops_it_and_a_remount_carries_on(store):
    with_backlog(store, MIB).mount("optimize=off")
    store.command("policy", "--age", "1s", store.mnt / "backlog")
    assert not threads(store, "optimize")
    assert optimizer(store) == {"age_seconds": None, "waiting_bytes": 0, "saved_bytes": 0}
    assert not threads(store.remount("ro"), "optimize")
    await_rest(store.remount("rw"))
    assert solid_pages(store, "backlog") == MIB // PAGE
    store.unmount()
    assert optimizer(store)["saved_bytes"] > 0


def test_a_store_of_an_earlier_release_is_left_as_it_is(new_store):
    store = new_store()
    shutil.copytree(Path(__file__).parents[1] / "golden" / "format1" / "store", store.path)
    # With the usual seed, it would share pages with the store's own files.
    (store.mount().mnt / "new").write_bytes(prose(MIB, 4711))
    assert optimizer(store) == {"age_seconds": None, "waiting_bytes": 0, "saved_bytes": 0}
    task = optimizer_thread(store)
    wait_for(lambda: (task / "syscall").read_text().split()[4:5] == ["0x0"], "it to set no timer")
    await_rest(store.remount("optimize=1s"))
    assert solid_pages(store, "new") == MIB // PAGE


def test_what_it_leaves_alone(store):
    top, rng = store.mount("optimize=off").mnt, random.Random(1)
    names = ["database", "emptied", "header", "log", "sized first", "never", "off", "level"]
    for seed, name in enumerate(names):
        if name not in ("log", "sized first"):
            (top / name).write_bytes(prose(MIB, seed))
    for name in "database", "emptied":
        with opened(top / name) as file:
            for _ in range(20):
                os.pwrite(file, prose(512), rng.randrange(2048) * 512)
    (top / "emptied").write_bytes(prose(MIB, 20))
    with opened(top / "header") as file:
        os.pwrite(file, b"size", 0)
    for seed, name in enumerate(["log", "sized first"], 30):
        with opened(top / name) as file:
            os.ftruncate(file, MIB if name == "sized first" else 0)
            text = prose(MIB, seed)
            for at in range(0, MIB, 10_000):
                os.pwrite(file, text[at:at + 10_000], at)
    run("cp", top / "database", top / "copy of it")
    store.command("policy", "--solid", "never", top / "never")
    store.command("policy", "--age", "off", top / "off")
    store.command("policy", "--level", "2", top / "level")
    expected = snapshot(top)

    await_rest(store.remount("optimize=1s"))
    assert {path.name: solid_pages(store, path.name) for path in top.iterdir()} == {
        "database": 0, "copy of it": 0, "never": 0, "off": 0,
        **dict.fromkeys(["emptied", "header", "log", "sized first", "level"], MIB // PAGE)}
    store.command("policy", "--age", "default", top / "off")
    await_slowly(lambda: solid_pages(store, "off"), "a change of policy to be noticed")
    expected["off"]["xattrs"] = {}
    assert_same_tree(store.remount().mnt, expected)


def test_a_file_that_is_patched_only_while_it_is_made_is_optimized(store):
    top = store.mount("optimize=off").mnt
    for seed, name in enumerate(["archive", "records"]):
        text = prose(MIB, seed)
        with opened(top / name) as file:
            for at in range(0, MIB, 20_000):
                os.pwrite(file, text[at:at + 20_000], at)
                if name == "archive":
                    os.pwrite(file, b"size", at)
    with opened(top / "records") as file:
        os.fsync(file)
        for at in range(0, MIB, 20_000):
            os.pwrite(file, b"record", at)
    text = prose(MIB, 2)
    with opened(top / "download") as file:
        for first in 0, 20_000:
            for at in range(first, MIB, 40_000):
                os.pwrite(file, text[at:at + 20_000], at)
            os.fsync(file)

    await_rest(store.remount("optimize=1s"))
    assert {path.name: solid_pages(store, path.name) for path in top.iterdir()} == {
        "archive": MIB // PAGE, "download": MIB // PAGE, "records": 0}


def test_both_optimizers_take_the_level_of_each_file(store, work):
    top = store.mount("optimize=off").mnt
    for seed, name in enumerate(["2", "9", "never"]):
        (top / name).write_bytes(prose(256 * KIB, seed))
    run("cp", top / "never", top / "shares with never")
    store.command("policy", "--level", "2", top / "2")
    store.command("policy", "--solid", "never", top / "never")
    store.optimize(target=top / "shares with never")
    assert store.optimize()["skipped_files"] == 1

    (top / "5").write_bytes(prose(256 * KIB, 5))
    store.command("policy", "--level", "5", top / "5")
    await_rest(store.remount("optimize=1s"))
    store.unmount()
    query = "SELECT DISTINCT name, effort FROM dirent JOIN extent USING (ino) JOIN run ON id = run"
    assert sorted(rows(store, work, query)) == [
        (b"2", 2), (b"5", 5), (b"9", 9), (b"never", 0), (b"shares with never", 0)]


@pytest.mark.long
def test_a_file_that_never_rests_holds_up_no_other(store):
    top = store.mount("optimize=2s").mnt
    with (top / "log").open("ab", buffering=0) as log:
        log.write(prose(MIB))
        (top / "done").write_bytes(prose(MIB, 1))
        await_slowly(lambda: log.write(b"more\n") and solid_pages(store, "done") == MIB // PAGE,
                     "the file at rest")
        assert solid_pages(store, "log") == 0
    await_rest(store.remount("optimize=1s"))
    assert solid_pages(store, "log") >= MIB // PAGE


@pytest.mark.parametrize("how", [pytest.param("snapshot", marks=pytest.mark.long), "cp -al"])
def test_linked_packs_wait_until_the_link_goes(store, work, how):
    with_backlog(store, MIB)
    if how == "snapshot":
        store.command("snapshot", store.path, work / "copy")
    else:
        run("cp", "-al", store.path / "packs", work / "copy")
    (store.mount("optimize=1s").mnt / "later").write_bytes(prose(MIB, 1))
    await_rest(store)
    assert (solid_pages(store, "backlog"), solid_pages(store, "later")) == (0, MIB // PAGE)
    if how == "snapshot":
        shutil.rmtree(work / "copy")
        await_slowly(lambda: solid_pages(store, "backlog"), "the snapshot's end to be noticed")


@pytest.mark.long
def test_its_runs_have_packs_of_their_own(store, work):
    top = with_backlog(store, 8 * MIB).mount("optimize=1s").mnt
    store.command("policy", "--solid", "never", top)
    store.command("policy", "--solid", "allow", top / "backlog")
    with (top / "fresh").open("wb", buffering=0) as fresh:
        def write_and_look():
            fresh.write(noise(PAGE, fresh.tell()))
            return solid_pages(store, "backlog") == 8 * MIB // PAGE

        await_slowly(write_and_look, "the backlog")
    store.unmount()
    mixed = "SELECT pack FROM run GROUP BY pack HAVING min(kind) = 0 AND max(kind) > 0"
    assert rows(store, work, mixed) == []


@pytest.mark.long
def test_it_reads_only_what_is_new(faulty_store, faults):
    store = with_backlog(faulty_store, 4 * MIB).mount("optimize=1s")
    (store.mnt / "noise").write_bytes(noise(4 * MIB))
    await_rest(store)
    store.unmount()
    faults.only = b"/packs/"
    before = faults.count("read")
    (store.mount("optimize=1s").mnt / "new").write_bytes(prose(PAGE * 32, 3))
    await_rest(store)
    assert solid_pages(store, "new") == 32
    assert faults.count("read") - before <= 4


def test_only_a_new_policy_for_stored_pages_sends_it_back_to_the_start(store, work):
    def restarts():
        store.unmount()
        ((count,),) = rows(store, work, "SELECT value FROM counter WHERE name = 'policy_changes'")
        store.mount()
        return count

    top = store.mount().mnt / "top"
    top.mkdir()
    store.command("policy", "--level", "5", top)
    (top / "file").write_bytes(prose(PAGE))
    assert restarts() == 1

    run("cp", "-a", top / "file", top / "copy")
    store.command("policy", "--level", "6", top)
    store.command("export", top, work / "tree")
    store.command("import", work / "tree", store.mnt / "imported")
    assert restarts() == 1

    os.setxattr(top / "file", "user.pleatfs.policy", b"level=7")
    assert restarts() == 2
    store.command("policy", "--reset", top / "file")
    assert restarts() == 3


def test_damage_costs_only_its_own_page(store):
    marker = noise(PAGE)
    (store.mount("optimize=off").mnt / "f").write_bytes(prose(64 * PAGE) + marker)
    store.unmount()
    store.flip(marker)
    store.mount("optimize=1s")
    await_slowly(lambda: solid_pages(store, "f") == 64, "the sound pages")
    assert store.stats()["errors"] > 0
    assert [entry["offset"] for entry in store.verify(status=4)["damaged"]] == [64 * PAGE]


def test_it_works_at_idle_priority_and_an_unmount_does_not_wait(store):
    store.command("policy", "--level", "19", with_backlog(store, 64 * MIB).path)
    store.mount("optimize=1s")

    def idle_task():
        return next((task for task in threads(store, "optimize-idle")
                     if os.sched_getscheduler(int(task.name)) == os.SCHED_IDLE), None)

    task = wait_for(idle_task, "the worker")
    wait_for(lambda: run("ionice", "-p", task.name).stdout.strip() == "idle",
             "idle priority for its reads")
    task = optimizer_thread(store)
    assert os.sched_getscheduler(int(task.name)) == os.sched_getscheduler(0)
    store.unmount()
    assert optimizer(store)["waiting_bytes"] > store.stats()["stored_bytes"] / 2
    assert stored(store.mount("ro").mnt / "backlog") == long_prose(64 * MIB)


@pytest.mark.long
def test_it_gives_way_to_requests(store):
    """This counts the optimizer's processor time, which other load on the machine cannot raise."""
    top = with_backlog(store, 128 * MIB).mount("optimize=1s").mnt
    (task,) = wait_for(lambda: threads(store, "optimize-idle"), "the worker")

    def busy_ns():
        return int((task / "schedstat").read_text().split()[0])

    before, began = busy_ns(), time.monotonic()
    while time.monotonic() < began + 2:
        os.statvfs(top)
    assert busy_ns() - before < 0.1 * 2e9


@pytest.mark.root
@pytest.mark.long
def test_it_waits_on_a_full_disk_and_then_needs_little_room(store_on_disk):
    store = with_backlog(store_on_disk(96 * MIB), 64 * MIB)
    filler, before = store.disk.fill(), store.stats()
    store.mount("optimize=1s")
    wait_for(lambda: wakeups(store) > 2, "the optimizer to try")
    time.sleep(1)
    stats = store.stats()
    assert stats["optimizer"]["waiting_bytes"] == before["stored_bytes"]
    assert (stats["state"], stats["errors"], stats["metadata_copy"]) == ("read-write", 0, "current")

    # That is much less than the new runs take, so the old ones must make room for them.
    os.truncate(filler, filler.stat().st_size - 14 * MIB)
    await_rest(store)
    assert solid_pages(store, "backlog") == 64 * MIB // PAGE
    assert stored(store.remount().mnt / "backlog") == long_prose(64 * MIB)
