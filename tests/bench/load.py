#!/usr/bin/env python3
"""Times `pleatfs import` of a corpus against `cp -a` and a sync onto btrfs.

Each starts from a new filesystem and ends only when the data is durable. With `cold` the source is
read from the disk, and with `warm` from the page cache. The figures are medians, in seconds;
`speedup` is the time of the faster btrfs over ours. Run it as root, after `scripts/packages bench`,
on a machine with nothing else to do.
"""
import argparse
import functools
import os
import statistics
from pathlib import Path
from typing import Callable

import rig


def prepare_caches(tree: Path, caches: str) -> None:
    rig.drop_caches()
    if caches == "warm":
        rig.run("find", tree, "-type", "f", "-exec", "cksum", "{}", "+")


def time_import(args: argparse.Namespace, tree: Path, caches: str) -> float:
    with rig.new_pleatfs(args) as fs:
        prepare_caches(tree, caches)
        seconds = rig.seconds(lambda: fs.command("import", tree, fs.store))
        with fs.mounted() as top:
            rig.run("diff", "-rq", "--no-dereference", tree, top)
        return seconds


def time_btrfs(compression: str, args: argparse.Namespace, tree: Path, caches: str) -> float:
    with rig.scratch(args.scratch) as home, rig.Btrfs(home, compression).mounted() as top:
        prepare_caches(tree, caches)
        return rig.seconds(lambda: rig.run(
            "sh", "-c", 'cp -a "$1/." "$2" && sync --file-system "$2"', "sh", tree, top))


def main() -> None:
    parser = rig.make_parser(__doc__)
    rig.add_corpus_option(parser)
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--only", default="source", metavar="CORPUS", help="default: %(default)s")
    args = parser.parse_args()
    if os.geteuid() != 0 or args.rounds < 1:
        parser.error("this needs root, and at least one round")
    rig.get_corpora(args.corpus, [args.only])

    timers: dict[str, Callable[[argparse.Namespace, Path, str], float]] = {
        "pleatfs": time_import,
        "btrfs-lzo": functools.partial(time_btrfs, "lzo"),
        "btrfs-zstd": functools.partial(time_btrfs, "zstd"),
    }
    table: rig.Table = {}
    for caches in "cold", "warm":
        rounds = []
        for _ in range(args.rounds):
            rounds.append({name: timer(args, args.corpus / args.only, caches)
                           for name, timer in timers.items()})
            rig.note(f"{caches}: " + ", ".join(f"{k} {v:.2f}" for k, v in rounds[-1].items()))
        row = {name: statistics.median(times[name] for times in rounds) for name in timers}
        table[caches] = row | {"speedup": min(row["btrfs-lzo"], row["btrfs-zstd"]) / row["pleatfs"]}
    rig.report({"seconds": table}, args.json)


if __name__ == "__main__":
    main()
