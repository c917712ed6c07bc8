"""A source, a destination, and other filesystems that show a directory."""
import contextlib
import os
import subprocess

import pytest

from harness.commands import run, wait_for
from harness.mounts import detach, mount_at

SFTP_SERVER = "/usr/lib/openssh/sftp-server"


@pytest.fixture
def source(work):
    (work / "source").mkdir()
    return work / "source"


@pytest.fixture
def out(work):
    return work / "out"


@pytest.fixture
def show(work):
    """show(KIND, DIRECTORY) mounts a filesystem that is kept in DIRECTORY. Needs root."""
    def stop(child):
        child.kill()
        child.wait()

    def start(*argv, **popen):
        child = subprocess.Popen(argv, **popen)
        cleanup.callback(stop, child)
        return child

    def sshfs(real, point):
        """The server is at the other end of two pipes, so no network is involved."""
        server = start(SFTP_SERVER, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        start("sshfs", "-f", "-o", "passive", f":{real}", point,
              stdin=server.stdout, stdout=server.stdin)
        server.stdin.close()
        server.stdout.close()

    def overlay(real, point):
        for name in "lower", "scratch":
            (work / name).mkdir()
        run("mount", "-t", "overlay", "-o",
            f"lowerdir={work}/lower,upperdir={real},workdir={work}/scratch", "overlay", point)

    def bindfs(real, point, *options):
        start("bindfs", "-f", *options, real, point)

    def gocryptfs(real, point, *options):
        quiet = ["gocryptfs", "-q", "-extpass", "echo test"]
        run(*quiet, "-init", "-scryptn", "10", real)
        start(*quiet, "-fg", "-nosyslog", *options, real, point)

    def ntfs(real, point):
        (real / "image").touch()
        os.truncate(real / "image", 100 << 20)
        run("/sbin/mkntfs", "-qFf", real / "image")
        run("mount", "-t", "ntfs-3g", "-o", "loop,permissions", real / "image", point)

    def mount(kind, real, *options):
        point = work / f"{kind} view"
        point.mkdir()
        {"sshfs": sshfs, "overlay": overlay, "bindfs": bindfs,
         "gocryptfs": gocryptfs, "ntfs-3g": ntfs}[kind](real, point, *options)
        wait_for(lambda: mount_at(point), kind)
        cleanup.callback(detach, point)
        return point

    with contextlib.ExitStack() as cleanup:
        yield mount
