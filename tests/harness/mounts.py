"""The mount table, and a private one for each test process."""
import ctypes
import os
import re
from pathlib import Path
from typing import NamedTuple

CLONE_NEWNS = 0x20000
MS_REC, MS_PRIVATE = 1 << 14, 1 << 18
MNT_FORCE, MNT_DETACH = 1, 2

libc = ctypes.CDLL(None, use_errno=True)


class Mount(NamedTuple):
    point: Path
    type: str
    source: str
    options: set


def checked(result):
    """The result of a libc call, with -1 turned into OSError."""
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def unescape(field):
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field))


def mount_table():
    table = []
    for line in Path("/proc/thread-self/mounts").read_bytes().splitlines():
        source, point, kind, options = map(unescape, line.split(b" ")[:4])
        table.append(Mount(Path(point), kind, source, set(options.split(","))))
    return table


def mount_at(path):
    """The topmost mount on `path`, or None. It does not touch the path, so it cannot hang."""
    return next((mount for mount in reversed(mount_table()) if mount.point == Path(path)), None)


def detach(path):
    checked(libc.umount2(os.fsencode(path), MNT_DETACH))


def abort(path):
    """As root, fails every request of a FUSE mount."""
    libc.umount2(os.fsencode(path), MNT_FORCE)


def enter_private_namespace():
    """From here on, what this process mounts is seen by itself and its children alone."""
    checked(libc.unshare(CLONE_NEWNS))
    checked(libc.mount(None, b"/", None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None))
    # Our copy of somebody else's mount would keep its daemon alive after they unmount it.
    for mount in reversed(mount_table()):
        if mount.type == "fuse.pleatfs":
            libc.umount2(os.fsencode(mount.point), MNT_DETACH)
