"""The host reads around the small reads of a pack only when they come thick and fast."""
import os

from harness.calls import opened
from harness.commands import KIB, MIB, PAGE, run, wait_for
from harness.trees import noise


def test_only_a_pack_that_is_read_densely_is_read_around(mounted):
    (mounted.mnt / "file").write_bytes(noise(4 * MIB))
    mounted.remount()
    (pack,) = mounted.packs()
    with opened(pack, os.O_RDONLY) as fd:
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)

    def cached_after(reads):
        for _ in range(reads):
            assert len(os.pread(file, PAGE, 2 * MIB)) == PAGE
        return int(run("fincore", "--bytes", "--noheadings", "--output=RES", pack).stdout)

    with opened(mounted.mnt / "file", os.O_RDONLY | os.O_DIRECT) as file:
        assert cached_after(10) < 64 * KIB
        wait_for(lambda: cached_after(100) >= 256 * KIB, "the window around the page")
        assert cached_after(100) < 512 * KIB
