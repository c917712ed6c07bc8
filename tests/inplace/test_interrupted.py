"""`compress` and `uncompress` are killed, lose power or meet a full disk, and lose no file.

PLEATFS_FOLDER_KILLS and PLEATFS_FOLDER_CUTS say how often for each command. Half of the trials are
root's, and half a user's. The disk has less room than the files take, beyond the store's reserve.
"""
import contextlib
import errno
import itertools
import os
import random
import select
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from crash.faults import FAULTY_BINARY, FOR_EVER
from harness.commands import BUILD, MIB, OWNER, run
from harness.mounts import detach, mount_at
from harness.store import holders
from harness.trees import assert_same_tree, long_prose, noise, snapshot
from inplace.rig import picture

pytestmark = pytest.mark.root

KILLS = int(os.environ.get("PLEATFS_FOLDER_KILLS", "4"))
CUTS = int(os.environ.get("PLEATFS_FOLDER_CUTS", "4"))
SEED = int(os.environ.get("PLEATFS_FIRST_SEED", "0"))
STRIDE = 1 if os.environ.get("PLEATFS_KILLS") == "all" else 41
KILLED = 128 + signal.SIGKILL
COMMANDS = ["compress", "uncompress"]


def fill(top):
    for name in "a/deep", "b", "empty":
        (top / name).mkdir(parents=True)
    for number in range(24):
        make = noise if number % 4 == 0 else long_prose
        path = top / ["", "a", "a/deep", "b"][number % 4] / f"file{number}"
        path.write_bytes(make([300_000, 5000, 600_000][number % 3], number))
    (top / "b" / "sparse").write_bytes(bytes(10_000) + b"end")
    for name in "a/link", "b/link":
        os.link(top / "file0", top / name)
    os.symlink("../file0", top / "a" / "soft")
    for name in "", "a", "file4":
        os.setxattr(top / name, "user.note", name.encode())
    run("setfacl", "-m", "u:1:rx,d:u:1:rwx", top / "b")
    for number, (name, mode) in enumerate({"a/deep": 0o500, "a": 0o555, "b": 0o2750, "": 0o751,
                                           "empty": 0o1777}.items()):
        (top / name).chmod(mode)
        os.utime(top / name, ns=(1, 1_000_000_007 * (number + 1)))


def kill_daemon(folder):
    """Its descriptors leave /proc with its main thread, while others may still hold the lock."""
    for pid in holders(folder.store / "lock"):
        with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid), "rb") as daemon:
            os.kill(pid, signal.SIGKILL)
            assert select.select([daemon], [], [], 30)[0]


class Scene:
    def __init__(self, work, disk, folder, seed):
        self.work, self.disk, self.folder, self.rng = work, disk, folder, random.Random(seed)
        self.kill_at = shutil.copy(BUILD / "tests" / "crash" / "kill-at", work)
        fill(folder.path)
        self.tree = picture(folder.own().path)
        disk.leave_free(29 * MIB)
        self.calls = {command: int(self.attempt(command, 0).stderr.split()[-1])
                      for command in COMMANDS}

    def attempt(self, command, call):
        """With so few descriptors that the tree takes several batches."""
        print(command, "until call", call)
        done = self.folder.run("prlimit", "--nofile=40", self.kill_at, call, self.folder.binary,
                               command, self.folder.path, status=None)
        assert done.returncode in (0, KILLED), done.stderr
        return done

    def kill(self, command):
        return self.attempt(command, self.rng.randint(1, self.calls[command])).returncode == KILLED

    def cut_power(self):
        kill_daemon(self.folder)
        for path in self.folder.path, self.folder.aside:
            if mount_at(path):
                detach(path)
        self.disk.write_back_some(self.rng)
        self.disk.cut_power()
        self.disk.restart()

    def check_nothing_is_lost(self):
        """The folder shows everything or is sealed, and each file is whole somewhere."""
        folder, out = self.folder, self.work / "memory" / "out"
        if not folder.is_sealed:
            return assert_same_tree(picture(folder.path), self.tree)
        places = [snapshot(folder.aside)] if folder.aside.exists() else []
        if not mount_at(folder.aside):
            run(folder.binary, "export", folder.store, out)
            places.append(snapshot(out))
            shutil.rmtree(out)
        for name, entry in self.tree.items():
            for key in {"content", "target"} & set(entry):
                assert entry[key] in [place.get(name, {}).get(key) for place in places], name

    def finish(self, command):
        folder = self.folder
        print(command)
        folder.command(command, folder.path)
        assert folder.is_mounted == (command == "compress")
        assert folder.beside == [folder.store.name] * folder.is_mounted
        assert bool(os.listdir(folder.home)) == folder.is_mounted
        assert_same_tree(picture(folder.path), self.tree)

    def interrupt_often(self, command, count, then):
        """One time in three, the run that is to finish the job is interrupted too."""
        (opposite,) = set(COMMANDS) - {command}
        while count:
            if self.folder.is_mounted == (command == "compress"):
                self.finish(opposite)
            count -= self.kill(command)
            then()
            self.check_nothing_is_lost()
            if self.rng.random() < 1 / 3:
                self.kill(self.rng.choice(COMMANDS))
                then()
                self.check_nothing_is_lost()
            self.finish(self.rng.choice(COMMANDS))


