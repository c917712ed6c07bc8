"""What a small synced write costs the disk. It counts blocks and flushes, and no time."""
import os
from pathlib import Path

import pytest

from harness.calls import opened
from harness.commands import KIB, MIB, PAGE
from harness.trees import noise

pytestmark = pytest.mark.root

# A frame has a header of 24 bytes, and SQLite repeats the last frame of each commit.
FRAME_BYTES = PAGE + 24


def written_kib_and_flushes(path):
    device = path.stat().st_dev
    fields = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text().split()
    return int(fields[6]) / 2, int(fields[15])


def append(file, pages):
    for page in pages:
        os.write(file, noise(PAGE, page))
        os.fsync(file)


def test_a_synced_append_does_not_commit_the_journal_of_ext4(store_on_disk):
    store = store_on_disk(96 * MIB, "ext4")
    with opened(store.mount().mnt / "log") as file:
        # Until its first checkpoint the WAL grows, which does need the journal.
        append(file, range(150))
        before = written_kib_and_flushes(store.path)
        append(file, range(150, 400))
        after = written_kib_and_flushes(store.path)
    kib, flushes = ((end - start) / 250 for start, end in zip(before, after))
    assert kib < 49 and flushes < 2.6
    content = (store.remount().mnt / "log").read_bytes()
    assert content == b"".join(noise(PAGE, page) for page in range(400))


def test_a_synced_overwrite_leaves_the_index_of_the_old_run_alone(mounted):
    wal = mounted.path / "meta.db-wal"
    (mounted.mnt / "f").write_bytes(noise(64 * KIB) * 1600)
    with opened(mounted.remount().mnt / "f") as file:
        os.pwrite(file, noise(PAGE, 1), 0)
        os.fsync(file)
        before = wal.stat().st_size
        for run in range(1, 21):
            os.pwrite(file, noise(PAGE, 1), run * 32 * PAGE)
            os.fsync(file)
        frames = (wal.stat().st_size - before) / FRAME_BYTES / 20
    assert 7 <= frames < 11
