"""The same seeded operations on a mount and on a plain directory give the same answers.

PLEATFS_SEEDS=100-200 and PLEATFS_STEPS=20000 make it a longer soak.
"""
import collections
import errno
import hashlib
import mmap
import os
import random
import stat

import pytest

from harness import calls
from harness.commands import PAGE
from harness.trees import assert_same_tree, noise, prose, walk

FIRST_SEED, LAST_SEED = map(int, os.environ.get("PLEATFS_SEEDS", "1-4").split("-"))
STEPS = int(os.environ.get("PLEATFS_STEPS", 3000))
SLOTS = 4
MATERIAL = prose(150_000) + bytes(20_000) + noise(100_000) + bytes(60_000) + prose(200_000, 1)


class Player:
    """Each public method is one operation. Two players with one seed make the same choices."""

    WEIGHTS = {
        "open": 12, "close": 2, "write": 20, "read": 10, "truncate": 4, "fallocate": 5,
        "map": 3, "copy": 5, "seek": 3, "fsync": 1, "evict": 2, "fstat": 3, "mkdir": 4,
        "rmdir": 2, "unlink": 3, "rename": 7, "link": 2, "symlink": 1, "chmod": 1, "list": 3,
        "stat": 4, "setxattr": 2, "removexattr": 1,
    }

    def __init__(self, top, seed):
        self.top, self.rng, self.files = top, random.Random(seed), {}

    def step(self):
        (name,) = self.rng.choices(list(self.WEIGHTS), self.WEIGHTS.values())
        try:
            return name, "ok", getattr(self, name)()
        except OSError as error:
            return name, errno.errorcode[error.errno], None

    def close_all(self):
        while self.files:
            os.close(self.files.popitem()[1])

    def _path(self):
        """The folders x and y come back when they are missing, or few paths would be deep."""
        path = self.top
        for name in self.rng.choices("xy", k=self.rng.choice([0, 0, 1, 1, 2])):
            path /= name
            if not os.path.lexists(path):
                path.mkdir()
        return path / self.rng.choice("aabbccddeexy")

    def _file(self):
        if not self.files:
            raise OSError(errno.EBADF, "no file is open")
        return self.files[self.rng.choice(sorted(self.files))]

    def _number(self, pages=100):
        """An offset or a size, most often at or beside the edge of a page or of a run."""
        edge = PAGE * self.rng.choice([0, 1, 2, 32, self.rng.randrange(pages)])
        return max(0, edge + self.rng.choice([0, 0, 0, -1, 1, self.rng.randrange(PAGE)]))

    def _bytes(self):
        start = self.rng.randrange(len(MATERIAL))
        return MATERIAL[start:start + self._number(40)]

    @staticmethod
    def _describe(status):
        sized = not stat.S_ISDIR(status.st_mode)
        return status.st_mode, sized and (status.st_size, status.st_nlink)

    def open(self):
        flags = self.rng.choice([os.O_RDWR] * 4 + [os.O_WRONLY, os.O_WRONLY | os.O_APPEND])
        flags |= self.rng.choice([0, os.O_CREAT, os.O_CREAT, os.O_CREAT | os.O_EXCL, os.O_TRUNC])
        slot, file = self.rng.randrange(SLOTS), os.open(self._path(), flags, 0o666)
        if slot in self.files:
            os.close(self.files[slot])
        self.files[slot] = file

    def close(self):
        os.close(self.files.pop(self.rng.randrange(SLOTS), -1))

    def write(self):
        return os.pwrite(self._file(), self._bytes(), self._number())

    def read(self):
        content = os.pread(self._file(), self._number(), self._number())
        return len(content), hashlib.sha1(content).hexdigest()

    def truncate(self):
        os.truncate(self._file() if self.rng.random() < 0.7 else self._path(), self._number())

    def fallocate(self):
        mode = self.rng.choice([0, calls.KEEP_SIZE, calls.PUNCH_HOLE | calls.KEEP_SIZE,
                                calls.ZERO_RANGE, calls.ZERO_RANGE | calls.KEEP_SIZE])
        calls.fallocate(self._file(), mode, self._number(), self._number(40))

    def map(self):
        file, at, patch = self._file(), self._number(), self._bytes()
        patch = patch[:max(0, os.fstat(file).st_size - at)]
        if patch:
            with mmap.mmap(file, 0) as mapping:
                mapping[at:at + len(patch)] = patch

    def copy(self):
        source, target = self._file(), self._file()
        size, start, to, done = self._number(), self._number(), self._number(), 0
        size = min(size, max(0, os.fstat(source).st_size - start))
        while done < size:
            count = os.copy_file_range(source, target, size - done, start + done, to + done)
            assert count
            done += count
        return done

    def seek(self):
        """Filesystems may differ in what they call a hole, but a hole holds only zeros."""
        file = self._file()
        ranges = calls.data_ranges(file)
        content = bytearray(os.pread(file, os.fstat(file).st_size, 0))
        for start, end in ranges:
            content[start:end] = bytes(end - start)
        assert content.count(0) == len(content)

    def fsync(self):
        os.fsync(self._file())

    def evict(self):
        os.posix_fadvise(self._file(), 0, 0, os.POSIX_FADV_DONTNEED)

    def fstat(self):
        return self._describe(os.fstat(self._file()))

    def mkdir(self):
        self._path().mkdir()

    def rmdir(self):
        self._path().rmdir()

    def unlink(self):
        self._path().unlink()

    def rename(self):
        flags = self.rng.choice([0, 0, calls.NOREPLACE, calls.EXCHANGE])
        calls.rename(self._path(), self._path(), flags)

    def link(self):
        os.link(self._path(), self._path(), follow_symlinks=False)

    def symlink(self):
        self._path().symlink_to(self._path().relative_to(self.top))

    def chmod(self):
        self._path().chmod(0o700 | self.rng.randrange(0o100))

    def list(self):
        return sorted(os.listdir(self._path().parent))

    def stat(self):
        return self._describe(self._path().lstat())

    def setxattr(self):
        os.setxattr(self._path(), "user." + self.rng.choice("xyz"), self._bytes()[:200],
                    self.rng.choice([0, os.XATTR_CREATE, os.XATTR_REPLACE]))

    def removexattr(self):
        os.removexattr(self._path(), "user." + self.rng.choice("xyz"))


def check_links_of_directories(top):
    for folder in [top, *walk(top)]:
        if stat.S_ISDIR(os.lstat(folder).st_mode):
            below = sum(entry.is_dir(follow_symlinks=False) for entry in os.scandir(folder))
            assert os.lstat(folder).st_nlink == 2 + below, folder


@pytest.mark.parametrize("seed", [pytest.param(FIRST_SEED, marks=pytest.mark.sanitize),
                                  *range(FIRST_SEED + 1, LAST_SEED + 1)])
def test_a_mount_answers_as_a_plain_directory_does(mounted, work, seed):
    (work / "reference").mkdir()
    ours, reference = Player(mounted.mnt, seed), Player(work / "reference", seed)
    succeeded = collections.Counter()
    for first in range(0, STEPS, 1000):
        try:
            for step in range(first, first + 1000):
                name, outcome, _ = expected = reference.step()
                assert ours.step() == expected, f"step {step}"
                succeeded[name] += outcome == "ok"
        finally:
            ours.close_all()
            reference.close_all()
        assert_same_tree(ours.top, reference.top, times=False)
        mounted.remount()
        assert_same_tree(ours.top, reference.top, times=False)
        check_links_of_directories(ours.top)
    assert succeeded["write"] > STEPS / 20 and succeeded["rename"] > STEPS / 200