@pytest.fixture(params=[OWNER, {}], ids=["user", "root"])
def scene(request, work, disk, new_folder):
    folder = new_folder(request.param, parent=disk.top / "parent")
    return Scene(work, disk, folder, f"{SEED} {request.node.name}")


@pytest.mark.long
@pytest.mark.timeout(120 + 10 * KILLS)
@pytest.mark.parametrize("command", COMMANDS)
def test_kills(scene, command):
    scene.interrupt_often(command, KILLS // 2, then=lambda: None)


@pytest.mark.long
@pytest.mark.timeout(120 + 10 * CUTS)
@pytest.mark.parametrize("command", COMMANDS)
def test_power_cuts(scene, command):
    scene.interrupt_often(command, CUTS // 2, then=scene.cut_power)


@pytest.mark.long
@pytest.mark.parametrize("command", COMMANDS)
def test_another_program_fills_the_disk(scene, command):
    """It takes every block that comes free."""
    folder = scene.folder
    if command == "uncompress":
        scene.finish("compress")
    assert scene.attempt(command, scene.calls[command] // 3).returncode == KILLED
    with ThreadPoolExecutor() as pool:
        for again in "uncompress --force", "compress":
            scene.disk.fill()
            running = pool.submit(folder.command, *again.split(), folder.path, status=None)
            while not running.done():
                scene.disk.fill()
            done = running.result()
            assert done.returncode == 0 or "space" in done.stderr or "needs" in done.stderr
            scene.check_nothing_is_lost()
    scene.disk.leave_free(29 * MIB)
    scene.finish(command)


@pytest.mark.long
@pytest.mark.parametrize("command", COMMANDS)
def test_writes_find_no_space_from_some_point_on(faults, disk, new_folder, work, command):
    folder = new_folder({}, parent=disk.top / "parent")
    scene, failures = Scene(work, disk, folder, SEED), 0
    (opposite,) = set(COMMANDS) - {command}
    for after in 0, 3, 12, 25:
        scene.finish(opposite)
        faults.fail(["write", "allocate"], after, errno.ENOSPC, FOR_EVER)
        failures += folder.run(FAULTY_BINARY, command, folder.path, status=None).returncode == 1
        faults.stop()
        scene.check_nothing_is_lost()
        scene.finish(command)
    assert failures == 4


@pytest.mark.parametrize("command", COMMANDS)
def test_a_draft_and_a_torn_copy_are_cleared_away(faults, small_folder, command):
    folder, before = small_folder, picture(small_folder.path)
    folder.compress()
    os.chmod(os.environ["PLEATFS_FAULTS"], 0o666)
    faults.only = b"moving/.pleatfs-draft"
    faults.die(["write"], 0)
    faulty = shutil.copy(FAULTY_BINARY, folder.home)
    folder.run(faulty, "uncompress", folder.path, status=-signal.SIGKILL)
    assert any(name.startswith(".pleatfs-draft") for name in os.listdir(folder.aside))
    torn = folder.aside / "sub" / "file"
    torn.write_bytes(bytes(torn.stat().st_size))
    os.utime(torn, ns=(0, before["sub/file"]["mtime_ns"]))
    folder.command(command, folder.path)
    assert_same_tree(picture(folder.path), before)


@pytest.mark.parametrize("daemon_dies", [False, True])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_trial_mount_that_was_left_behind(small_folder, command, daemon_dies):
    folder, before = small_folder, picture(small_folder.path)
    folder.command("init", folder.store)
    folder.run("mkdir", "-m", "1000", folder.aside)
    folder.command("mount", folder.store, folder.aside)
    if daemon_dies:
        kill_daemon(folder)
    folder.command(command, folder.path)
    assert folder.beside == [folder.store.name] * (command == "compress")
    assert_same_tree(picture(folder.path), before)


@pytest.mark.parametrize("command", ["backup", "snapshot"])
def test_a_store_with_half_of_the_files_is_not_copied(small_folder, command):
    folder, dest = small_folder, small_folder.home / "dest"
    folder.compress()
    folder.unmount()
    folder.shell("chmod 700 $1; echo other >$1/top", folder.path)
    folder.command("uncompress", folder.path, status=1)
    assert "not finished" in folder.command(command, folder.store, dest, status=1).stderr
    assert not dest.exists()


@pytest.mark.long
@pytest.mark.timeout(120 + 1800 // STRIDE)
@pytest.mark.parametrize("command", COMMANDS)
def test_a_kill_at_each_call(small_folder, work, command):
    """With few files, most calls are those that change the folder's state."""
    folder, before = small_folder, picture(small_folder.path)
    kill_at = shutil.copy(BUILD / "tests" / "crash" / "kill-at", work)
    for turn, call in enumerate(itertools.count(1 + SEED % STRIDE, STRIDE)):
        print("call", call)
        if command == "uncompress":
            folder.compress()
        done = folder.run(kill_at, call, folder.binary, command, folder.path, status=None)
        for step in COMMANDS[turn % 2:]:
            folder.command(step, folder.path)
            assert_same_tree(picture(folder.path), before)
        assert folder.beside == []
        if done.returncode != KILLED:
            break
    assert done.returncode == 0 and turn > 0
