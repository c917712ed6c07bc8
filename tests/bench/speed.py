#!/usr/bin/env python3
"""Times the same work on pleatfs, on btrfs with lzo and with zstd, and on the host's filesystem.

Every step starts from a fresh mount and empty caches, and a step that writes ends only when its
data is durable. The figures are medians, in seconds; `speedup` is the time of the faster btrfs
over ours. Run it as root, after `scripts/packages bench`, on a machine with nothing else to do.

With --backlog, the rivals are replaced by a mount whose background optimizer is off. Both stores
hold a file that is due to be optimized, so `speedup` shows what the optimizer costs each step.
"""
import argparse
import contextlib
import os
import statistics
import time
from pathlib import Path
from typing import Callable, Iterator, NamedTuple

import chart
import rig


class Step(NamedTuple):
    label: str
    script: str  # for bash, run in the filesystem's top directory, with the inputs in $1
    check: str = ""  # the same, but not timed
    needs: str = ""  # the step that makes its files


FIO = "fio --name=bench --output=/dev/null --fallocate=none --bs=4k"
FIO_WRITE = f"{FIO} --refill_buffers --buffer_compress_percentage=50"
# The first is what makes btrfs durable, and the second what makes pleatfs so.
SYNC = "sync --file-system . && sync ."
CLIENTS = "--numjobs=16 --thread"

# They run in this order, on one filesystem.
STEPS = {
    "seq-write": Step("sequential write", 'dd status=none bs=1M conv=fsync <"$1/stream" of=big'),
    "seq-read": Step("sequential read", "dd status=none bs=1M if=big of=/dev/null",
                     check='cmp big "$1/stream"', needs="seq-write"),
    "rand-read": Step("random 4 KiB reads", f"{FIO} --rw=randread --io_size=40M --filename=big",
                      needs="seq-write"),
    "rand-write": Step("random 4 KiB writes",
                       f"{FIO_WRITE} --rw=randwrite --io_size=80M --end_fsync=1 --filename=big",
                       needs="seq-write"),
    "append-fsync": Step("4 KiB append and fsync",
                         f"{FIO_WRITE} --rw=write --size=8M --fsync=1 --filename=log"),
    "rand-read-16": Step("random reads, 16 clients",
                         f"{FIO} {CLIENTS} --rw=randread --io_size=10M --filename=big",
                         needs="seq-write"),
    "fsync-16": Step("fsync, 16 clients", f"{FIO_WRITE} {CLIENTS} --rw=write --size=2M --fsync=1"),
    "untar": Step("untar a source tree", f'mkdir tree && tar -C tree -xf "$1/tree" && {SYNC}'),
    "list-tree": Step("list it", "find tree -size +1G", needs="untar"),
    # tar would not read the files if it saw that its output is /dev/null.
    "read-tree": Step("read it", "tar -c tree | cat >/dev/null", check='tar -C tree -df "$1/tree"',
                      needs="untar"),
    "read-tree-16": Step("read it, 16 clients",
                         "find tree -type f -print0 | xargs -0 -P 16 -n 500 cat >/dev/null",
                         needs="untar"),
    "delete-tree": Step("delete it", f"rm -r tree && {SYNC}", needs="untar"),
}
STREAM = ["source", "binaries", "text", "numeric"]
RIVALS = ["btrfs-lzo", "btrfs-zstd"]
BACKLOG_BYTES = 64 * rig.MIB  # the least that must be waiting after each step


def bash(script: str, top: Path, inputs: Path) -> None:
    rig.run("env", "-C", top, "bash", "-o", "pipefail", "-c", script, "bash", inputs)


@contextlib.contextmanager
def make_inputs(corpus: Path) -> Iterator[Path]:
    rig.get_corpora(corpus, STREAM)
    with rig.scratch(Path("/dev/shm")) as inputs:
        rig.run("tar", "-C", corpus, "-cf", inputs / "stream", *STREAM)
        rig.run("tar", "-C", corpus, "-cf", inputs / "tree", "source")
        yield inputs


