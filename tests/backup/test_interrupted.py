"""After a kill, a full disk or a lost connection, no backup is lost.

PLEATFS_BACKUP_KILLS is how many kills each kind of destination gets.
"""
import os
import random
import shutil

import pytest

from backup.rig import Backup, assert_holds, back_up, backups, command, data_keys, names
from harness.commands import BINARY, BUILD, KIB, MIB, pleatfs, refusal, run
from harness.trees import assert_same_tree, make_tree, noise, snapshot
from objects import proxy
from objects.fixtures import DirectoryDest

KILL_AT = BUILD / "tests" / "crash" / "kill-at"
KILLS = int(os.environ.get("PLEATFS_BACKUP_KILLS", "6"))
SEED = int(os.environ.get("PLEATFS_FIRST_SEED", "1"))
KILLED = 128 + 9


def change(store, seed):
    """Replaces one of three files, and returns the tree."""
    (store.mnt / f"changing{seed % 3}").write_bytes(noise(200 * KIB, seed))
    return snapshot(store.mnt)


class Killer:
    """Kills commands at random system calls, and learns how many each makes."""

    def __init__(self, rng, dest):
        self.rng, self.dest, self.calls, self.kills = rng, dest, {}, 0

    def run(self, *argv):
        """Returns whether it was killed. The first run of each command is only measured."""
        calls = self.calls.get(argv[0])
        done = run(KILL_AT, self.rng.randrange(calls) + 1 if calls else 0, BINARY, *argv,
                   status=None)
        assert done.returncode in (0, KILLED), done.stderr
        self.dest.settle()
        if not calls:
            self.calls[argv[0]] = int(done.stderr.split()[-1])
        self.kills += done.returncode == KILLED
        return done.returncode == KILLED


@pytest.mark.timeout(120 + 10 * KILLS)
def test_kills_of_backup_prune_and_restore_lose_no_backup(store, dest, new_store, work):
    killer, copy, trees = Killer(random.Random(SEED), dest), new_store("copy"), {}
    make_tree(store.mount().mnt, files=6)
    turn = 0

    def check(sure):
        listed = names(dest, "--check")
        assert set(sure) <= set(listed) <= set(trees)
        for name in listed:
            assert_holds(dest, name, trees[name], work)
        return listed

    while killer.kills < KILLS:
        turn += 1
        name, earlier = f"turn {turn}", list(trees)
        trees[name] = change(store, turn)
        if turn % 3 == 0:
            store.unmount()
        argv = ["backup", "--name", name, store.target, dest.url]
        if killer.run(*argv) and name not in check(earlier):
            pleatfs(*argv)
        if not store.is_mounted:
            store.mount()

        argv, kept = ["backups", "--prune=2 last", dest.url], list(trees)[-2:]
        if killer.run(*argv):
            check(kept)
            pleatfs(*argv)
        trees = {name: trees[name] for name in kept}
        assert set(data_keys(dest)) == set().union(*(Backup(dest, name).keys() for name in kept))

        argv = ["restore", dest.url, copy.path]
        if killer.run(*argv) and not (copy.path / "superblock").exists():
            refusal("stats", copy.path)
            pleatfs(*argv)
        assert copy.verify()["problems"] == []
        assert_same_tree(copy.mount("ro").mnt, trees[name])
        copy.unmount()
        shutil.rmtree(copy.path)
    check(trees)
    print(killer.kills, "kills in", turn, "turns")


def in_packs(store, count):
    """Fills a store with so many packs, and returns its tree."""
    for seed in range(count):
        (store.mount().mnt / f"file{seed}").write_bytes(noise(MIB, seed))
        tree = snapshot(store.mnt)
        store.unmount()
    return tree


def test_after_a_lost_connection_both_directions_carry_on(store, bucket, new_store):
    hasty = os.environ | {"PLEATFS_S3_TIMEOUT": "1"}
    tree, copy = in_packs(store, 3), new_store("copy")
    doomed = store.packs()[-1].read_bytes()

    def cut_upload(request):
        if request.body == doomed:
            raise proxy.Cut()

    bucket.proxy.rule = cut_upload
    refusal("backup", store.path, bucket.url, env=hasty)
    assert backups(bucket)["backups"] == [] and backups(bucket)["unused_bytes"] == 2 * MIB
    bucket.proxy.rule = lambda request: None
    report = back_up(store, bucket, "one")
    assert report["reused_bytes"] == 2 * MIB and report["sent_bytes"] < 2 * MIB

    last = list(Backup(bucket, "one").packs.values())[-1]
    bucket.proxy.rule = lambda request: (
        proxy.refusal(503, "SlowDown") if last in request.path else None)
    refusal("restore", bucket.url, copy.path, env=hasty)
    assert "not a pleatfs store yet" in refusal("stats", copy.path)
    assert "503" in refusal("restore", "--path=file2", bucket.url, copy.mnt / "out", env=hasty)
    shutil.rmtree(copy.mnt / "out")
    bucket.proxy.rule = lambda request: None
    assert command("restore", bucket.url, copy.path)["fetched_bytes"] == MIB
    assert_same_tree(copy.mount().mnt, tree)


@pytest.mark.root
@pytest.mark.parametrize("host", ["ext4", "tmpfs"])
def test_a_full_destination_can_be_pruned_and_used_again(new_store, store_on_disk, work, host):
    store, disk = new_store("source").init(), store_on_disk(60 * MIB, host).disk
    dest = DirectoryDest(disk.top / "dest")
    (store.mount().mnt / "file").write_bytes(noise(4 * MIB))
    back_up(store, dest, "old")
    (store.mnt / "file").write_bytes(noise(MIB, 1))
    tree = snapshot(store.mnt)
    store.remount()
    back_up(store, dest, "kept")
    (store.mnt / "more").write_bytes(noise(2 * MIB, 2))
    disk.fill()
    assert "No space left" in refusal("backup", store.mnt, dest.url)
    assert names(dest, "--check") == ["old", "kept"]
    assert backups(dest, "--prune=1 last")["freed_bytes"] > 2 * MIB
    assert back_up(store, dest, "new")["same_filesystem"] is False
    assert_holds(dest, "kept", tree, work)
