"""Promise 1, through every way in which Linux lets a program ask for durability."""
import contextlib
import itertools
import mmap
import os

import pytest

from crash.damage import sync
from harness.calls import EXCHANGE, KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE, fallocate, opened, rename
from harness.commands import MIB, PAGE, run
from harness.submit import BYTE, submit
from harness.trees import noise, snapshot

pytestmark = pytest.mark.root

PAGES = 4
OLD, NEW = noise(PAGES * PAGE), BYTE * PAGES * PAGE

# The mount's options, and the flags of the open and of the write, and the call that follows.
ASKING = {
    "O_SYNC": ((), os.O_SYNC, 0, "none"),
    "O_DSYNC": ((), os.O_DSYNC, 0, "none"),
    "RWF_SYNC": ((), 0, os.RWF_SYNC, "none"),
    "RWF_DSYNC": ((), 0, os.RWF_DSYNC, "none"),
    "fsync": ((), 0, 0, "fsync"),
    "fdatasync": ((), 0, 0, "fdatasync"),
    "-o sync": (("sync",), 0, 0, "none"),
}

# A kill is enough to show whether a kernel passes the request on.
ON_EACH_KERNEL = pytest.mark.parametrize(
    "crashing", [pytest.param("kill", marks=pytest.mark.kernel), "power cut"], indirect=True)


@pytest.fixture(params=["kill", "power cut"])
def crashing(request, store_on_disk):
    """A store. Its `with crashing(*options) as file` opens "f" and crashes with it still open."""
    store = store_on_disk(64 * MIB)

    @contextlib.contextmanager
    def block(*options, flags=os.O_RDWR):
        if not store.is_mounted or store.options != options:
            store.close()
            store.mount(*options)
        (store.mnt / "f").write_bytes(OLD)
        sync(store.mnt)
        file = os.open(store.mnt / "f", flags)
        try:
            yield file
            store.kill()
        finally:
            os.closerange(file, file + 1)
        if request.param == "power cut":
            store.disk.cut_power()
            store.disk.restart()
        store.mount(*options)

    store.crashing = block
    return store


@ON_EACH_KERNEL
@pytest.mark.parametrize("engine", ["call", "aio", "uring"])
def test_a_synchronous_write(crashing, engine):
    lost = []
    for way, direct in itertools.product(ASKING, [0, os.O_DIRECT]):
        options, open_flags, write_flags, then = ASKING[way]
        with crashing.crashing(*options, flags=os.O_RDWR | open_flags | direct) as file:
            submit(file, engine, PAGES, flags=write_flags, then=then)
        if (crashing.mnt / "f").read_bytes() != NEW:
            lost.append((way, bool(direct)))
    assert lost == []


def splice(source, file):
    reader, writer = os.pipe()
    os.write(writer, os.read(source, len(NEW)))
    os.splice(reader, file, len(NEW))
    os.close(reader)
    os.close(writer)


OTHER_CHANGES = {
    "copy_file_range": (lambda source, file: os.copy_file_range(source, file, len(NEW)), NEW),
    "unaligned copy": (lambda source, file: os.copy_file_range(source, file, 9, 0, 1),
                       OLD[:1] + NEW[:9] + OLD[10:]),
    "sendfile": (lambda source, file: os.sendfile(file, source, 0, len(NEW)), NEW),
    "splice": (splice, NEW),
    "ftruncate": (lambda _, file: os.ftruncate(file, 10), OLD[:10]),
    "fallocate": (lambda _, file: fallocate(file, 0, 0, len(OLD) + 1), OLD + b"\0"),
    "punch": (lambda _, file: fallocate(file, PUNCH_HOLE | KEEP_SIZE, 0, MIB), bytes(len(OLD))),
    "zero": (lambda _, file: fallocate(file, ZERO_RANGE, 0, len(OLD)), bytes(len(OLD))),
}


@ON_EACH_KERNEL
@pytest.mark.parametrize("way", ["O_DSYNC", "-o sync"])
def test_other_changes_through_a_synchronous_handle(crashing, way):
    options, open_flags, *_ = ASKING[way]
    (crashing.mount(*options).mnt / "source").write_bytes(NEW)
    lost = []
    for name, (change, expected) in OTHER_CHANGES.items():
        with crashing.crashing(*options, flags=os.O_WRONLY | open_flags) as file:
            with opened(crashing.mnt / "source", os.O_RDONLY) as source:
                change(source, file)
        if (crashing.mnt / "f").read_bytes() != expected:
            lost.append(name)
    assert lost == []


@ON_EACH_KERNEL
@pytest.mark.parametrize("way", ["msync", "fsync", "the manual's recipe"])
def test_a_dirty_mapping(crashing, way):
    with crashing.crashing() as file:
        mapping = mmap.mmap(file, 0)
        mapping[:] = NEW
        if way == "msync":
            mapping.flush()
        elif way == "fsync":
            sync(crashing.mnt / "f")
        else:
            run("find", crashing.mnt, "-type", "f", "-exec", "sync", "{}", "+")
    mapping.close()
    assert (crashing.mnt / "f").read_bytes() == NEW


NAME_CHANGES = {
    "create": lambda top: (top / "made").touch(),
    "mkdir": lambda top: (top / "folder").mkdir(),
    "mknod": lambda top: os.mkfifo(top / "fifo"),
    "symlink": lambda top: (top / "symlink").symlink_to("made"),
    "link": lambda top: os.link(top / "made", top / "link"),
    "rename": lambda top: (top / "link").rename(top / "folder" / "link"),
    "exchange": lambda top: rename(top / "fifo", top / "symlink", EXCHANGE),
    "chmod": lambda top: (top / "made").chmod(0o600),
    "truncate": lambda top: os.truncate(top / "made", 7),
    "setxattr": lambda top: os.setxattr(top / "made", "user.a", b"b"),
    "removexattr": lambda top: os.removexattr(top / "made", "user.a"),
    "unlink": lambda top: (top / "folder" / "link").unlink(),
    "rmdir": lambda top: (top / "folder").rmdir(),
}


@pytest.mark.parametrize("option", ["dirsync", "sync", "async"])
def test_a_change_of_names(crashing, option):
    """Without either option, the program syncs the directory."""
    lost = []
    for name, change in NAME_CHANGES.items():
        with crashing.crashing(option):
            change(crashing.mnt)
            if option == "async":
                sync(crashing.mnt)
            expected = snapshot(crashing.mnt)
        if snapshot(crashing.mnt) != expected:
            lost.append(name)
    assert lost == []