class Backlogged(rig.Pleatfs):
    """Its optimizer has old data waiting, and has had time to start when mount() returns."""

    def __init__(self, home: Path, args: argparse.Namespace, inputs: Path, age: str) -> None:
        super().__init__(home, args.binary, args.options, f"optimize={age}")
        self.inputs, self.is_on = inputs, age != "off"
        self.add_backlog()

    def add_backlog(self) -> None:
        self.command("mount", "-ooptimize=off", self.store, self.top)
        try:
            bash('dd status=none bs=1M <"$1/stream" of="$(mktemp backlog.XXXX)"', self.top,
                 self.inputs)
        finally:
            super().unmount()

    def mount(self) -> None:
        super().mount()
        time.sleep(1.2)

    def unmount(self) -> None:
        try:
            waiting = self.json("stats", self.top)["optimizer"]["waiting_bytes"]
        finally:
            super().unmount()
        if self.is_on and waiting < BACKLOG_BYTES:
            raise SystemExit(f"the optimizer's backlog shrank to {waiting} bytes during a step")
        if self.is_on and waiting < 3 * BACKLOG_BYTES:
            self.add_backlog()


def time_steps(fs: rig.Filesystem, inputs: Path, args: argparse.Namespace) -> dict[str, float]:
    wanted = {*args.only, *(STEPS[name].needs for name in args.only)}
    times = {}
    for name in filter(wanted.__contains__, STEPS):
        if not args.warm:
            rig.drop_caches()
        # Loading fio itself from disk is not part of the work.
        rig.run("fio", "--version")
        with fs.mounted() as top:
            times[name] = rig.seconds(lambda: bash(STEPS[name].script, top, inputs))
            bash(STEPS[name].check, top, inputs)
    return times


def measure(args: argparse.Namespace, inputs: Path) -> rig.Table:
    rivals = RIVALS
    makers: dict[str, Callable[[Path], rig.Filesystem]] = {
        "pleatfs": lambda home: rig.Pleatfs(home, args.binary, args.options),
        "btrfs-lzo": lambda home: rig.Btrfs(home, "lzo"),
        "btrfs-zstd": lambda home: rig.Btrfs(home, "zstd"),
        "host": rig.Filesystem,
    }
    if args.backlog:
        rivals = ["optimize=off"]
        makers = {"pleatfs": lambda home: Backlogged(home, args, inputs, "1s"),
                  "optimize=off": lambda home: Backlogged(home, args, inputs, "off")}
    samples: dict[str, list[dict[str, float]]] = {name: [] for name in makers}
    # Taking turns spreads a slow spell of the machine over all of them.
    for number in range(1, args.rounds + 1):
        for name, make in makers.items():
            rig.note(f"round {number} of {args.rounds}: {name}")
            with rig.scratch(args.scratch) as home:
                samples[name].append(time_steps(make(home), inputs, args))

    table = {}
    for step in filter(args.only.__contains__, STEPS):
        row = {name: statistics.median(times[step] for times in samples[name]) for name in makers}
        table[step] = row | {"speedup": min(row[rival] for rival in rivals) / row["pleatfs"]}
    return table


def main() -> None:
    parser = rig.make_parser(__doc__)
    rig.add_corpus_option(parser)
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(STEPS), metavar="STEP",
                        help="report these steps alone, of: %(choices)s")
    parser.add_argument("--warm", action="store_true", help="do not empty the host's caches")
    parser.add_argument("--backlog", action="store_true",
                        help="measure what a busy background optimizer costs")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="also draw the speedups")
    args = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("mounting btrfs and emptying the caches need root")
    if args.backlog and args.svg:
        parser.error("--svg compares with btrfs, and --backlog does not")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    with make_inputs(args.corpus) as inputs:
        table = measure(args, inputs)
    rig.report({"seconds": table}, args.json)
    if args.svg:
        speedups = {STEPS[name].label: row["speedup"] for name, row in table.items()}
        args.svg.write_text(chart.draw("Speed of pleatfs over the faster of btrfs lzo and zstd",
                                       "btrfs", speedups))


if __name__ == "__main__":
    main()
