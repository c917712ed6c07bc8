#!/usr/bin/env python3
"""Measures three patterns of work that are hard for a FUSE filesystem, on pleatfs and on the host.

parts:
  strided  fills a shared mapping of 128 MiB in 16 strided passes, as a transpose does, and syncs it
  listing  makes 200 files among 5,000, and lists the directory before each, as Samba and Wine do
  synced   appends 4 KiB and calls fsync, 2,048 times

CPU time includes the daemon's. The disk's bytes are those of the whole device, so run it on a
machine with nothing else to do. A mount by root lets the kernel keep more pages dirty, so run
`strided` both as root and as another user.
"""
import mmap
import os
import random
import time
from pathlib import Path
from typing import Callable

import rig

PAGE = 4096
MAPPED_BYTES, PASSES = 128 * rig.MIB, 16
NAMES, CREATES = 5000, 200
APPENDS = 2048

Row = dict[str, float]


class Meter:
    """Counts what has been used since it was made."""

    def __init__(self, fs: rig.Filesystem) -> None:
        self.fs = fs
        self.start = self.read()

    def read(self) -> Row:
        device = self.fs.top.parent.stat().st_dev
        sectors = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
        now = {"seconds": time.perf_counter(), "CPU seconds": time.process_time()}
        if sectors.exists():
            now["disk writes, MiB"] = int(sectors.read_text().split()[6]) * 512 / rig.MIB
        if isinstance(self.fs, rig.Pleatfs):
            now["CPU seconds"] += self.fs.daemon_cpu_seconds()
            now["daemon reads, MiB"] = self.fs.daemon_figure("io", "rchar") / rig.MIB
            now["daemon writes, MiB"] = self.fs.daemon_figure("io", "wchar") / rig.MIB
        return now

    def used(self) -> Row:
        return {name: value - self.start[name] for name, value in self.read().items()}


def half_compressible(rng: random.Random, size: int) -> bytes:
    return rng.randbytes(size // 2) * 2


def strided(fs: rig.Filesystem) -> Row:
    rng, step = random.Random(0), PAGE // PASSES
    with open(fs.top / "mapped", "w+b") as file:
        file.truncate(MAPPED_BYTES)
        meter = Meter(fs)
        with mmap.mmap(file.fileno(), MAPPED_BYTES) as mapping:
            for column in range(0, PAGE, step):
                cell = half_compressible(rng, step)
                for at in range(column, MAPPED_BYTES, PAGE):
                    mapping[at:at + step] = cell
            mapping.flush()
        return meter.used()


def listing(fs: rig.Filesystem) -> Row:
    for number in range(NAMES):
        (fs.top / f"document-{number:05}.txt").touch()
    rig.run("sync", fs.top)
    meter = Meter(fs)
    for number in range(CREATES):
        os.listdir(fs.top)
        os.close(os.open(fs.top / f"new-{number:05}.txt", os.O_WRONLY | os.O_CREAT | os.O_EXCL))
    return meter.used()


def synced(fs: rig.Filesystem) -> Row:
    rng = random.Random(0)
    with open(fs.top / "log", "wb", buffering=0) as file:
        meter = Meter(fs)
        for _ in range(APPENDS):
            file.write(half_compressible(rng, PAGE))
            os.fsync(file.fileno())
        used = meter.used()
    if "disk writes, MiB" in used:
        used["disk writes for each, KiB"] = used["disk writes, MiB"] * 1024 / APPENDS
    return used


PARTS: dict[str, Callable[[rig.Filesystem], Row]] = {
    "strided": strided, "listing": listing, "synced": synced}


def measure(part: str, fs: rig.Filesystem) -> Row:
    with fs.mounted():
        rig.run("sync")
        return PARTS[part](fs)


def main() -> None:
    parser = rig.make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART")
    args = parser.parse_args()

    tables = {}
    for part in args.parts:
        with rig.new_pleatfs(args) as fs, rig.scratch(args.scratch) as home:
            tables[part] = {"pleatfs": measure(part, fs),
                            "host": measure(part, rig.Filesystem(home))}
    rig.report(tables, args.json)


if __name__ == "__main__":
    main()
