"""A store and the daemon that serves it."""
import contextlib
import fcntl
import json
import os
import signal
import subprocess
from pathlib import Path

from harness.calls import opened
from harness.commands import BINARY, du, run, wait_for
from harness.mounts import abort, mount_at
from harness.trees import snapshot


def holders(path):
    """The ids of the processes, other than this one, that have `path` open."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with contextlib.suppress(OSError):
                    if descriptor.readlink() == path:
                        found.add(int(process.name))
    return found - {os.getpid()}


class Store:
    """`path` is the backing directory, and `mnt` is where mount() puts it.

    `popen` (env=, user=, cwd=...) applies to every command that this object runs.
    """

    def __init__(self, path, mnt, binary=BINARY, **popen):
        self.path, self.mnt, self.binary, self.popen = Path(path), Path(mnt), binary, popen
        self.log_path = self.mnt.with_name(self.mnt.name + ".log")
        self.daemon = None
        self.options = ()

    def command(self, *args, **options):
        return run(self.binary, *args, **self.popen | options)

    def init(self, *flags):
        self.command("init", *flags, self.path)
        return self

    @property
    def is_mounted(self):
        return mount_at(self.mnt) is not None

    @property
    def is_free(self):
        """No process has the store, even to read it."""
        with opened(self.path, os.O_RDONLY) as directory:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
        return False

    @property
    def log(self):
        """What the daemons that mount() started have printed."""
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def mount(self, *options, **popen):
        """Starts `mount -f` as a child, so that its log and its exit status can be checked.

        Like any daemon it calls setsid(2). That gives it a scheduling group of its own, so other
        tests cannot starve its optimizer, which runs at idle priority.
        """
        assert not self.daemon
        self.options = options
        flags = ["-o", ",".join(options)] if options else []
        with self.log_path.open("ab") as log:
            self.daemon = subprocess.Popen(
                [self.binary, "mount", "-f", *flags, self.path, self.mnt], start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.popen | popen)
        wait_for(lambda: self.is_mounted or self.daemon.poll() is not None, "the mount")
        assert self.daemon.poll() is None, f"mount failed:\n{self.log}"
        with contextlib.suppress(PermissionError):
            os.statvfs(self.mnt)
        return self

    def wait(self, status=0):
        """Waits for the end of the daemon that mount() started."""
        if self.daemon:
            ended = self.daemon.wait(timeout=60)
            self.daemon = None
            assert status in (None, ended), f"the daemon exited with {ended}:\n{self.log}"

    def unmount(self):
        self.command("unmount", self.mnt)
        self.wait()

    def remount(self, *options):
        """With the options of the last mount, unless others are given."""
        self.unmount()
        return self.mount(*(options or self.options))

    def kill(self):
        """Crashes the daemon and clears its mountpoint."""
        self.daemon.kill()
        self.wait(-signal.SIGKILL)
        self.detach()

    def detach(self):
        while self.is_mounted:
            run("fusermount3", "-uz", self.mnt)

    def abort(self):
        """Kills whatever serves this store, which frees every caller that waits for it."""
        if self.daemon:
            self.daemon.kill()
        for pid in holders(self.path / "lock"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if self.is_mounted:
            abort(self.mnt)

    def close(self):
        """Unmounts in good order if it can, and by force otherwise."""
        try:
            if self.is_mounted:
                self.command("unmount", self.mnt)
            self.wait()
        except BaseException:
            self.abort()
            self.detach()
            raise

    @property
    def target(self):
        return self.mnt if self.is_mounted else self.path

    def stats(self, target=None):
        return json.loads(self.command("stats", "--json", target or self.target).stdout)

    def verify(self, *flags, status=0):
        report = self.command("verify", "--json", *flags, self.target, status=status)
        return json.loads(report.stdout)

    def status(self, *flags, target=None, **options):
        report = self.command("status", "--json", *flags, target or self.target, **options)
        (only,) = json.loads(report.stdout)["stores"]
        return only

    def optimize(self, *flags, target=None, **options):
        report = self.command("optimize", "--json", *flags, target or self.target, **options)
        return json.loads(report.stdout)

    def figure(self, file, key):
        """A number that /proc keeps for the daemon."""
        lines = Path(f"/proc/{self.daemon.pid}/{file}").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.daemon.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def du(self):
        return du(self.path)

    def contents(self, without=None):
        """Every byte and time of the backing directory, to show that nothing changed."""
        entries = snapshot(self.path)
        entries.pop(without, None)
        return entries, self.path.stat().st_mtime_ns

    def flip(self, content):
        """Damages the one place where the packs hold `content`, which must not compress."""
        (pack,) = [pack for pack in self.packs() if content in pack.read_bytes()]
        with pack.open("r+b") as file:
            file.seek(file.read().index(content))
            file.write(bytes([content[0] ^ 1]))

    def packs(self):
        return sorted(path for path in (self.path / "packs").rglob("*") if path.is_file())


class PlainDirectory:
    """Stands in for a mounted Store under `pytest --plain`, which checks a test itself."""

    def __init__(self, mnt):
        self.mnt = mnt

    def remount(self, *options):
        return self
