"""Seeded changes to a mount, and every tree that they have made it pass through.

One thread makes the changes, so after a crash the mount must show one of those trees, and none
older than the last that was synced.
"""
import bisect
import contextlib
import errno
import itertools
import os
import random
import shutil
import stat
from collections import Counter
from typing import Callable, NamedTuple

from harness import calls
from harness.calls import opened
from harness.commands import MIB, PAGE
from harness.trees import noise, prose, walk

MATERIAL = (prose(200_000) + noise(300_000) + bytes(30_000) + noise(500_000, 1)) * 5
NOTE = "user.note"
FOLDERS, NAMES = ["x", "y", "z"], "abcde"


class Node(NamedTuple):
    """`identity` is the same for the names of one file."""
    identity: object
    mode: int
    content: bytes = b""
    note: bytes = b""


class Moment(NamedTuple):
    """on_the_way(TREE) gives the tree of the change, partly done, that is most like TREE."""
    tree: dict
    label: str = "start"
    on_the_way: Callable | None = None


def read_tree(top):
    tree = {}
    for path in walk(top):
        status, content, note = os.lstat(path), b"", b""
        if stat.S_ISLNK(status.st_mode):
            content = os.fsencode(os.readlink(path))
        elif stat.S_ISREG(status.st_mode):
            with open(path, "rb") as file:
                content = file.read()
            note = os.getxattr(path, NOTE) if os.listxattr(path) else b""
        tree[os.path.relpath(path, top)] = Node(status.st_ino, status.st_mode, content, note)
    return tree


def comparable(tree):
    links = Counter(node.identity for node in tree.values())
    return {name: node._replace(identity=links[node.identity]) for name, node in tree.items()}


def differences(one, other):
    one, other = comparable(one), comparable(other)
    return sorted(name for name in one | other if one.get(name) != other.get(name))


def check_is_among(tree, moments):
    """The first of `moments` must be complete; the change to any other may be partly done."""
    wanted = comparable(tree)
    candidates = itertools.chain(
        (moment.tree for moment in moments),
        (moment.on_the_way(tree) for moment in moments[1:] if moment.on_the_way))
    if not any(comparable(candidate) == wanted for candidate in candidates):
        nearest = min(moments, key=lambda moment: len(differences(moment.tree, tree)))
        raise AssertionError(
            f"the tree is of none of {len(moments)} moments. The nearest, {nearest.label},"
            f" differs in {differences(nearest.tree, tree)}."
            f" The last are {[moment.label for moment in moments[-30:]]}")


def patched(content, offset, patch):
    if not patch:
        return content
    return content[:offset].ljust(offset, b"\0") + patch + content[offset + len(patch):]


def with_node(tree, name, **fields):
    node = tree[name]._replace(**fields)
    return {other: node if old.identity == node.identity else old for other, old in tree.items()}


def without(tree, name):
    return {other: node for other, node in tree.items() if other != name}


