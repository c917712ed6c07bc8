"""Every command can be killed at any system call, and run again.

PLEATFS_KILLS is how many calls of each command to kill it at, spread evenly, or "all".
"""
import fcntl
import os
import shutil
import subprocess

import pytest

from harness.calls import opened
from harness.commands import BUILD, PAGE, run, wait_for
from harness.moving import MOVE, bring_in, take_out
from harness.trees import assert_same_tree, noise, prose, snapshot

KILL_AT = BUILD / "tests" / "crash" / "kill-at"
KILLS = os.environ.get("PLEATFS_KILLS", "6")
KILLED = 128 + 9
CPU = "--accel=cpu"

pytestmark = pytest.mark.timeout(120 if KILLS == "6" else 3600)


class Trial:
    """`scene` holds all that a command changes, and is put back before each kill."""

    def __init__(self, work, new_store):
        self.scene, self.saved = work / "scene", work / "saved"
        self.source, self.out = self.scene / "source", self.scene / "out"
        self.store = new_store(path=self.scene / "store")
        self.copy = new_store("copy", self.scene / "copy")
        (self.source / "dir").mkdir(parents=True)
        (self.source / "text").write_bytes(prose(5 * PAGE))
        (self.source / "dir" / "twin").write_bytes(prose(5 * PAGE))
        (self.source / "dir" / "noise").write_bytes(noise(PAGE + 1) + bytes(2 * PAGE))
        os.setxattr(self.source / "text", "user.note", b"kept")
        os.link(self.source / "text", self.source / "dir" / "hard")
        os.symlink("text", self.source / "soft")
        self.tree = snapshot(self.source)

    def fill(self):
        bring_in(self.store, self.source, CPU)

    def argv(self, call, *args):
        return [KILL_AT, str(call), self.store.binary, *args]

    def each_kill(self, attempt):
        """attempt(N) runs under kill-at. Yields after each that was killed."""
        run("cp", "-a", self.scene, self.saved)
        calls = int(attempt(0).stderr.split()[-1])
        count = calls if KILLS == "all" else min(calls, int(KILLS))
        kills = 0
        for call in (calls * (2 * step + 1) // (2 * count) + 1 for step in range(count)):
            shutil.rmtree(self.scene)
            run("cp", "-a", self.saved, self.scene)
            print("killing at call", call, "of", calls)
            kills += attempt(call).returncode == KILLED
            yield
        # Threads make the count vary a little, so the last few may come too late.
        assert kills > count // 2

    def killing(self, *args):
        return self.each_kill(lambda call: run(*self.argv(call, *args), status=None))

    def check(self, store, below=""):
        """The store is sound, and holds the tree."""
        assert store.verify(CPU)["problems"] == []
        take_out(store, self.scene / "check", CPU)
        assert_same_tree(self.scene / "check" / below, self.tree)


@pytest.fixture
def trial(work, new_store):
    return Trial(work, new_store)


def make_again(store, *args):
    """A kill after the last step leaves a whole store, which is not made a second time."""
    done = store.command(*args, status=None)
    assert done.returncode == 0 or "already a store" in done.stderr, done.stderr


def test_init(trial):
    args = "init", trial.store.path
    for _ in trial.killing(*args):
        make_again(trial.store, *args)
        trial.fill()
        trial.check(trial.store)


@pytest.mark.parametrize("flags", [[], [MOVE]], ids=["copy", "move"])
def test_import_to_a_new_store(trial, flags):
    args = "import", CPU, *flags, trial.source, trial.store.path
    for _ in trial.killing(*args):
        trial.store.command(*args)
        trial.check(trial.store)
        assert snapshot(trial.source) == ({} if flags else trial.tree)


def test_import_to_a_directory_of_a_store(trial):
    trial.store.init()
    args = "import", CPU, MOVE, trial.source, trial.store.path / "home" / "bob"
    for _ in trial.killing(*args):
        trial.store.command(*args)
        trial.check(trial.store, "home/bob")


def test_import_through_a_mount(trial):
    store = trial.store.init()
    args = "import", MOVE, trial.source, store.mnt / "bob"

    def attempt(call):
        store.mount("accel=cpu")
        done = run(*trial.argv(call, *args), status=None)
        store.command(*args)
        store.unmount()
        return done

    for _ in trial.each_kill(attempt):
        trial.check(store, "bob")


@pytest.mark.parametrize("flags", [[], [MOVE]], ids=["copy", "move"])
def test_export(trial, flags):
    trial.fill()
    args = "export", CPU, *flags, trial.store.path, trial.out
    for _ in trial.killing(*args):
        trial.store.command(*args)
        assert_same_tree(trial.out, trial.tree)
        assert trial.store.verify(CPU)["files"] == (0 if flags else 3)


def test_upgrade(trial):
    trial.store.init("--compatible")
    trial.fill()
    for _ in trial.killing("upgrade", trial.store.path):
        trial.store.command("upgrade", trial.store.path)
        assert trial.store.stats()["features"] == ["filter"]
        trial.check(trial.store)


def test_optimize(trial):
    trial.fill()
    for _ in trial.killing("optimize", trial.store.path):
        trial.store.optimize()
        trial.check(trial.store)


def test_snapshot(trial):
    trial.fill()
    args = "snapshot", trial.store.path, trial.copy.path
    for _ in trial.killing(*args):
        make_again(trial.store, *args)
        trial.check(trial.copy)
        assert trial.store.verify(CPU)["problems"] == []


@pytest.mark.parametrize("lost", ["superblock", "meta.db", "meta.copy"])
def test_repair(trial, lost):
    trial.fill()
    (trial.store.path / lost).unlink()
    args = "verify", "--repair", CPU, trial.store.path
    for _ in trial.killing(*args):
        assert trial.store.command(*args, status=None).returncode in (0, 1)
        trial.check(trial.store)


@pytest.mark.parametrize("command", ["verify", "stats", "estimate"])
def test_a_command_that_only_reads(trial, command):
    trial.fill()
    args = command, trial.source if command == "estimate" else trial.store.path
    for _ in trial.killing(*args):
        now, saved = snapshot(trial.scene), snapshot(trial.saved)
        if command == "verify":
            # It records when it ran.
            del now["store/health"], saved["store/health"]
        assert now == saved
    trial.store.command(*args)


def test_mount(trial):
    trial.fill()
    store = trial.store

    def attempt(call):
        argv = trial.argv(call, "mount", "-f", "-o", "accel=cpu", store.path, store.mnt)
        with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as daemon:
            wait_for(lambda: store.is_mounted or daemon.poll() is not None, "the mount")
            if store.is_mounted:
                store.command("unmount", store.mnt, status=None)
            errors = daemon.communicate(timeout=60)[1]
        return subprocess.CompletedProcess(argv, daemon.returncode, stderr=errors)

    for _ in trial.each_kill(attempt):
        assert not store.is_mounted
        assert_same_tree(store.mount("accel=cpu").mnt, trial.tree)
        store.unmount()
        trial.check(store)


def test_unmount(trial):
    store = trial.store.init()

    def attempt(call):
        run("cp", "-a", f"{trial.source}/.", store.mount("accel=cpu").mnt)
        done = run(*trial.argv(call, "unmount", store.mnt), status=None)
        store.close()
        return done

    for _ in trial.each_kill(attempt):
        trial.check(store)


def test_leftovers_are_cleared_only_if_they_are_marked_and_alone(trial):
    path = trial.store.init().path
    (path / "superblock").rename(path / "superblock.first")
    (path / "notes").write_text("mine")
    assert "not empty" in trial.store.command("init", path, status=1).stderr
    (path / "notes").unlink()
    trial.fill()

    # A store that has been written to since is only damaged.
    (path / "superblock").rename(path / "superblock.first")
    assert "not empty" in trial.store.command("init", path, status=1).stderr
    assert "--repair" in trial.store.command("import", trial.source, path, status=1).stderr
    trial.store.verify("--repair", status=1)
    trial.check(trial.store)


def test_a_file_named_lock_is_not_taken_for_a_leftover(trial):
    trial.store.path.mkdir()
    (trial.store.path / "lock").write_text("mine")
    assert "not empty" in trial.store.command("init", trial.store.path, status=1).stderr


def test_a_snapshot_waits_for_an_abandoned_one_to_be_removed(trial, work):
    """The test stands in for a daemon that is still clearing up after a killed command."""
    trial.fill()
    dest, trace = trial.copy.path, work / "trace"
    dest.mkdir()
    trace.touch()
    with opened(dest, os.O_RDONLY) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        again = subprocess.Popen(["strace", "-f", "-o", trace, "-e", "trace=flock",
                                  trial.store.binary, "snapshot", trial.store.path, dest])
        wait_for(lambda: "EAGAIN" in trace.read_text(), "the wait for the lock")
        dest.rmdir()
    assert again.wait(60) == 0
    trial.check(trial.copy)
