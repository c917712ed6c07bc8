#!/usr/bin/env python3
"""Times `optimize`, reads before and after it, a copy and a snapshot.

Reads start from a fresh mount and, unless --warm, from empty caches, which takes root. Their
figures are medians, and `speed` is the time before over the time after. The time of `optimize`
itself is that of a first run, and then of a second, which finds nothing to do.
"""
import argparse
import statistics
from pathlib import Path

import rig
import speed


def time_read(fs: rig.Pleatfs, step: speed.Step, inputs: Path, warm: bool) -> float:
    if not warm:
        rig.drop_caches()
    rig.run("fio", "--version")
    with fs.mounted() as top:
        return rig.seconds(lambda: speed.bash(step.script, top, inputs))


def measure_reads(args: argparse.Namespace, inputs: Path, load: str,
                  reads: list[str]) -> rig.Table:
    with rig.new_pleatfs(args) as before, rig.new_pleatfs(args) as after:
        for fs in before, after:
            with fs.mounted() as top:
                speed.bash(speed.STEPS[load].script, top, inputs)
        took = rig.seconds(lambda: after.command("optimize", after.store))
        again = rig.seconds(lambda: after.command("optimize", after.store))
        table = {f"optimize what {load} left": {"before": took, "after": again}}
        for name in reads:
            # Taking turns spreads a slow spell of the machine over both.
            rounds = [[time_read(fs, speed.STEPS[name], inputs, args.warm)
                       for fs in (before, after)] for _ in range(args.rounds)]
            old, new = (statistics.median(times[side] for times in rounds) for side in (0, 1))
            table[name] = {"before": old, "after": new, "speed": old / new}
        return table


def measure_copies(args: argparse.Namespace, inputs: Path) -> rig.Table:
    """The large file is one stream again and again, so it takes little disk."""
    with rig.new_pleatfs(args) as fs:
        def run(script: str) -> float:
            with fs.mounted() as top:
                return rig.seconds(lambda: speed.bash(script, top, inputs))

        def used() -> int:
            return int(rig.run("du", "-sB1", fs.store.parent).split()[0])

        def cost(script: str) -> dict[str, float]:
            before = used()
            return {"seconds": run(script), "MiB": (used() - before) / rig.MIB}

        run(speed.STEPS["untar"].script)
        table = {"snapshot of the tree": cost(f"'{fs.binary}' snapshot . ../snapshot")}
        run('head -c 256M "$1/stream" >part && for _ in {1..40}; do cat part; done >big')
        table["cp of 10 GiB"] = cost("cp big copy && sync .")
        return table


def main() -> None:
    parser = rig.make_parser(__doc__)
    rig.add_corpus_option(parser)
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--warm", action="store_true", help="do not empty the host's caches")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    with speed.make_inputs(args.corpus) as inputs:
        tables = {"seconds": measure_reads(args, inputs, "seq-write", ["seq-read", "rand-read"])
                  | measure_reads(args, inputs, "untar", ["read-tree"]),
                  "copies": measure_copies(args, inputs)}
    rig.report(tables, args.json)


if __name__ == "__main__":
    main()
