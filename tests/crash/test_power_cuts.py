"""Promises 1 and 2: what a store holds after its disk loses power.

PLEATFS_CUTS=1000 makes it a longer soak, and PLEATFS_FIRST_SEED another one. PLEATFS_VARIANT is in
harness/variants.py.
"""
import contextlib
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import threading
import time

import pytest

from backup.rig import assert_holds, back_up, backups, names
from crash.accounts import check_empties, check_sum
from crash.damage import sync
from crash.faults import CHANGES
from crash.sectors import Sectors
from crash.workload import Workload, check_is_among, read_tree
from harness import variants
from harness.calls import opened
from harness.commands import MIB, PAGE, wait_for
from harness.trees import assert_same_tree, long_prose, make_tree, noise, snapshot
from objects.fixtures import DirectoryDest

pytestmark = pytest.mark.root

CUTS_EACH = 10
FIRST_SEED = int(os.environ.get("PLEATFS_FIRST_SEED", 1))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("PLEATFS_CUTS", 40)) // CUTS_EACH)
PROMISED_SECONDS = 5


@pytest.fixture
def store_on_disk(store_on_disk, work, monkeypatch):
    """Here a store also has `.sectors`, which knows what it has not synced."""
    def make(*size):
        monkeypatch.setenv("PLEATFS_SECTORS", str(work / "sectors"))
        sectors = Sectors(work / "sectors")
        store = store_on_disk(*size)
        store.sectors = sectors
        return store

    return make


def kill(store):
    store.abort()
    store.wait(status=None)


def cut_power(store, rng=None, workload=None):
    """With `rng`, some of what was not synced has reached the disk all the same, or is torn."""
    kill(store)
    in_flight = store.sectors.in_flight(store.disk.top, rng or random.Random(0))
    if rng and rng.random() < 0.6:
        store.disk.write_back_some(rng)
    store.disk.cut_power()
    if workload:
        workload.let_go()
    store.detach()
    store.disk.restart()
    if rng and rng.random() < 0.8:
        store.sectors.land(store.disk.top, in_flight, rng)


def check_sound_but_for_a_torn_slot(store):
    """A slot of the superblock that was being written stays bad until the next mount."""
    done = store.command("verify", "--json", store.path, status=None)
    report = json.loads(done.stdout)
    assert report["damaged"] == []
    assert done.returncode == (4 if report["problems"] else 0)
    assert all("one of the superblock's two slots" in str(text) for text in report["problems"])


