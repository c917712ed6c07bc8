"""Random changes of every kind on a full disk never take the room that deleting needs.

PLEATFS_FULL_RUNS sets how many runs there are. They take the hosts in turn; on the one called
"capped" the disk has room, and the store has a size. PLEATFS_VARIANT is in harness/variants.py.
"""
import contextlib
import errno
import itertools
import os
import random
import shutil

import pytest

from crash.accounts import remove_all
from crash.damage import sync
from crash.filling import BLOCK, fill_through, holds_blocks, hollow_environment
from crash.watching import at_most
from harness import variants
from harness.calls import (EXCHANGE, KEEP_SIZE, PUNCH_HOLE, WHITEOUT, ZERO_RANGE, fallocate,
                           opened, rename)
from harness.commands import KIB, MIB, PAGE
from harness.trees import prose

pytestmark = pytest.mark.root

HOSTS = ["ext4", "xfs", "btrfs", "tmpfs", "hollow", "capped"]
RUNS = int(os.environ.get("PLEATFS_FULL_RUNS", len(HOSTS)))
FILE_BYTES = 512 * KIB
TEXT = prose(FILE_BYTES)


class File:
    def __init__(self):
        self.content, self.xattrs = bytearray(), {}

    def put(self, at, content):
        if content:
            self.content.extend(bytes(max(0, at - len(self.content))))
            self.content[at:at + len(content)] = content


class Changes:
    """Each change is made to the mount, and then to `files` if it was accepted."""

    def __init__(self, store, rng):
        self.store, self.rng = store, rng
        self.files, self.others, self.folders = {}, [], [store.mnt]
        self.numbers = itertools.count()
        self.orphans = contextlib.ExitStack()

    def new_path(self):
        name = f"{self.rng.getrandbits(32):x}-{next(self.numbers)}"
        return self.rng.choice(self.folders) / name.ljust(self.rng.choice([0, 40, 255]), "x")

    def pick(self):
        path = self.rng.choice(list(self.files))
        return path, self.files[path]

    def span(self, end):
        at, size = self.rng.randrange(end + 1), self.rng.choice([1, PAGE, 3 * PAGE + 1, 100 * KIB])
        return at - at % self.rng.choice([1, PAGE]), size

    def create(self):
        path = self.new_path()
        path.touch()
        self.files[path] = File()

    def write(self):
        (path, file), (at, size) = self.pick(), self.span(FILE_BYTES)
        content = self.rng.choice([BLOCK, BLOCK, TEXT])[self.rng.randrange(100 * KIB):][:size]
        with opened(path) as descriptor:
            file.put(at, content[:os.pwrite(descriptor, content, at)])

    def copy(self):
        (source, original), (target, file) = self.pick(), self.pick()
        if original is not file:
            with opened(source) as left, opened(target) as right:
                file.put(0, original.content[:os.copy_file_range(left, right, FILE_BYTES, 0, 0)])

    def truncate(self):
        (path, file), (size, _) = self.pick(), self.span(FILE_BYTES)
        os.truncate(path, size)
        file.content = file.content[:size].ljust(size, b"\0")

    def zero(self):
        path, file = self.pick()
        at, size = self.span(len(file.content))
        old = file.content[at:at + size]
        with opened(path) as descriptor:
            try:
                fallocate(descriptor, self.rng.choice([PUNCH_HOLE, ZERO_RANGE]) | KEEP_SIZE,
                          at, size)
            except OSError:
                # As on ext4, a refusal may come after a part of the range was zeroed.
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
                new = os.pread(descriptor, size, at)
                assert all(now in (0, before) for now, before in zip(new, old, strict=True))
                file.put(at, new)
                raise
        file.put(at, bytes(len(old)))

    def allocate(self):
        (path, file), (at, size) = self.pick(), self.span(FILE_BYTES)
        with opened(path) as descriptor:
            fallocate(descriptor, KEEP_SIZE, at, size)
            with never_refused():
                assert os.pwrite(descriptor, BLOCK[:size], at) == size
        file.put(at, BLOCK[:size])

    def rename(self):
        (path, _), target = self.pick(), self.new_path()
        flags = self.rng.choice([0, 0, 0, WHITEOUT])
        rename(path, target, flags)
        self.files[target] = self.files.pop(path)
        self.others += [path] if flags else []

    def exchange(self):
        (left, one), (right, other) = self.pick(), self.pick()
        rename(left, right, EXCHANGE)
        self.files[left], self.files[right] = other, one

    def link(self):
        (path, file), target = self.pick(), self.new_path()
        os.link(path, target)
        self.files[target] = file

    def symlink(self):
        path = self.new_path()
        path.symlink_to(self.rng.randbytes(self.rng.choice([10, 2000])).hex())
        self.others.append(path)

    def mkdir(self):
        path = self.store.mnt / f"folder{next(self.numbers)}"
        path.mkdir()
        self.folders.append(path)

    def set_xattr(self):
        (path, file), name = self.pick(), f"user.{self.rng.randrange(2)}"
        value = self.rng.randbytes(self.rng.choice([1, 3000, 60_000]))
        os.setxattr(path, name, value)
        file.xattrs[name] = value

    def remove_xattr(self):
        path, file = self.pick()
        for name in list(file.xattrs)[:1]:
            os.removexattr(path, name)
            del file.xattrs[name]

    def set_numbers(self):
        path, _ = self.pick()
        os.chown(path, self.rng.getrandbits(31), self.rng.getrandbits(31))
        os.utime(path, ns=(self.rng.getrandbits(62), self.rng.getrandbits(62)))

    def chmod(self):
        with never_refused():
            self.pick()[0].chmod(self.rng.getrandbits(9))

    def unlink(self):
        if len(self.files) > 20:
            path, _ = self.pick()
            if self.rng.random() < 0.1:
                self.orphans.enter_context(opened(path))
            with never_refused():
                path.unlink()
            del self.files[path]

    def sync(self):
        with never_refused():
            sync(self.store.mnt)

    def check(self):
        found = {path for folder in self.folders for path in folder.iterdir()}
        assert found == {*self.files, *self.others, *self.folders[1:], self.store.mnt / "big"}
        for path, file in self.files.items():
            is_whole = path.read_bytes() == file.content
            assert is_whole, path
            assert {name: os.getxattr(path, name) for name in os.listxattr(path)} == file.xattrs


