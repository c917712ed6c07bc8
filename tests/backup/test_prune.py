"""Listing, removing and pruning backups, alone and beside other commands."""
import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from datetime import datetime, timedelta, timezone

import pytest

from backup.rig import (Backup, assert_holds, back_up, backups, change_manifest, data_keys, flip,
                        names)
from harness.commands import BINARY, KIB, PAGE, pleatfs, refusal
from harness.trees import noise, snapshot
from objects import proxy
from objects.fixtures import DirectoryDest


def versions(store, dest, *wanted):
    """Backs up a new version of one file under each name, and returns the trees."""
    trees = {}
    for name in wanted:
        (store.mount().mnt / "file").write_bytes(noise(100 * KIB, name))
        trees[name] = snapshot(store.mnt)
        store.unmount()
        back_up(store, dest, name)
    return trees


@pytest.mark.sanitize
def test_removing_one_frees_what_it_alone_held(store, dest, work):
    (store.mount().mnt / "common").write_bytes(noise(300 * KIB))
    store.unmount()
    trees = versions(store, dest, "a", "b", "c")
    dest.put("data/notes.txt", b"not ours")
    dest.put("backups/.DS_Store", b"not ours")
    before, listed = dest.sizes(), backups(dest)
    alone = listed["backups"][1]["unique_bytes"]
    assert 100 * KIB < alone < 150 * KIB and listed["backups"][1]["logical_bytes"] == 400 * KIB
    assert listed["stored_bytes"] == sum(before[key] for key in data_keys(dest)) - len("not ours")

    rehearsed = backups(dest, "--remove=b", "--dry-run")
    assert dest.sizes() == before
    done = backups(dest, "--remove=b")
    assert done | {"dry_run": True} == rehearsed
    assert (done["removed"], done["freed_bytes"]) == (["b"], alone)
    assert set(data_keys(dest)) == (
        Backup(dest, "a").keys() | Backup(dest, "c").keys() | {"data/notes.txt"})
    for name in "a", "c":
        assert_holds(dest, name, trees[name], work)
    assert "removed: a\nremoved: c\n0 backups" in pleatfs("backups", "--remove=c", "--remove=a",
                                                          dest.url).stdout
    assert data_keys(dest) == ["data/notes.txt"] and "backups/.DS_Store" in dest.keys()


