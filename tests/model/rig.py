"""Runs the processes of the model test, and watches that none of them hangs."""
import contextlib
import ctypes
import mmap
import os
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness.commands import BUILD, run

WORKERS = 4
PATIENCE_SECONDS = float(os.environ.get("PLEATFS_PATIENCE", 60))


class Hang(AssertionError):
    pass


class Board(ctypes.Structure):
    """`struct board` of ledger.h."""
    _fields_ = [*((name, ctypes.c_long) for name in "stop may_fill dying hold refusals".split()),
                ("steps", ctypes.c_long * WORKERS)]


class Process(subprocess.Popen):
    """Its output goes to a file, so that it never waits for a reader."""

    def __init__(self, *argv, **popen):
        self.output_file = tempfile.TemporaryFile("w+", errors="replace")
        super().__init__([str(word) for word in argv], stdin=subprocess.DEVNULL,
                         stdout=self.output_file, stderr=subprocess.STDOUT, **popen)

    def output(self):
        with self.output_file as file:
            file.seek(0)
            return file.read()


def kernel_stacks(process):
    """Where each thread of a process waits in the kernel."""
    threads = Counter()
    for task in Path(f"/proc/{process.pid}/task").glob("*"):
        with contextlib.suppress(OSError):
            name, state = (task / "stat").read_text().partition("(")[2].rsplit(") ", 1)
            stack = task / "stack" if (task / "stack").exists() else task / "wchan"
            calls = [line.split()[-1].partition("+")[0] for line in stack.read_text().splitlines()]
            threads[f"{name}, state {state[0]}: {' < '.join(calls[:8])}"] += 1
    return "\n".join([" ".join(map(str, process.args)),
                      *(f"  {count} x {thread}" for thread, count in threads.items())])


class Rig:
    """The workers on `store.mnt`. They run as the user who mounts the store."""

    def __init__(self, folder, store):
        self.store = store
        self.program = shutil.copy(BUILD / "tests/model/model-worker", folder)
        self.ledger = folder / "ledger"
        self.processes, self.workers = [], {}
        self.totals = Counter()
        with self.ledger.open("w+b") as file:
            os.fchmod(file.fileno(), 0o666)
            file.truncate(mmap.PAGESIZE)
            self.board = Board.from_buffer(mmap.mmap(file.fileno(), mmap.PAGESIZE))

    def start(self, *argv):
        self.processes = [process for process in self.processes if process.poll() is None]
        self.processes.append(Process(*argv, **self.store.popen))
        return self.processes[-1]

    def finish(self, process, statuses=(0,)):
        """Waits for a process, and returns what it printed."""
        self.await_exit(process)
        output = process.output()
        assert process.returncode in statuses, (
            f"{' '.join(process.args)} exited with {process.returncode}:\n{output}")
        return output

    def await_exit(self, process):
        try:
            process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self.report_hang(f"{' '.join(map(str, process.args))} does not end")

    def model(self, command, directory=None):
        """Runs one of the commands that main.c lists."""
        return self.finish(
            self.start(self.program, self.ledger, directory or self.store.mnt, command))

    def start_workers(self, order, mix, seed, may_fill):
        """Each has opened its files before the next one starts."""
        board = self.board
        board.stop, board.dying, board.hold, board.may_fill = False, False, False, may_fill
        self.workers = {}
        for index in order:
            board.steps[index] = 0
            self.workers[index] = self.start(self.program, self.ledger, self.store.mnt, "work",
                                             index, mix, seed)
            self.work_until(lambda: board.steps[index])

    def work_until(self, condition):
        """Lets the workers run. Each must keep taking steps."""
        steps, moved_at = list(self.board.steps), [time.monotonic()] * WORKERS
        while not condition():
            time.sleep(0.01)
            for index, worker in self.workers.items():
                assert worker.poll() is None, (
                    f"worker {index} exited with {worker.returncode}:\n{worker.output()}")
                if self.board.steps[index] != steps[index]:
                    steps[index], moved_at[index] = self.board.steps[index], time.monotonic()
                elif time.monotonic() - moved_at[index] > PATIENCE_SECONDS:
                    self.report_hang(f"worker {index} takes no step")

    def work(self, steps, meanwhile=lambda: None):
        """The slowest worker takes at least half of its share of the steps."""
        def is_done():
            meanwhile()
            taken = [now - then for now, then in zip(self.board.steps, before)]
            return sum(taken) >= steps and min(taken) >= steps // (2 * WORKERS)

        before = list(self.board.steps)
        self.work_until(is_done)

    def work_beside(self, process):
        deadline = time.monotonic() + PATIENCE_SECONDS
        self.work_until(lambda: process.poll() is not None or time.monotonic() > deadline)
        if process.poll() is None:
            self.report_hang(f"{' '.join(process.args)} does not end")

    def stop_workers(self):
        self.board.stop = True
        for worker in self.workers.values():
            for line in self.finish(worker).splitlines():
                count, name = line.split(" ", 1)
                self.totals[name] += int(count)

    def report_hang(self, what):
        stuck = [process for process in (self.store.daemon, *self.processes)
                 if process and process.poll() is None]
        history = run(self.program, self.ledger, self.store.mnt, "history").stderr
        raise Hang("\n".join([f"after {PATIENCE_SECONDS:g} s, {what}", history,
                              *map(kernel_stacks, stuck)]))

    def abort(self):
        """Frees the mount by force, and ends every process that used it."""
        self.board.dying = self.board.stop = True
        self.store.abort()
        for process in self.processes:
            process.kill()
        for process in self.processes:
            process.wait(PATIENCE_SECONDS)
        self.store.detach()
        self.store.wait(None)
