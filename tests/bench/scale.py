#!/usr/bin/env python3
"""Measures whether cost grows faster than the work: each part runs at one size and at ten times it.

parts:
  files       100,000 and 1,000,000 small files, a thousand in each directory
  directory   as many, all in one directory
  big         a file of 2 GiB and one of 20 GiB; `verify` beside a sequential read; and the 99th
              percentile of another process's stat and small read during the write and the delete
  overwrites  20,000 and 200,000 random 4 KiB overwrites of one 1 GiB file

Each step starts from a fresh mount and, as root, from empty caches. `growth` is the large figure
over the small. No operation's cost should grow by more than 1.5 times, the daemon should stay under
256 MiB, and the 99th percentile should stay under 50 ms. Figures past a limit are named last.
"""
import argparse
import contextlib
import multiprocessing
import os
import random
import statistics
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Callable, Iterator

import rig

PAGE = 4096
PROBE_BYTES = 64 * rig.MIB
RANDOM_READS = 10_000

Row = dict[str, float]


def half_compressible(size: int) -> bytes:
    rng = random.Random(size)
    return b"".join(rng.randbytes(PAGE // 2) * 2 for _ in range(size // PAGE))


class Session:
    """One store, and the figures taken on it."""

    def __init__(self, fs: rig.Pleatfs, cold: bool) -> None:
        self.fs, self.cold = fs, cold
        self.row: Row = {}
        self.slowest_mount, self.peak_memory = 0.0, 0

    def cool(self) -> None:
        if self.cold:
            rig.drop_caches()

    def step(self, name: str, count: int, work: Callable[[], object], probe: str = "") -> None:
        """Records the microseconds that each of `count` operations takes, until durable."""
        self.cool()
        self.slowest_mount = max(self.slowest_mount, rig.seconds(self.fs.mount))
        try:
            with self.probing(probe) if probe else contextlib.nullcontext():
                elapsed = rig.seconds(work) + rig.seconds(lambda: rig.run("sync", self.fs.top))
            self.peak_memory = max(self.peak_memory, self.fs.peak_memory())
        finally:
            self.fs.unmount()
        self.row[name] = elapsed / count * 1e6

    @contextlib.contextmanager
    def probing(self, during: str) -> Iterator[None]:
        ours, theirs = multiprocessing.Pipe()
        prober = multiprocessing.Process(target=probe_until_told,
                                         args=(self.fs.top / "probe", theirs))
        prober.start()
        theirs.close()
        try:
            yield
            # Space is given back after the call that freed it has returned.
            time.sleep(2)
        finally:
            ours.send("stop")
            delays = ours.recv()
            prober.join()
        self.row[f"probe p99 during {during}, ms"] = (
            statistics.quantiles(delays, n=100, method="inclusive")[-1] * 1e3)
        self.row[f"probe worst during {during}, ms"] = max(delays) * 1e3

    def finish(self) -> Row:
        return self.row | {"slowest mount, ms": self.slowest_mount * 1e3,
                           "peak memory, MiB": self.peak_memory / rig.MIB}


def probe_until_told(path: Path, pipe: Connection) -> None:
    """Both halves reach the daemon: the name is new each time, and the page is not cached."""
    delays: list[float] = []
    with open(path, "rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        while not pipe.poll(0.005):
            at = random.randrange(PROBE_BYTES // PAGE) * PAGE
            start = time.perf_counter()
            path.with_name(f"absent{len(delays)}").exists()
            os.pread(file.fileno(), PAGE, at)
            delays.append(time.perf_counter() - start)
            os.posix_fadvise(file.fileno(), at, PAGE, os.POSIX_FADV_DONTNEED)
    pipe.send(delays)


def write_file(path: Path, size: int) -> None:
    block = half_compressible(rig.MIB)
    with open(path, "wb", buffering=0) as file:
        for _ in range(size // rig.MIB):
            file.write(block)


def read_file(path: Path) -> None:
    rig.run("dd", "status=none", "bs=1M", f"if={path}", "of=/dev/null")


def random_pages(path: Path, count: int, write: bool) -> None:
    rng, page = random.Random(count + write), half_compressible(PAGE)
    pages = path.stat().st_size // PAGE
    descriptor = os.open(path, os.O_RDWR)
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
    for _ in range(count):
        if write:
            os.pwrite(descriptor, page, rng.randrange(pages) * PAGE)
        else:
            os.pread(descriptor, PAGE, rng.randrange(pages) * PAGE)
    os.close(descriptor)


def many_files(session: Session, count: int, per_directory: int) -> Row:
    tree = session.fs.top / "tree"
    # Names come in no order, as they do from most programs.
    paths = [f"{tree}/{n // per_directory}/{n * 2654435761 % 2**32:08x}" for n in range(count)]
    sample = random.Random(0).sample(paths, count // 10)

    def create() -> None:
        for number, path in enumerate(paths):
            if number % per_directory == 0:
                os.makedirs(os.path.dirname(path))
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
            os.write(descriptor, path.encode())
            os.close(descriptor)

    session.step("create, µs", count, create)
    session.step("list, µs", count, lambda: rig.run("find", tree, "-size", "+1G"))
    session.step("read at random, µs", len(sample),
                 lambda: [Path(path).read_bytes() for path in sample])
    session.step("delete, µs", count, lambda: rig.run("rm", "-r", tree))
    return session.finish()


def big_file(session: Session, mebibytes: int) -> Row:
    fs, path = session.fs, session.fs.top / "big"
    with fs.mounted() as top:
        write_file(top / "probe", PROBE_BYTES)
    session.step("write, µs/MiB", mebibytes, lambda: write_file(path, mebibytes * rig.MIB), "write")
    session.step("read, µs/MiB", mebibytes, lambda: read_file(path))
    session.cool()
    session.row["verify, µs/MiB"] = (rig.seconds(lambda: fs.command("verify", fs.store)) * 1e6
                                     / (mebibytes + PROBE_BYTES / rig.MIB))
    session.step("random read, µs", RANDOM_READS, lambda: random_pages(path, RANDOM_READS, False))
    session.step("delete, µs/MiB", mebibytes, path.unlink, "delete")
    return session.finish()


def overwrites(session: Session, count: int, mebibytes: int) -> Row:
    path = session.fs.top / "file"
    with session.fs.mounted():
        write_file(path, mebibytes * rig.MIB)
    session.step("overwrite, µs", count, lambda: random_pages(path, count, True))
    session.step("then random read, µs", RANDOM_READS,
                 lambda: random_pages(path, RANDOM_READS, False))
    session.step("then read, µs/MiB", mebibytes, lambda: read_file(path))
    return session.finish()


def measure(args: argparse.Namespace, part: str, times: int) -> Row:
    def size(full: int) -> int:
        return max(10, int(full * args.scale))

    rig.note(f"{part}, {times}×")
    with rig.new_pleatfs(args) as fs:
        session = Session(fs, cold=os.geteuid() == 0 and not args.warm)
        if part == "big":
            return big_file(session, size(2048) * times)
        if part == "overwrites":
            return overwrites(session, size(20_000) * times, size(1024))
        count = size(100_000) * times
        return many_files(session, count, 1000 if part == "files" else count)


def is_past_limit(name: str, row: Row) -> bool:
    if "µs" in name:
        return row["growth"] > 1.5
    if name.startswith("probe p99"):
        return row["large"] >= 50
    return name.startswith("peak memory") and row["large"] >= 256


def main() -> None:
    parts = ["files", "directory", "big", "overwrites"]
    parser = rig.make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, metavar="PART")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--warm", action="store_true", help="do not empty the host's caches")
    args = parser.parse_args()

    tables = {}
    for part in args.parts:
        small, large = measure(args, part, 1), measure(args, part, 10)
        tables[part] = {name: {"small": small[name], "large": large[name],
                               "growth": large[name] / small[name]} for name in small}
    rig.report(tables, args.json)
    for part, table in tables.items():
        for name, row in table.items():
            if is_past_limit(name, row):
                rig.note(f"past its limit: {part}, {name}")


if __name__ == "__main__":
    main()