def test_a_rule_keeps_the_newest_of_each_period_and_of_each_store(store, new_store, work,
                                                                  monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    dest = DirectoryDest(work / "dest")
    back_up(new_store("other").init(), dest, "other")
    change_manifest(dest, "other", time_ns=0)
    back_up(store, dest, "model")
    start = datetime(2024, 12, 1, 9, tzinfo=timezone.utc)
    for moment in (start + timedelta(hours=12 * step) for step in range(80)):
        dest.put(f"backups/{moment:%m-%d %H}", dest.get("backups/model"))
        change_manifest(dest, f"{moment:%m-%d %H}", time_ns=int(moment.timestamp()) * 10**9)
    dest.remove("backups/model")

    def kept(rule):
        return names(dest, "--dry-run", "--prune", rule)[1:]

    week = [f"01-0{day} 21" for day in range(3, 10)]
    assert kept("7 daily and 4 weekly") == ["12-22 21", "12-29 21", *week]
    assert kept("Weekly=4,DAILY=7") == kept("7 daily and 4 weekly")
    assert kept("last 3") == kept("3 hourly") == ["01-08 21", "01-09 09", "01-09 21"]
    assert kept("12 monthly") == kept("2 yearly") == ["12-31 21", "01-09 21"]
    monkeypatch.setenv("TZ", "JST-9")
    assert kept("2 daily") == ["01-09 09", "01-09 21"]
    for name in "01-09 21", "01-09 09":
        change_manifest(dest, name, damaged_pages=1)
    assert names(dest, "--prune=1 last") == ["other", "01-08 21", "01-09 21"]


def test_a_prune_with_a_check_keeps_all_if_what_would_stay_is_damaged(store, work):
    dest = DirectoryDest(work / "dest")
    for seed, name in enumerate(["old", "new"]):
        (store.mount().mnt / "file").write_bytes(noise(9 * PAGE, seed))
        store.unmount()
        back_up(store, dest, name)
    (key,) = Backup(dest, "new").packs.values()
    flip(dest, key, 0)
    before = dest.sizes()
    assert "'new' is damaged" in refusal("backups", "--check", "--prune=1 last", dest.url)
    assert dest.sizes() == before
    flip(dest, key, 0)
    report = backups(dest, "--check", "--prune=1 last")
    assert (report["removed"], report["checked"]) == (["old"], True)


def test_a_check_of_no_backups_does_not_pass(dest):
    if isinstance(dest, DirectoryDest):
        dest.path.mkdir()
    assert names(dest) == []
    assert "holds no backups" in refusal("backups", "--check", dest.url)


@pytest.mark.parametrize("differs", ["store", "host"])
def test_a_copy_of_a_store_does_not_push_out_the_backups_of_its_original(store, work, differs):
    dest = DirectoryDest(work / "dest")
    for name in "original", "old copy", "copy":
        back_up(store, dest, name)
    change_manifest(dest, "original", **{differs: "elsewhere"})
    assert names(dest, "--prune=1 last") == ["original", "copy"]


@pytest.mark.parametrize("harmed", ["manifest", "catalog", "pack", "lock"])
def test_nothing_is_removed_while_something_cannot_be_read(store, dest, harmed):
    versions(store, dest, "old", "new")
    new = Backup(dest, "new")
    if harmed == "lock":
        dest.put("locks/shared-1", b"\0garbage")
    elif harmed == "pack":
        dest.remove(*new.packs.values())
    else:
        flip(dest, "backups/new" if harmed == "manifest" else new.manifest["catalog"], 30)
    before = dest.sizes()
    said = refusal("backups", "--prune=1 last", dest.url)
    assert dest.sizes() == before
    if harmed == "lock":
        assert "cannot understand the lock" in said
        return
    assert "nothing was removed" in said and "'new'" in said
    assert names(dest, "--remove=new", "--check") == ["old"]


@pytest.mark.parametrize("reply", [proxy.refusal(500, "InternalError"), (200, {}, b"<html>")])
def test_nothing_is_removed_after_a_failed_request(store, bucket, monkeypatch, reply):
    versions(store, bucket, "old", "new")
    monkeypatch.setenv("PLEATFS_S3_TIMEOUT", "1")
    before = [key for key in bucket.keys() if not key.startswith("locks/")]
    targets = ["backups%2F", "/backups/new"] + ["locks%2F", "data%2F"] * (reply[0] == 200)
    for target in targets:
        bucket.proxy.rule = lambda request: (
            reply if request.method == "GET" and target in request.target else None)
        pleatfs("backups", "--remove=old", bucket.url, status=1)
        assert [key for key in bucket.keys() if not key.startswith("locks/")] == before


@contextlib.contextmanager
def stalled(bucket, matches, *argv):
    """Runs a command until its first matching request, which is held until the block ends."""
    arrived, resume = threading.Event(), threading.Event()

    def rule(request):
        if matches(request) and not arrived.is_set():
            arrived.set()
            resume.wait(60)

    bucket.proxy.rule = rule
    child = subprocess.Popen([BINARY, *argv], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                             text=True)
    try:
        assert arrived.wait(30)
        yield child
    finally:
        resume.set()
        child.said = child.communicate(timeout=60)[1]


def is_publishing(request):
    return request.method == "PUT" and "/backups/" in request.path


def break_locks(dest):
    for key in dest.keys():
        if key.startswith("locks/"):
            dest.remove(key)


def test_a_running_backup_keeps_a_prune_out_and_lets_a_backup_in(store, bucket, work):
    tree = versions(store, bucket, "old")["old"]
    with stalled(bucket, is_publishing, "backup", "--name=slow", store.path, bucket.url) as child:
        assert f"in use by a backup (process {child.pid}" in refusal("backups", "--remove=old",
                                                                     bucket.url)
        back_up(store, bucket, "quick")
    assert child.returncode == 0
    assert names(bucket, "--remove=old", "--check") == ["slow", "quick"]
    assert_holds(bucket, "slow", tree, work)


def test_of_two_backups_with_one_name_the_second_is_refused(store, bucket):
    with stalled(bucket, is_publishing, "backup", "--name=same", store.path, bucket.url) as child:
        time_of_winner = back_up(store, bucket, "same")["time"]
    assert child.returncode == 1 and "already has a backup named 'same'" in child.said
    assert [backup["time"] for backup in backups(bucket, "--check")["backups"]] == [time_of_winner]


def test_without_conditional_writes_backups_take_turns(store, bucket):
    answer = bucket.proxy.answer
    bucket.proxy.answer = lambda request: (
        proxy.refusal(501, "NotImplemented") if "if-none-match" in request.headers
        else answer(request))
    with stalled(bucket, is_publishing, "backup", "--name=one", store.path, bucket.url) as child:
        assert "in use by a backup" in refusal("backup", store.path, bucket.url)
    assert child.returncode == 0 and names(bucket, "--check") == ["one"]


def test_first_backups_that_start_together_all_succeed(store, dest):
    (store.mount().mnt / "file").write_bytes(noise(100 * PAGE))
    children = [subprocess.Popen([BINARY, "backup", store.mnt, dest.url], stdout=subprocess.DEVNULL)
                for _ in range(4)]
    assert [child.wait() for child in children] == [0] * 4
    assert len(names(dest, "--check")) == 4


def test_a_backup_that_slept_through_a_prune_does_not_stay_published(store, bucket):
    versions(store, bucket, "old")
    with stalled(bucket, is_publishing, "backup", "--name=slow", store.path, bucket.url) as child:
        break_locks(bucket)
        backups(bucket, "--remove=old")
    assert child.returncode == 1 and "broke its lock" in child.said
    assert names(bucket) == []


def test_a_delete_that_arrives_late_harms_no_later_backup(store, bucket, work):
    tree = versions(store, bucket, "old")["old"]
    (pack,) = Backup(bucket, "old").packs.values()
    with stalled(bucket, lambda request: request.method == "DELETE" and pack in request.path,
                 "backups", "--remove=old", bucket.url) as child:
        child.send_signal(signal.SIGKILL)
        child.wait()
        back_up(store, bucket, "new")
    bucket.remove(pack)
    assert list(Backup(bucket, "new").packs.values()) == [pack + ".1"]
    assert names(bucket, "--prune=1 last", "--check") == ["new"]
    assert_holds(bucket, "new", tree, work)


def test_another_machines_lock_holds_until_it_is_old(store, work):
    dest = DirectoryDest(work / "dest")
    back_up(store, dest, "one")
    holder = {"command": "prune", "host": "elsewhere", "boot": "", "pid_namespace": 1, "pid": 7}
    dest.put("locks/exclusive-1", json.dumps(holder).encode())
    dest.put("locks/exclusive-1.renewed", b"")
    long_ago = (time.time() - 700,) * 2
    os.utime(dest.path / "locks/exclusive-1", long_ago)
    assert "process 7 on host elsewhere" in refusal("backup", store.path, dest.url)
    os.utime(dest.path / "locks/exclusive-1.renewed", long_ago)
    back_up(store, dest, "two")
    assert os.listdir(dest.path / "locks") == []
