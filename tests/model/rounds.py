"""The rounds of the model test: what happens beside the workers, and how it ends for them."""
import os
import random
import shutil
import signal
from collections import Counter
from typing import NamedTuple

from harness.store import Store
from model.rig import WORKERS

STEPS = int(os.environ.get("PLEATFS_MODEL_STEPS", 3000))


class Plan(NamedTuple):
    mix: str  # as in mixes.c
    beside: str  # nothing, optimize, snapshot or fill
    ending: str  # stop, unmount or kill


PLANS = [Plan(*words.split()) for words in (
    "everything nothing unmount", "everything nothing kill",
    "everything optimize stop", "everything optimize kill",
    "everything snapshot stop", "everything snapshot kill",
    "everything fill unmount", "everything fill kill",
    "some nothing unmount", "some optimize stop", "some nothing kill",
    "one-page nothing unmount", "seeking nothing kill", "in-flight nothing kill",
    "appending nothing kill", "synchronous nothing kill")]


class Rounds:
    """Plays rounds on the rig's store, which lies on `disk`."""
    CRASH_CHECK = "check-crashed"

    def __init__(self, rig, disk, seed):
        self.rig, self.store, self.disk = rig, rig.store, disk
        self.rng = random.Random(seed)
        self.totals = Counter()
        self.plan = None

    def begin(self):
        self.mount()
        self.rig.model("create")
        self.rig.model("adopt")

    def shuffled(self, plans):
        return self.rng.sample(plans, len(plans))

    def play(self, plan):
        self.plan = plan
        rig, fills = self.rig, plan.beside == "fill"
        order = range(WORKERS)
        if plan.mix in ("everything", "some"):
            order = self.shuffled(order)
        rig.start_workers(order, plan.mix, self.rng.getrandbits(32), may_fill=fills)
        self.work()
        if plan.beside == "optimize":
            self.optimize()
        elif plan.beside == "snapshot":
            self.snapshot()
        elif fills:
            self.fill()

        is_loud = False
        if plan.ending == "kill":
            self.kill(plan)
        else:
            rig.stop_workers()
            if plan.ending == "unmount":
                is_loud = self.unmount(may_lose=fills)
        if plan.ending != "stop":
            os.truncate(self.disk.top / "filler", 0)
            self.mount()

        if plan.ending == "kill":
            rig.model(self.CRASH_CHECK)
        else:
            lost = int(rig.model("check"))
            assert is_loud or not lost, f"{lost} wrong bytes from mappings, and unmount exited 0"
            self.totals["mapped bytes lost loudly"] += lost
        if plan.beside == "snapshot":
            self.check_snapshot()
        rig.model("adopt")
        self.totals["rounds"] += 1

    def work(self, **options):
        self.rig.work(self.rng.randrange(STEPS // 4, STEPS), **options)

    def pleatfs(self, *args):
        return self.rig.start(self.store.binary, *args)

    def start_optimize(self):
        flags = self.rng.choice([["--level", 1], ["--level", 3], ["--no-solid"]])
        return self.pleatfs("optimize", *flags, self.store.mnt)

    def optimize(self):
        job = self.start_optimize()
        self.rig.work_beside(job)
        self.rig.finish(job)
        self.totals["optimizes"] += 1
        self.work()

    @property
    def copy(self):
        """The snapshot. It shares the store's disk, and so its packs."""
        store = self.store
        return Store(store.path.with_name("snapshot"), store.mnt.with_name("snapshot.mnt"),
                     store.binary, **store.popen)

    def snapshot(self):
        """It must hold what a crash could have left at its start, or later."""
        self.rig.board.hold = True
        job = self.pleatfs("snapshot", self.store.mnt, self.copy.path)
        self.rig.work_beside(job)
        self.rig.finish(job)
        self.rig.work(STEPS // 8)

    def check_snapshot(self):
        copy = self.copy
        copy.mnt.mkdir(exist_ok=True)
        shutil.chown(copy.mnt, self.store.popen.get("user", 0))
        self.rig.finish(self.pleatfs("verify", copy.path))
        try:
            self.rig.model("check-crashed", copy.mount("ro").mnt)
        finally:
            copy.close()
        shutil.rmtree(copy.path)
        self.totals["snapshots"] += 1

    def fill(self):
        """Takes each block that comes free, until calls are refused. Sometimes it relents."""
        board, before = self.rig.board, self.rig.board.refusals
        for _ in range(100):
            self.work(meanwhile=self.disk.fill)
            if board.refusals > before:
                break
        assert board.refusals > before, "the disk is full, and no call was refused"
        if self.rng.random() < 0.5:
            os.truncate(self.disk.top / "filler", 0)
            self.work()
        self.totals["full disks"] += 1

    def kill(self, plan):
        rig, store = self.rig, self.store
        job = self.start_optimize() if plan.beside == "optimize" else None
        rig.work(self.rng.randrange(STEPS // 8))
        rig.board.dying = True
        store.daemon.kill()
        rig.await_exit(store.daemon)
        store.wait(-signal.SIGKILL)
        rig.stop_workers()
        if job:
            rig.finish(job, statuses=(0, 1))
        rig.finish(self.pleatfs("unmount", store.mnt))
        assert not store.is_mounted, "pleatfs unmount left the mountpoint of a killed daemon"
        self.totals["kills"] += 1

    def unmount(self, may_lose):
        """Returns whether it reported a loss."""
        statuses = (0, 1) if may_lose else (0,)
        command = self.pleatfs("unmount", self.store.mnt)
        output = self.rig.finish(command, statuses)
        assert not self.store.is_mounted, output
        self.rig.await_exit(self.store.daemon)
        assert self.store.daemon.returncode in statuses
        self.store.wait(None)
        self.totals["unmounts"] += 1
        return command.returncode == 1

    def mount(self):
        self.store.mount()
        self.rig.finish(self.pleatfs("verify", self.store.mnt))


class PlainRounds(Rounds):
    """The same on the disk's own filesystem, to check the test. A power cut is its kill."""
    CRASH_CHECK = "check-ext4"

    def optimize(self):
        self.work()

    snapshot = optimize

    def check_snapshot(self):
        pass

    def kill(self, plan):
        # A sync that races with the shutdown ioctl may succeed without having reached the disk.
        self.rig.board.hold = self.rig.board.dying = True
        self.disk.cut_power()
        self.rig.stop_workers()
        self.disk.restart()
        self.totals["kills"] += 1

    def unmount(self, may_lose):
        self.disk.restart()
        self.totals["unmounts"] += 1
        return False

    def mount(self):
        pass
