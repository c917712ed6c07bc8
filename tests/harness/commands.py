"""Running programs, the one under test above all.

PLEATFS names the binary, so that the same tests run on a sanitizer's build.
"""
import contextlib
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PLEATFS_BUILD", ROOT / "build")).resolve()
BINARY = Path(os.environ.get("PLEATFS", BUILD / "pleatfs")).resolve()

KIB, MIB, GIB, TIB = (1 << shift for shift in (10, 20, 30, 40))
PAGE = 4 * KIB

# Arguments of run() for two users that every system has: nobody and daemon.
OWNER = {"user": 65534, "group": 65534, "extra_groups": []}
STRANGER = {"user": 1, "group": 1, "extra_groups": []}


def run(*argv, status=0, timeout=100, **popen):
    """Runs a program to its end. Unless `status` is None, it must exit with that."""
    argv = [os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in argv]
    if "input" not in popen:
        popen.setdefault("stdin", subprocess.DEVNULL)
    popen.setdefault("stdout", subprocess.PIPE)
    done = subprocess.run(argv, stderr=subprocess.PIPE, timeout=timeout, encoding="utf-8",
                          errors="surrogateescape", **popen)
    assert status in (None, done.returncode), (
        f"{shlex.join(argv)} exited with {done.returncode}, not {status}\n"
        f"{done.stdout}{done.stderr}")
    return done


def shell(script, *args, **options):
    """Runs a bash script that stops at its first failure. `args` are $1, $2..."""
    return run("bash", "-euo", "pipefail", "-c", script, "bash", *args, **options)


def ignoring(*ignored):
    """Arguments of Popen for a child that ignores just these of SIGINT and SIGHUP.

    Otherwise it ignores what the tests do, under nohup or in the background of a script.
    """
    def prepare():
        for number in signal.SIGINT, signal.SIGHUP:
            signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)

    return {"preexec_fn": prepare}


def pleatfs(*args, **options):
    return run(BINARY, *args, **options)


def refusal(*args, status=1, binary=BINARY, **options):
    """Runs a command that must fail, and returns the one line that it prints."""
    done = run(binary, *args, status=status, **options)
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    assert line.startswith("pleatfs: ")
    return line


@contextlib.contextmanager
def acting_as(who):
    """Root makes its own system calls as OWNER or STRANGER for a while."""
    groups = os.getgroups()
    os.setgroups(who["extra_groups"])
    os.setegid(who["group"])
    os.seteuid(who["user"])
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(groups)


def wait_for(condition, what, seconds=30):
    """Returns the first true value of condition()."""
    deadline, pause = time.monotonic() + seconds, 0.001
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def du(path):
    """The bytes that a tree takes on its disk. A file may go while du(1) looks."""
    return int(run("du", "-sB1", path, status=None).stdout.split()[0])
