#!/usr/bin/env python3
"""Measures how far many clients get in one another's way, on a tree of small files.

parts:
  slow-disk   one client and then 16 read random files, while each pread(2) of the daemon takes
              2 ms longer
  memory      the daemon's peak, after the kernel has seen every file and 16 clients have read
  locks       how long the daemon holds each lock, and its share of the daemon's CPU time, while 16
              clients read small files, create them, read large files or write them

Each step starts from a fresh mount. The libraries that are preloaded come from build/.
"""
import argparse
import contextlib
import functools
import itertools
import multiprocessing
import os
import random
import time
from pathlib import Path
from typing import Callable, Iterator
from unittest import mock

import rig
from scale import half_compressible, read_file, write_file

CLIENTS = 16
PER_DIRECTORY = 1000
LARGE_FILE_BYTES = 64 * rig.MIB
CONTENT = half_compressible(4096)[:3000]

# The file that first takes a lock names it. An open file's own locks are left out.
LOCKS = {"lock.c": "volume", "packs.c": "packs", "readers.c": "read connections",
         "wal_index.c": "WAL index", "pack_files.c": "open packs", "fetch.c": "decoded frames",
         "handles.c": "handles", "loop.c": "listener"}


def small_file(top: Path, number: int) -> Path:
    return top / str(number // PER_DIRECTORY) / f"{number * 2654435761 % 2**32:08x}"


def make_tree(top: Path, files: int) -> None:
    for number in range(files):
        if number % PER_DIRECTORY == 0:
            small_file(top, number).parent.mkdir(parents=True)
        small_file(top, number).write_bytes(CONTENT)


def read_at_random(top: Path, files: int, seconds: float, client: int) -> float:
    """Returns files per second. No two clients read the same file."""
    numbers = list(range(client, files, CLIENTS))
    random.Random(client).shuffle(numbers)
    start, count = time.monotonic(), 0
    while count < len(numbers) and time.monotonic() < start + seconds:
        assert small_file(top, numbers[count]).read_bytes() == CONTENT
        count += 1
    return count / (time.monotonic() - start)


def create_small(top: Path, client: int) -> None:
    make_tree(top / f"new{client}", 2000)


def write_large(top: Path, client: int) -> None:
    write_file(top / f"large{client}", LARGE_FILE_BYTES)


def read_large(top: Path, client: int) -> None:
    read_file(top / f"large{client}")


def rate_of(work: Callable[[int], float | None], clients: int = CLIENTS) -> float:
    with multiprocessing.Pool(clients) as pool:
        return sum(rate or 0 for rate in pool.map(work, range(clients), chunksize=1))


@contextlib.contextmanager
def mounted_with(fs: rig.Pleatfs, library: str, **variables: str) -> Iterator[None]:
    preload = rig.ROOT / "build" / "tests" / "bench" / f"{library}.so"
    preload.stat()
    with mock.patch.dict(os.environ, LD_PRELOAD=str(preload), **variables):
        fs.mount()
    try:
        yield
    finally:
        fs.unmount()


def slow_disk(fs: rig.Pleatfs, reading: Callable[[int], float]) -> dict[str, rig.Table]:
    rates = {}
    for clients in 1, CLIENTS:
        with mounted_with(fs, "slow_disk"):
            rates[clients] = rate_of(reading, clients)
    return {"clients": {str(clients): {"files/s": rate, "times one": rate / rates[1]}
                        for clients, rate in rates.items()}}


def memory(fs: rig.Pleatfs, reading: Callable[[int], float]) -> dict[str, rig.Table]:
    with fs.mounted():
        rig.run("find", fs.top, "-size", "+1G")
        rate_of(reading)
        return {"memory": {"peak": {"MiB": fs.peak_memory() / rig.MIB}}}


@functools.cache
def lock_name(binary: Path, address: str) -> str:
    frames = rig.run("addr2line", "--inlines", "--basenames", "-e", binary, address).split("\n")
    files = [frame.partition(":")[0] for frame in frames]
    return next((LOCKS[file] for file in files if file in LOCKS), "")


def read_lock_times(binary: Path, report: Path) -> rig.Table:
    cpu_ns, *lines = report.read_text().splitlines()
    table: rig.Table = {}
    for program, address, *numbers in (line.split("\t") for line in lines):
        total_ns, longest_ns, *buckets = map(int, numbers)
        name = lock_name(binary, address) if Path(program).name == binary.name else ""
        holds = sum(buckets)
        # packs.c also has a lock for growing a pack, which is taken far less often.
        if not name or holds <= table.get(name, {}).get("holds", 0):
            continue
        bucket = next(at for at, below in enumerate(itertools.accumulate(buckets))
                      if below >= 0.999 * holds)
        table[name] = {"holds": holds, "mean, µs": total_ns / holds / 1e3,
                       "99.9% under, µs": 2**bucket / 1e3, "longest, µs": longest_ns / 1e3,
                       "% of CPU": 100 * total_ns / int(cpu_ns)}
    return dict(sorted(table.items(), key=lambda row: -row[1]["% of CPU"]))


def locks(fs: rig.Pleatfs, reading: Callable[[int], float]) -> dict[str, rig.Table]:
    works: dict[str, Callable[[int], float | None]] = {
        "read small files": reading,
        "create small files": functools.partial(create_small, fs.top),
        "write large files": functools.partial(write_large, fs.top),
        "read large files": functools.partial(read_large, fs.top)}
    tables, report = {}, fs.store.with_name("lock-times")
    for name, work in works.items():
        report.unlink(missing_ok=True)
        with mounted_with(fs, "lock_times", LOCK_TIMES=str(report)):
            rate_of(work)
        # The daemon reports as it exits, which is just after the unmount has returned.
        time.sleep(0.5)
        tables[name] = read_lock_times(fs.binary, report)
    return tables


PARTS = {"slow-disk": slow_disk, "memory": memory, "locks": locks}


def measure(args: argparse.Namespace) -> dict[str, rig.Table]:
    tables: dict[str, rig.Table] = {}
    with rig.new_pleatfs(args) as fs:
        with fs.mounted():
            make_tree(fs.top, args.files)
        for part in args.parts:
            rig.note(part)
            tables |= PARTS[part](fs, functools.partial(read_at_random, fs.top, args.files,
                                                        args.seconds))
    return tables


def main() -> None:
    parser = rig.make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART")
    parser.add_argument("--files", type=int, default=150_000, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=5,
                        help="how long the clients read small files (default: %(default)s)")
    args = parser.parse_args()
    rig.report(measure(args), args.json)


if __name__ == "__main__":
    main()