class Job:
    """A command that runs beside a workload, and the moments that it saw."""

    def __init__(self, store, workload, *args):
        self.workload, self.first, self.end = workload, len(workload.moments) - 1, None
        self.process = subprocess.Popen([store.binary, *args], stdin=subprocess.DEVNULL,
                                        stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def poll(self):
        if self.end is None and self.process.poll() is not None:
            self.end = len(self.workload.moments)
        return self.end is not None

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def moments(self):
        return self.workload.moments[self.first:self.end]


class Trial:
    """One store that goes through several cuts. On every third seed its disk keeps filling up."""

    def __init__(self, store_on_disk, faults, new_store, seed, variant):
        self.is_tight = seed % 3 == 0
        store = store_on_disk(52 * MIB if self.is_tight else 400 * MIB)
        self.store = variants.apply(store, variant).mount()
        self.copy = new_store("copy", path=self.store.disk.top / "copy")
        self.faults, self.rng = faults, random.Random(seed)
        self.workload = Workload(self.store.mnt, seed)
        self.optimize = self.snapshot = None

    def plan_death(self, syncs):
        kinds, most = self.rng.choice([(["sync"], syncs), (CHANGES, 5 * syncs), (["remove"], 3)])
        self.faults.die(kinds, self.rng.randrange(most))

    def start_jobs(self):
        store, rng = self.store, self.rng
        if self.snapshot:
            self.snapshot.poll()
        elif rng.random() < 0.01 and not self.is_tight:
            self.snapshot = Job(store, self.workload, "snapshot", store.mnt, self.copy.path)
        if rng.random() < 0.02 and (not self.optimize or self.optimize.poll()):
            how = rng.choice([["--level", "1"], ["--level", "3"], ["--no-solid"]])
            self.optimize = Job(store, self.workload, "optimize", *how, store.mnt)

    def work(self, steps):
        """Ends early if the daemon dies, which is the only excuse for an error."""
        try:
            for _ in range(steps):
                self.start_jobs()
                if self.is_tight:
                    self.workload.step_or_be_refused()
                else:
                    self.workload.step()
        except OSError:
            if not self.faults.fired:
                raise

    def work_until_cut(self):
        """The cut comes at a chosen call of the daemon's, at a chosen time, or in the unmount."""
        self.faults.fired = 0
        self.work(self.rng.randrange(60))
        if self.rng.random() < 0.1 and not self.is_tight:
            self.remount()
        how = self.rng.choice(["call", "call", "call", "time", "unmount"])
        if how == "call":
            self.plan_death(syncs=30)
            self.work(150)
        elif how == "time":
            timer = threading.Timer(self.rng.random() / 5, self.kill_daemon)
            timer.start()
            self.work(150)
            timer.join()
        else:
            self.workload.let_go()
            self.plan_death(syncs=10)
            unmount = self.store.command("unmount", self.store.mnt, status=None)
            if unmount.returncode == 0 and not self.faults.fired:
                self.workload.synced = len(self.workload.moments) - 1
        for job in filter(None, [self.optimize, self.snapshot]):
            job.kill()
        if self.rng.random() < 0.25:
            self.crash()
        else:
            self.cut()

    def remount(self):
        for job in filter(None, [self.optimize, self.snapshot]):
            job.process.wait(60)
        self.workload.let_go()
        self.store.remount()
        self.workload.synced = len(self.workload.moments) - 1

    def crash(self):
        """The host keeps what was not synced for now, and the next mount finds it."""
        kill(self.store)
        self.workload.let_go()
        self.store.detach()
        self.cut_during_mount()

    def cut_during_mount(self):
        self.plan_death(syncs=10)
        self.store.command("mount", self.store.path, self.store.mnt, status=None)
        self.cut()

    def kill_daemon(self):
        self.faults.fired = 1
        self.store.daemon.kill()

    def cut(self):
        cut_power(self.store, self.rng, self.workload)
        self.faults.stop()

    def check_snapshot(self):
        """One that was cut short may be refused, but must not pass for whole if it is not."""
        job, copy = self.snapshot, self.copy
        if (job.process.returncode == 0
                or copy.command("stats", copy.path, status=None).returncode == 0):
            assert copy.verify()["damaged"] == []
            with contextlib.closing(copy.mount()):
                check_is_among(read_tree(copy.mnt), job.moments)
        shutil.rmtree(copy.path, ignore_errors=True)
        self.store.disk.sync()
        self.snapshot = None

    def check_nothing_leaks(self):
        files = {node.identity: node for node in self.workload.tree.values()}.values()
        pages = sum(any(node.content[at:at + PAGE].strip(b"\0")[:1]) for node in files
                    for at in range(0, len(node.content), PAGE))

        def stored_pages():
            counts = self.store.stats()["pages"]
            return sum(counts.values()) - counts["zero"]

        wait_for(lambda: stored_pages() <= pages, "the pages of no file to go")
        check_sum(self.store)

    def recover(self):
        store = self.store
        if self.rng.random() < 0.3:
            check_sound_but_for_a_torn_slot(store)
        if self.rng.random() < 0.2:
            self.cut_during_mount()
        if self.snapshot:
            self.check_snapshot()
        store.mount()
        self.workload.check_survivor()
        assert store.verify()["damaged"] == []
        self.check_nothing_leaks()


@pytest.mark.timeout(300)
@pytest.mark.parametrize("seed, variant", [
    pytest.param(SEEDS[0], variants.USUAL, marks=pytest.mark.sanitize),
    *((seed, variants.USUAL) for seed in SEEDS[1:]),
    *((FIRST_SEED, variant) for variant in variants.EXTRA)])
def test_a_cut_leaves_one_moment_no_older_than_the_last_sync(store_on_disk, faults, new_store,
                                                             seed, variant):
    trial = Trial(store_on_disk, faults, new_store, seed, variant)
    for _ in range(CUTS_EACH):
        trial.work_until_cut()
        trial.recover()
    variants.check_took_effect(trial.store, variant)
    check_empties(trial.store)


@pytest.mark.parametrize("how", ["append", "seal", "recover"])
def test_a_torn_sector_of_a_pack_holds_nothing_that_was_synced(store_on_disk, faults, how):
    """Appending to a pack rewrites its last block, and so would cutting it to size."""
    store, rng, synced = store_on_disk(), random.Random(1), {}
    for number in range(6):
        store.mount()
        synced[str(number)] = noise(100, number)
        (store.mnt / str(number)).write_bytes(synced[str(number)])
        sync(store.mnt)
        if how == "recover":
            store.kill()
        faults.only = b"/packs/"
        faults.die(["sync"], 0)
        if how == "append":
            (store.mnt / "doomed").write_bytes(noise(100))
            with pytest.raises(OSError):
                sync(store.mnt)
        elif how == "seal":
            store.command("unmount", store.mnt, status=None)
        else:
            store.command("mount", store.path, store.mnt, status=None)
        assert faults.fired
        cut_power(store, rng)
        faults.stop()
        store.mount()
        assert {path.name: path.read_bytes() for path in store.mnt.iterdir()} == synced
        store.unmount()
    assert store.sectors.torn["packs"] or how != "append"


@pytest.mark.parametrize("unsynced", [b"/packs/", b"meta.db-wal"])
def test_a_cut_would_reveal_a_missing_sync(store_on_disk, faults, unsynced):
    faults.unsynced = unsynced
    store = store_on_disk().mount()
    workload = Workload(store.mnt, seed=1, sync_share=1)
    for _ in range(5):
        workload.create()
    cut_power(store)
    with pytest.raises((AssertionError, OSError)):
        store.mount()
        workload.check_survivor()
    cut_power(store)


@pytest.mark.parametrize("pause", [PROMISED_SECONDS, 0.02], ids=["idle", "busy"])
def test_what_is_five_seconds_old_needs_no_sync(store_on_disk, pause):
    store = store_on_disk().mount()
    workload = Workload(store.mnt, seed=1, sync_share=0)
    for _ in range(10):
        workload.create()
    workload.synced, deadline = len(workload.moments) - 1, time.monotonic() + PROMISED_SECONDS
    while time.monotonic() + pause < deadline:
        workload.chmod()  # frees nothing, so only the timer commits
        time.sleep(pause)
    time.sleep(max(0, deadline - time.monotonic()))
    cut_power(store, workload=workload)
    store.mount()
    workload.check_survivor()


def cut_ever_later(store, faults, command, check, every_call=False):
    """Runs a command again and again, with the power cut later each time, until it ends."""
    rng, calls = random.Random(1), 0
    while True:
        faults.die(["sync", "remove"], calls)
        done = store.command(*command, status=None)
        faults.stop()
        cut_power(store, rng)
        if not faults.fired:
            assert calls > 3
            return done
        check()
        calls += 1 if every_call else 1 + calls // 8


def test_a_cut_during_recovery_from_a_kill_needs_no_repair(store_on_disk, faults):
    """The daemon dies with a commit in its WAL that only the host's memory holds."""
    store = store_on_disk()

    def crash():
        (store.mount().mnt / "unsynced").write_bytes(noise(PAGE))
        faults.only = b"meta.db-wal"
        faults.die(["sync"], 0)
        with contextlib.suppress(OSError):
            sync(store.mnt)
        store.wait(-signal.SIGKILL)
        store.detach()
        faults.stop()
        faults.only = b""

    crash()
    cut_ever_later(store, faults, ["mount", store.path, store.mnt], crash)


def test_a_snapshot_that_is_cut_short_is_whole_or_refused(store_on_disk, faults, new_store):
    store = store_on_disk().mount()
    expected = snapshot(make_tree(store.mnt, files=6))
    store.unmount()
    copy = new_store("copy", path=store.disk.top / "copy")

    def check():
        if copy.command("stats", copy.path, status=None).returncode == 0:
            assert copy.verify()["problems"] == []
        shutil.rmtree(copy.path, ignore_errors=True)
        store.disk.sync()

    cut_ever_later(store, faults, ["snapshot", store.path, copy.path], check, every_call=True)
    assert_same_tree(copy.mount().mnt, expected)
    copy.unmount()


@pytest.mark.long
@pytest.mark.parametrize("cut", ["backup", "prune", "restore"])
def test_a_cut_at_any_sync_loses_no_backup(store_on_disk, faults, new_store, work, cut):
    store, on_disk = new_store("source").init(), store_on_disk(100 * MIB)
    dest, trees = DirectoryDest(on_disk.disk.top / "dest"), {}
    copy = new_store("copy", on_disk.disk.top / "copy")
    store.mount()
    for seed, name in enumerate(["old", "kept"] + ["new"] * (cut == "backup")):
        (store.mnt / "file").write_bytes(noise(50 * PAGE, seed))
        trees[name] = snapshot(store.mnt)
        if name != "new":
            back_up(store, dest, name)
    store.unmount()
    argv = {"backup": ["backup", "--name=new", store.path, dest.url],
            "prune": ["backups", "--prune=1 last", dest.url],
            "restore": ["restore", dest.url, copy.path]}[cut]

    def check():
        listed = names(dest, "--check")
        assert "kept" in listed and ("old" in listed or cut == "prune")
        if "new" in listed:
            backups(dest, "--remove=new")
        if (copy.path / "superblock").exists():
            assert copy.verify()["problems"] == []
            shutil.rmtree(copy.path)
        # A sector that was torn as the lock was written makes the directory look like another's.
        lock = copy.path / "lock"
        if lock.exists() and lock.read_bytes() and b"pleatfs init" not in lock.read_bytes():
            assert not copy.packs()
            shutil.rmtree(copy.path)
        on_disk.disk.sync()

    assert cut_ever_later(on_disk, faults, argv, check).returncode == 0
    assert names(dest, "--check") == list(trees)[cut == "prune":]
    for name in names(dest):
        assert_holds(dest, name, trees[name], work)
    if cut == "restore":
        assert_same_tree(copy.mount().mnt, trees["kept"])
        copy.unmount()


def test_a_cut_during_optimize_changes_no_file(store_on_disk, faults):
    store = store_on_disk().mount()
    for name in "one", "two":
        (store.mnt / name).mkdir()
        make_tree(store.mnt / name, files=20)
    expected = snapshot(store.mnt)
    store.unmount()
    before = store.stats()["stored_bytes"]

    def check():
        assert_same_tree(store.mount("ro").mnt, expected)
        store.unmount()

    assert cut_ever_later(store, faults, ["optimize", store.path], check).returncode == 0
    check()
    assert store.verify()["damaged"] == []
    assert store.stats()["stored_bytes"] < before / 2
    check_empties(store.mount("rw"))


def test_a_cut_during_upgrade_leaves_an_old_store_or_a_new_one(store_on_disk, faults):
    store = store_on_disk()
    outcomes = set()

    def start_again():
        shutil.rmtree(store.path)
        tree = snapshot(make_tree(store.init("--compatible").mount().mnt, files=6), times=False)
        store.unmount()
        store.disk.sync()
        return tree

    def check():
        features = store.stats()["features"]
        outcomes.add(tuple(features))
        assert_same_tree(store.mount().mnt, expected, times=False)
        store.unmount()
        assert store.verify()["problems"] == []
        # The copy's label must do if the superblock is lost.
        assert not features or (store.path / "meta.copy").read_bytes()[24] == 1
        start_again()

    expected = start_again()
    done = cut_ever_later(store, faults, ["upgrade", store.path], check, every_call=True)
    assert done.returncode == 0 and store.stats()["features"] == ["filter"]
    check()
    assert outcomes == {(), ("filter",)}


@pytest.mark.long
def test_a_cut_while_a_mount_optimizes_loses_no_file_and_no_work(store_on_disk, faults):
    store, rng = variants.apply(store_on_disk(), "optimizer"), random.Random(FIRST_SEED)
    top = store.mount("optimize=off").mnt
    for name in "one", "two":
        (top / name).mkdir()
        make_tree(top / name, files=20)
    (top / "text").write_bytes(long_prose(2 * MIB))
    expected = snapshot(top)
    store.unmount()

    def is_dead_or_done():
        done = store.command("stats", "--json", top, status=None)
        return faults.fired or not json.loads(done.stdout)["optimizer"]["waiting_bytes"]

    for calls in itertools.count(0, 3):
        faults.die(CHANGES, calls)
        store.command("mount", store.path, top, status=None)
        wait_for(is_dead_or_done, "the optimizer")
        was_cut_short = faults.fired
        cut_power(store, rng)
        faults.stop()
        assert_same_tree(store.mount("ro").mnt, expected)
        store.unmount()
        if not was_cut_short:
            break
    assert calls > 15
    assert store.mount("rw").stats(top / "text")["pages"]["zstd"] == 2 * MIB // PAGE
    assert store.verify()["damaged"] == []
    check_empties(store)


@pytest.mark.parametrize("lost", ["meta.db", "superblock"])
def test_a_cut_during_repair_can_be_repaired(store_on_disk, faults, lost):
    store = store_on_disk().mount()
    expected = snapshot(make_tree(store.mnt, files=20))
    store.unmount()

    def damage():
        with opened(store.path / lost) as file:
            os.write(file, bytes(2 * PAGE))
            os.fsync(file)

    def check():
        assert store.command("verify", "--repair", store.path, status=None).returncode in (0, 1)
        assert store.verify()["damaged"] == []
        assert_same_tree(store.mount().mnt, expected)
        store.unmount()
        damage()

    damage()
    assert cut_ever_later(store, faults, ["verify", "--repair", store.path], check).returncode == 1
    assert_same_tree(store.mount().mnt, expected)


def test_recovery_reads_what_was_unfinished_and_not_the_store(store_on_disk, faults):
    store = store_on_disk()

    def calls_to_recover():
        with opened(store.mount().mnt / "unfinished") as file:
            os.write(file, noise(MIB))
            os.fsync(file)
        cut_power(store)
        before = faults.count("open", "read")
        store.mount()
        calls = faults.count("open", "read") - before
        store.unmount()
        return calls

    small, block = calls_to_recover(), noise(MIB)
    with contextlib.closing(store.mount()):
        for number in range(5000):
            (store.mnt / f"{number:0200}").write_bytes(block[:None if number < 200 else 10])
    assert (store.path / "meta.db").stat().st_size > 500 * PAGE
    assert calls_to_recover() < small + 60