class Workload:
    """Each method that WEIGHTS names is one step."""

    WEIGHTS = {"create": 6, "append": 10, "overwrite": 14, "bulk": 3, "truncate": 5, "punch": 3,
               "clone": 7, "replace": 5, "rename": 5, "link": 2, "unlink": 3, "orphan": 2,
               "folder": 3, "symlink": 1, "chmod": 1, "note": 1, "read": 4, "sync": 3,
               "allocate": 3}

    def __init__(self, top, seed, sync_share=0.12):
        self.top, self.rng, self.sync_share = top, random.Random(seed), sync_share
        self.orphans = []
        self.start_from(read_tree(top))

    def start_from(self, tree):
        self.moments, self.synced = [Moment(tree)], 0

    @property
    def tree(self):
        return self.moments[-1].tree

    def step(self):
        (name,) = self.rng.choices(list(self.WEIGHTS), self.WEIGHTS.values())
        getattr(self, name if self._files() else "create")()

    def step_or_be_refused(self):
        """A step that a full disk refuses may be partly done. Returns whether it was refused."""
        try:
            self.step()
            return False
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        tree = read_tree(self.top)
        check_is_among(tree, self.moments[-2:])
        self.moments[-1] = self.moments[-1]._replace(tree=tree)
        return True

    def let_go(self):
        while self.orphans:
            with contextlib.suppress(OSError):
                os.close(self.orphans.pop())

    def check_survivor(self):
        """After a crash and a new mount. The work then goes on from what survived."""
        tree = read_tree(self.top)
        check_is_among(tree, self.moments[self.synced:])
        self.start_from(tree)

    def _expect(self, label, tree, on_the_way=None):
        """Comes before the change, which may be cut short and still take effect."""
        label = f"{label} ({len(self.moments)})"
        self.moments.append(Moment(tree, label, on_the_way))

    def _expect_patch(self, label, name, offset, patch):
        """The kernel may split a write at any page of the file, or after 256 of the buffer."""
        before = self.tree

        def upto(size):
            return with_node(before, name,
                             content=patched(before[name].content, offset, patch[:size]))

        def on_the_way(tree):
            found = tree[name].content[offset:] if name in tree else b""
            size = bisect.bisect(range(len(patch)), False,
                                 key=lambda at: not found.startswith(patch[:at + 1]))
            return upto(size if size > MIB - PAGE else max(0, size - (offset + size) % PAGE))

        self._expect(f"{label} {name} {offset}+{len(patch)}", upto(len(patch)), on_the_way)

    def _maybe_sync(self, file):
        if self.rng.random() < self.sync_share:
            self.rng.choice([os.fsync, os.fdatasync])(file)
            self.synced = len(self.moments) - 1

    def _files(self):
        return sorted(name for name, node in self.tree.items() if stat.S_ISREG(node.mode))

    def _file(self):
        return self.rng.choice(self._files())

    def _name(self):
        folder = self.rng.choice(["", *(name for name in FOLDERS if name in self.tree)])
        return os.path.join(folder, self.rng.choice(NAMES))

    def _place(self, name):
        """An offset in a file or a little past it, as often as not at the edge of a page."""
        offset = self.rng.randrange(len(self.tree[name].content) + 5 * PAGE)
        return offset - self.rng.choice([0, offset % PAGE])

    def _bytes(self, most=40 * PAGE):
        size = self.rng.choice([PAGE, 1 + self.rng.randrange(PAGE), 1 + self.rng.randrange(most)])
        start = self.rng.randrange(len(MATERIAL) - size)
        return MATERIAL[start:start + size]

    def _write(self, name, offset, patch):
        with opened(self.top / name, self.rng.choice([os.O_WRONLY, os.O_RDWR])) as file:
            self._expect_patch("write", name, offset, patch)
            while patch:
                done = os.pwrite(file, patch, offset)
                offset, patch = offset + done, patch[done:]
            self._maybe_sync(file)

    def _empty_file(self, name):
        if name in self.tree:
            self._unlink(name)
        self._expect(f"create {name}", self.tree | {name: Node(object(), stat.S_IFREG | 0o644)})
        (self.top / name).touch(0o644, exist_ok=False)
        return name

    def _unlink(self, name):
        self._expect(f"unlink {name}", without(self.tree, name))
        os.unlink(self.top / name)

    def _rename(self, old, new):
        if new not in self.tree or self.tree[old].identity != self.tree[new].identity:
            self._expect(f"rename {old} {new}", without(self.tree, old) | {new: self.tree[old]})
            os.rename(self.top / old, self.top / new)

    def create(self):
        self._write(self._empty_file(self._name()), 0, self._bytes())

    def append(self):
        name = self._file()
        self._write(name, len(self.tree[name].content), self._bytes())

    def overwrite(self):
        name = self._file()
        self._write(name, self._place(name), self._bytes())

    def bulk(self):
        start = self.rng.randrange(MIB)
        self._write(self._file(), 0, MATERIAL[start:start + self.rng.randrange(1, 3 * MIB)])

    def truncate(self):
        name = self._file()
        size = self._place(name)
        content = self.tree[name].content[:size].ljust(size, b"\0")
        self._expect(f"truncate {name} {size}", with_node(self.tree, name, content=content))
        os.truncate(self.top / name, size)

    def punch(self):
        name = self._file()
        offset, size = self._place(name), 1 + self._place(name)
        with opened(self.top / name) as file:
            zeros = bytes(len(self.tree[name].content[offset:offset + size]))
            self._expect_patch("punch", name, offset, zeros)
            calls.fallocate(file, calls.PUNCH_HOLE | calls.KEEP_SIZE, offset, size)

    def allocate(self):
        name = self._file()
        offset, size = self._place(name), 1 + self.rng.randrange(40 * PAGE)
        content = self.tree[name].content.ljust(offset + size, b"\0")
        with opened(self.top / name) as file:
            self._expect(f"fallocate {name} {offset}+{size}",
                         with_node(self.tree, name, content=content))
            calls.fallocate(file, 0, offset, size)
            self._maybe_sync(file)

    def clone(self):
        source, target = self._file(), self._file()
        start, offset = (self._place(name) // PAGE * PAGE for name in (source, target))
        if self.tree[source].identity == self.tree[target].identity or self.rng.random() < 0.5:
            start, offset, target = 0, 0, self._name()
            if target == source:
                return
            self._empty_file(target)
        patch, done = self.tree[source].content[start:start + 3 * MIB], 0
        with opened(self.top / source, os.O_RDONLY) as old, opened(self.top / target) as new:
            self._expect_patch(f"clone {source} {start} to", target, offset, patch)
            while done < len(patch):
                done += os.copy_file_range(old, new, len(patch) - done, start + done,
                                           offset + done)
            if patch:
                self._maybe_sync(new)

    def replace(self):
        self._write(self._empty_file("draft"), 0, self._bytes())
        self._rename("draft", self._name())

    def rename(self):
        self._rename(self._file(), self._name())

    def link(self):
        old, new = self._file(), self._name()
        if new not in self.tree:
            self._expect(f"link {old} {new}", self.tree | {new: self.tree[old]})
            os.link(self.top / old, self.top / new)

    def unlink(self):
        self._unlink(self._file())

    def orphan(self):
        """A file with no name is written to, and stays open."""
        if len(self.orphans) == 3:
            os.close(self.orphans.pop(0))
        self.orphans.append(os.open(self.top / self._empty_file("draft"), os.O_RDWR))
        self._write("draft", 0, self._bytes())
        self._unlink("draft")
        os.pwrite(self.orphans[-1], self._bytes(), 50 * PAGE)

    def folder(self):
        old, new = self.rng.sample(FOLDERS, 2)
        if old not in self.tree:
            self._expect(f"mkdir {old}", self.tree | {old: Node(object(), stat.S_IFDIR | 0o755)})
            os.mkdir(self.top / old, 0o755)
        elif new not in self.tree:
            self._expect(f"rename {old} {new}",
                         {name.replace(old, new): node for name, node in self.tree.items()})
            os.rename(self.top / old, self.top / new)
        else:
            for name in [name for name in self.tree if name.startswith(old + "/")]:
                self._unlink(name)
            self._expect(f"rmdir {old}", without(self.tree, old))
            os.rmdir(self.top / old)

    def symlink(self):
        name, target = self._name(), b"nowhere%d" % self.rng.randrange(1000)
        if name not in self.tree:
            self._expect(f"symlink {name}",
                         self.tree | {name: Node(object(), stat.S_IFLNK | 0o777, target)})
            os.symlink(target, self.top / name)

    def chmod(self):
        name, mode = self._file(), 0o600 | self.rng.randrange(0o100)
        self._expect(f"chmod {name}", with_node(self.tree, name, mode=stat.S_IFREG | mode))
        os.chmod(self.top / name, mode)

    def note(self):
        name, note = self._file(), self._bytes()[:300]
        self._expect(f"setxattr {name}", with_node(self.tree, name, note=note))
        os.setxattr(self.top / name, NOTE, note)

    def read(self):
        name = self._file()
        with open(self.top / name, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            is_right = file.read() == self.tree[name].content
        assert is_right, f"{name} reads wrongly after {self.moments[-1].label}"

    def sync(self):
        if self.sync_share:
            self.sync_all()

    def sync_all(self):
        with opened(self.top, os.O_RDONLY) as top:
            os.fsync(top)
        self.synced = len(self.moments) - 1


def make_original(store, original):
    """Fills a store a little, and copies it for each attempt to start from. Returns its tree."""
    first = Workload(store.mount().mnt, seed=6, sync_share=0)
    for _ in range(30):
        first.step()
    first.let_go()
    tree = read_tree(store.mnt)
    store.unmount()
    shutil.copytree(store.path, original, ignore=shutil.ignore_patterns("reserve"))
    return tree
