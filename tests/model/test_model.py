"""Four processes share five files through every kind of access, and each read has one answer.

ledger.h says who owns which bytes, worker.c lists the steps, and rounds.py has what happens
around them. A seed fixes each process's choices, but not the order in which the processes run.
"""
import os

import pytest

from harness import variants
from model.rounds import PLANS
from model.stage import staged

FIRST_SEED = int(os.environ.get("PLEATFS_FIRST_SEED", 1))

# Each of these must have been taken, or the test has stopped testing it.
STEP_NAMES = {
    *(f"{direct}{engine}{verb}" for direct in ("", "direct ")
      for engine in ("", "AIO ", "io_uring ") for verb in ("read", "write")),
    "mapped load", "mapped store", "msync", "fsync", "fdatasync", "shared append", "ftruncate",
    "open with O_TRUNC", "fallocate", "punch a hole", "zero a range", "reserve and write",
    "copy_file_range", "SEEK_DATA", "SEEK_HOLE"}

pytestmark = [pytest.mark.root, pytest.mark.timeout(600)]


def play_every_plan(work, seed, plain):
    with staged(work, seed, plain) as rounds:
        rounds.begin()
        for plan in rounds.shuffled(PLANS):
            rounds.play(plan)
    assert STEP_NAMES <= set(rounds.rig.totals)


@pytest.mark.parametrize("seed", [pytest.param(FIRST_SEED, marks=pytest.mark.kernel),
                                  FIRST_SEED + 1])
def test_every_read_has_its_one_right_answer(work, seed):
    play_every_plan(work, seed, plain=False)


@pytest.mark.parametrize("variant", variants.EXTRA)
def test_the_answers_are_the_same_in_each_variant(work, variant):
    with staged(work, FIRST_SEED, variant=variant) as rounds:
        rounds.begin()
        for plan in PLANS:
            if plan.mix == "everything" and plan.ending == "kill" and plan.beside != "optimize":
                rounds.play(plan)
        variants.check_took_effect(rounds.store, variant)


@pytest.mark.long
def test_the_host_gives_the_same_answers(work):
    play_every_plan(work, FIRST_SEED, plain=True)
