"""Plays the model test with one seed after another, and counts what happened.

A seed that fails is reported, and the next one starts on a new store.
"""
import argparse
import itertools
import os
import re
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from harness.mounts import enter_private_namespace
from model.rig import Hang
from model.rounds import PLANS
from model.stage import staged

ROUNDS_PER_SEED = 50
HEADLINE = ["operations", "kills", "full disks", "optimizes", "snapshots", "wrong bytes", "hangs",
            "failed seeds"]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("seconds", type=float, help="how long to go on")
    parser.add_argument("--kills", type=int, default=0, metavar="N",
                        help="go on until there were N kills too, unless a seed fails")
    parser.add_argument("--seed", type=int, default=1, metavar="N", help="the first seed")
    parser.add_argument("--only", choices=sorted(set().union(*PLANS)), metavar="WORD",
                        help="play only the plans with this word: %(choices)s")
    parser.add_argument("--plain", action="store_true",
                        help="run on ext4 itself, to check the test")
    return parser.parse_args()


def count_failure(error):
    wrong = re.search(r"(\d+) wrong bytes", str(error))
    return Counter({"failed seeds": 1, "hangs": int(isinstance(error, Hang)),
                    "wrong bytes": int(wrong[1]) if wrong else 0})


def play_seed(folder, seed, arguments, is_done):
    """Returns the counts of the rounds, and those of each kind of step."""
    plans = [plan for plan in PLANS if not arguments.only or arguments.only in plan]
    totals, steps = Counter(), Counter()
    try:
        with staged(folder, seed, arguments.plain) as rounds:
            totals, steps = rounds.totals, rounds.rig.totals
            rounds.begin()
            while totals["rounds"] < ROUNDS_PER_SEED:
                for plan in rounds.shuffled(plans):
                    rounds.play(plan)
                    if is_done(totals):
                        return totals, steps
    except Exception as error:
        traceback.print_exception(error, limit=0, file=sys.stdout)
        totals += count_failure(error)
    return totals, steps


def describe(counts, names):
    return ", ".join(f"{counts[name]} {name}" for name in names)


def main():
    arguments = parse_arguments()
    if os.geteuid() != 0:
        sys.exit("The model test needs root, for a loop device.")
    os.umask(0o022)
    enter_private_namespace()
    began, totals, steps = time.monotonic(), Counter(), Counter()

    def is_done(more):
        return time.monotonic() - began >= arguments.seconds and (
            totals["failed seeds"] or totals["kills"] + more["kills"] >= arguments.kills)

    with tempfile.TemporaryDirectory(prefix="pleatfs-soak-") as folder:
        for seed in itertools.count(arguments.seed):
            counts, kinds = play_seed(Path(folder).resolve(), seed, arguments, is_done)
            counts["operations"] = kinds.total()
            totals += counts
            steps += kinds
            print(f"seed {seed}: {describe(counts, HEADLINE)}", flush=True)
            if is_done(Counter()):
                break
    print(f"\n{describe(steps, sorted(steps))}\n")
    print(describe(totals, sorted(set(totals) - set(HEADLINE))))
    print(f"{time.monotonic() - began:.0f} s: {describe(totals, HEADLINE)}")
    return 1 if totals["failed seeds"] else 0


if __name__ == "__main__":
    sys.exit(main())