KINDS = [Changes.create, Changes.write, Changes.copy, Changes.truncate, Changes.zero,
         Changes.allocate, Changes.rename, Changes.exchange, Changes.link, Changes.symlink,
         Changes.mkdir, Changes.set_xattr, Changes.remove_xattr, Changes.set_numbers,
         Changes.chmod, Changes.unlink, Changes.sync]


@contextlib.contextmanager
def never_refused():
    try:
        yield
    except OSError as error:
        raise AssertionError("this must work on a full disk") from error


def make_changes(changes, kinds, count):
    """Stops early once a few have been refused."""
    refusals = 0
    for _ in range(count):
        try:
            changes.rng.choice(kinds)(changes)
        except OSError as error:
            assert error.errno == errno.ENOSPC
            refusals += 1
            if refusals == 8:
                return


def interrupt(changes):
    store, event = changes.store, changes.rng.choice(["remount", "kill", "optimize", "snapshot"])
    print(event)
    changes.orphans.close()
    if event == "remount":
        store.remount()
    elif event == "kill":
        changes.sync()
        store.kill()
        store.mount()
    else:
        snapshot = store.disk.top / "snapshot"
        shutil.rmtree(snapshot, ignore_errors=True)
        args = ["--level", 1, store.mnt] if event == "optimize" else [store.mnt, snapshot]
        done = store.command(event, *args, status=None)
        assert done.returncode == 0 or "space" in done.stderr.lower(), done.stderr


@pytest.mark.parametrize("seed, variant", [
    pytest.param(seed, variant, id=f"{HOSTS[seed % len(HOSTS)]}-{seed}-{variant}")
    for seed, variant in [*((seed, variants.USUAL) for seed in range(RUNS)),
                          *((0, variant) for variant in variants.EXTRA)]])
def test_it_ends_empty_and_writable(store_on_disk, seed, variant):
    host, rng = HOSTS[seed % len(HOSTS)], random.Random(seed)
    size = rng.choice([48, 64]) * MIB
    if host == "capped":
        store = store_on_disk(4 * size, "ext4")
        store.command("policy", "--size", size, store.path)
        with at_most(store, size):
            fill_and_empty(variants.apply(store, variant), rng, size, crowd=False)
    else:
        store = (store_on_disk(size, "ext4", env=hollow_environment()) if host == "hollow"
                 else store_on_disk(size, host))
        fill_and_empty(variants.apply(store, variant), rng, size, crowd=True)


def fill_and_empty(store, rng, size, crowd):
    """With `crowd`, another program takes what is left of the disk."""
    store.mount()
    changes, big = Changes(store, rng), store.mnt / "big"
    with changes.orphans:
        make_changes(changes, [Changes.create], 100)
        make_changes(changes, [Changes.write], 200)
        make_changes(changes, KINDS, 200)
        for turn in range(3):
            fill_through(big)
            if turn == 0 and crowd:
                store.disk.fill()
            for kinds in rng.sample(KINDS, 1), rng.sample(KINDS, 3), KINDS:
                print([kind.__name__ for kind in kinds])
                make_changes(changes, kinds, 120)
            interrupt(changes)
        big_bytes = fill_through(big)
    store.remount()
    changes.check()
    assert holds_blocks(big, big_bytes)

    for path in rng.sample(list(changes.files), len(changes.files)):
        path.unlink()
    remove_all(store.mnt)
    shutil.rmtree(store.disk.top / "snapshot", ignore_errors=True)
    store.disk.sync()
    assert fill_through(store.mnt / "after") > size - 36 * MIB
    (store.remount().mnt / "after").unlink()
    assert os.listdir(store.remount().mnt) == []
    assert store.stats()["metadata_copy"] == "current"
    assert store.verify()["damaged"] == []
