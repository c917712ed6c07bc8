"""What a drive may make of the sectors that it was given and never told to flush.

The host writes whole blocks of 4 KiB. Of each block that pleatfs-faulty wrote after its file's last
sync, any sector may have landed and any other not, and one in each file may hold garbage.
sectors.c keeps the log of those writes.
"""
import collections
import contextlib
import errno
import fcntl
import mmap
import os
import struct

from harness.calls import opened
from harness.commands import PAGE

SECTOR = 512
COUNT, ENTRY, ENTRIES_MAX = struct.Struct("Q"), struct.Struct("5Q"), 1 << 20
IOC_GETVERSION = 0x80087601
BLOCKS_MAX = 200  # of one file that land in one cut


def identity(file):
    """The host uses inode numbers again, and a cut may bring the earlier file back."""
    generation, _ = struct.unpack("II", fcntl.ioctl(file, IOC_GETVERSION, bytes(8)))
    return os.fstat(file).st_ino, generation


def files_below(top, flags):
    for path in sorted(top.rglob("*")):
        if path.is_file():
            with opened(path, flags) as file:
                yield path, file


class Sectors:
    def __init__(self, path):
        with open(path, "w+b") as file:
            file.truncate(COUNT.size + ENTRIES_MAX * ENTRY.size)
            self.log = mmap.mmap(file.fileno(), 0)
        self.torn = collections.Counter()

    def _take_log(self, device):
        """The offsets of each file's unsynced blocks."""
        (count,) = COUNT.unpack_from(self.log)
        assert count <= ENTRIES_MAX
        end = COUNT.size + count * ENTRY.size
        entries = list(ENTRY.iter_unpack(self.log[COUNT.size:end]))
        self.log[:end] = bytes(end)
        synced, blocks = collections.Counter(), collections.defaultdict(set)
        for at, (where, ino, generation, offset, size) in reversed(list(enumerate(entries))):
            file = ino, generation
            if where != device:
                continue
            if not size:
                synced[file] = max(synced[file], offset)
            elif at >= synced[file]:
                blocks[file].update(range(offset - offset % PAGE, offset + size, PAGE))
        return blocks

    def in_flight(self, top, rng):
        """Before the cut, with every writer dead: the contents of unsynced blocks."""
        blocks, found = self._take_log(top.stat().st_dev), {}
        for _, file in files_below(top, os.O_RDONLY):
            offsets = sorted(blocks[identity(file)])
            if len(offsets) > BLOCKS_MAX:
                offsets[1:] = sorted(rng.sample(offsets[1:], BLOCKS_MAX))
            found[identity(file)] = [(at, os.pread(file, PAGE, at)) for at in offsets]
        return found

    def land(self, top, in_flight, rng):
        """After the cut: puts some of those sectors on the disk, and tears some."""
        for path, file in files_below(top, os.O_RDWR):
            blocks = in_flight.get(identity(file))
            if not blocks:
                continue
            share, size = rng.choice([0, 0.5, 0.98, 1]), os.fstat(file).st_size
            writes = [(at + start, block[start:start + SECTOR]) for at, block in blocks
                      for start in range(0, len(block), SECTOR) if rng.random() < share]
            # The first block is the one most likely to hold older bytes too.
            at, block = rng.choice([blocks[0], rng.choice(blocks)])
            if block and rng.random() < 0.7:
                start = rng.choice([0, rng.randrange(0, len(block), SECTOR)])
                writes.append((at + start, rng.randbytes(len(block[start:start + SECTOR]))))
                self.torn[path.parent.name if path.parent.name == "packs" else path.name] += 1
            may_grow = rng.random() < 0.5
            with unless_full():
                for offset, content in writes:
                    os.pwrite(file, content[:None if may_grow else max(0, size - offset)], offset)
            os.fsync(file)


@contextlib.contextmanager
def unless_full():
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
