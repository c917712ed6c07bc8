"""What data costs in the store and in memory, and what `stats` says about it."""
import errno
import os
import re
from pathlib import Path

import pytest

from harness.calls import fails_with, fallocate, opened
from harness.commands import GIB, MIB, PAGE, run
from harness.trees import noise, prose


def test_written_zeros_take_no_room(store):
    empty = store.du()
    run("dd", "if=/dev/zero", f"of={store.mount().mnt}/zeros", "bs=1M", "count=1024")
    store.unmount()
    assert store.du() - empty < MIB
    stats = store.stats()
    assert (stats["logical_bytes"], stats["stored_bytes"]) == (GIB, 0)
    assert stats["pages"]["zero"] == GIB // PAGE
    run("cmp", "-n", 64 * MIB, store.mount().mnt / "zeros", "/dev/zero")


def test_text_shrinks_and_noise_hardly_grows(store):
    def growth(name, content):
        before = store.du()
        (store.mount().mnt / name).write_bytes(content)
        store.unmount()
        return (store.du() - before) / len(content)

    assert growth("noise", noise(32 * MIB)) < 1.01
    assert growth("text", prose(MIB) * 8) < 0.7


def test_a_preallocated_file_compresses_as_well_as_any(store):
    top, content = store.mount().mnt, prose(4 * MIB)
    (top / "plain").write_bytes(content)
    with opened(top / "preallocated") as file:
        fallocate(file, 0, 0, len(content))
        os.fsync(file)
        os.write(file, content)
    store.remount()
    plain, preallocated = (store.stats(top / name) for name in ("plain", "preallocated"))
    assert preallocated["stored_bytes"] == plain["stored_bytes"] < len(content)


def test_stats_accounts_for_the_whole_store(store):
    top = store.mount().mnt
    (top / "d").mkdir()
    (top / "d" / "text").write_bytes(prose(100 * PAGE + 1))
    (top / "noise").write_bytes(noise(1000 * PAGE))
    os.link(top / "noise", top / "same")
    live = store.stats()
    assert store.stats(top / "d")["logical_bytes"] == 100 * PAGE + 1
    assert store.stats(top / "noise")["stored_bytes"] == 1000 * PAGE
    assert (sum(live["encoded_by"].values()), live["errors"]) == (1101, 0)
    store.unmount()
    stats = store.stats()
    assert (stats["files"], stats["logical_bytes"]) == (2, 1100 * PAGE + 1)
    assert sum(stats["pages"].values()) == 1101
    assert stats["stored_bytes"] == live["stored_bytes"]
    parts = sum(stats[f"{part}_bytes"] for part in ("stored", "dead", "metadata", "reserve"))
    assert parts == pytest.approx(store.du(), abs=16 * PAGE)


def test_memory_is_bounded_whatever_is_written(store):
    block = noise(MIB)
    with opened(store.mount().mnt / "big", os.O_WRONLY | os.O_CREAT) as file:
        for _ in range(600):
            os.write(file, block)
    with opened(store.mnt / "scattered", os.O_WRONLY | os.O_CREAT) as file:
        for page in range(80_000):
            os.pwrite(file, b"x", page * 3 * PAGE + 4000)
    run("dd", f"if={store.mnt}/big", "of=/dev/null", "bs=1M")
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{store.daemon.pid}/status").read_text())
    assert int(peak[1]) * 1024 < 256 * MIB


@pytest.mark.sanitize
def test_a_flipped_byte_costs_one_page_and_verify_names_the_file(store):
    content = noise(40 * PAGE)
    name = b"caf\xe9 \x1b[2J\n\"\xc3\xa9\""
    path = store.mount().mnt / os.fsdecode(name)
    path.write_bytes(content)
    store.unmount()
    store.flip(content[7 * PAGE + 100:8 * PAGE])
    (damage,) = store.verify(status=4)["damaged"]
    assert (damage["offset"], damage["length"]) == (7 * PAGE, PAGE)
    shown = r'caf\xe9 \x1b[2J\x0a"é"'
    assert damage["path"].endswith(shown)
    assert shown in store.command("verify", store.path, status=4).stdout
    with opened(store.mount().mnt / path.name, os.O_RDONLY) as file:
        with fails_with(errno.EIO):
            os.pread(file, 1, 7 * PAGE)
        assert os.pread(file, 7 * PAGE, 0) == content[:7 * PAGE]
        assert os.pread(file, 32 * PAGE, 8 * PAGE) == content[8 * PAGE:]
