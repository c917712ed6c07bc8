"""Seeded pairs and triples of harm to a store's files, against what could have been saved.

PLEATFS_HARMS is the number of seeds, from PLEATFS_FIRST_SEED on.
"""
import errno
import json
import os
import random
import shutil

import pytest

from crash.damage import flip, parts, sync
from verify.oracle import bytes_of, files_in, sound_part_of_copy, sound_part_of_database
from harness.commands import PAGE
from harness.trees import noise

FIRST_SEED = int(os.environ.get("PLEATFS_FIRST_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("PLEATFS_HARMS", 5)))
DATABASE, WAL, COPY, SUPERBLOCK = METADATA = "meta.db", "meta.db-wal", "meta.copy", "superblock"
WEIGHTS = {DATABASE: 6, COPY: 5, WAL: 2, SUPERBLOCK: 2, "packs": 1, "lock": 0.2, "reserve": 0.2}


class History:
    """A store that has been through several mounts. Each version of a file is a byte longer."""

    def __init__(self, store, work, crashed):
        self.store, self.versions, self.pristine = store, {}, work / "pristine"
        rng = random.Random(1)
        for round_number in range(3):
            self.stale = {name: bytes_of(store.path / name) for name in METADATA}
            store.mount()
            self.change(rng, round_number, 120)
            store.unmount()
        if crashed:
            store.mount()
            for round_number in range(3, 6):
                self.change(rng, round_number, 15)
                sync(store.mnt)
            store.kill()
        os.truncate(store.path / "reserve", 0)
        shutil.copytree(store.path, self.pristine)

    def change(self, rng, round_number, count):
        old = rng.sample(sorted(self.versions), min(len(self.versions), count // 6))
        for name in old[:2]:
            (self.store.mnt / name).unlink()
            del self.versions[name]
        for name in old[2:] + [f"{round_number}-{number:040}" for number in range(count)]:
            versions = self.versions.setdefault(name, {})
            size = max(versions, default=rng.choice([0, 200, PAGE])) + 1
            versions[size] = noise(size, f"{name} {size}")
            (self.store.mnt / name).write_bytes(versions[size])

    def harm(self, harms):
        """Makes the store anew with these harms. Returns each file as it was before its own."""
        shutil.rmtree(self.store.path)
        shutil.copytree(self.pristine, self.store.path)
        originals = {name: bytes_of(self.pristine / name) for name in METADATA}
        for name, kind, seed in harms:
            rng = random.Random(seed)
            path = rng.choice(self.store.packs()) if name == "packs" else self.store.path / name
            size = path.stat().st_size
            if kind == "stale" and name in (DATABASE, COPY, SUPERBLOCK):
                originals[name] = self.stale[name]
                path.write_bytes(originals[name])
            elif kind == "remove" or not size:
                path.unlink()
            elif kind == "cut":
                os.truncate(path, rng.randrange(size))
            elif kind == "roots":  # a database has its roots first
                flip(path, rng.randrange(min(size, 12 * PAGE)))
            else:
                for offset in rng.sample(range(size), 1 if kind == "flip" else 4):
                    flip(path, offset)
        return originals

    def best_of_sources(self, originals, scratch):
        """For each name, the size of the last version that a source holds, and if it is whole."""
        now = {name: bytes_of(self.store.path / name) for name in METADATA}
        database = sound_part_of_database(now[DATABASE], originals[DATABASE])
        copy = sound_part_of_copy(now[COPY], originals[COPY])
        checkpointed = bytes_of(self.pristine / DATABASE)
        sources = [(database, b""), (copy, b"")]
        sources += [(database, now[WAL])] * (originals[DATABASE] == checkpointed)
        sources += [(copy, now[WAL])] * (copy == checkpointed)
        best = {}
        for source in sources:
            for name, (size, content) in files_in(*source, self.store, scratch).items():
                if name in self.versions:
                    found = size, content == self.versions[name].get(size)
                    best[name] = max(best.get(name, found), found)
        return best

    def repair(self):
        """The report, and for each name its size and whether it can be read."""
        store, found = self.store, {}
        inputs = {name: bytes_of(store.path / name) for name in (DATABASE, WAL, COPY)}
        done = store.command("verify", "--repair", "--json", store.path, status=None)
        report = json.loads(done.stdout or '{"problems": ["it is no store"]}')
        if "copy" in parts(report.get("repaired", [])) <= {"copy", "superblock"}:
            inputs = {COPY: inputs[COPY]}  # a sound database goes on, as after a mount
        for name, content in inputs.items():
            assert not content or content in (bytes_of(store.path / name),
                                              bytes_of(store.path / "damaged.1" / name)), name
        if report["problems"]:
            return None, found
        for name in self.versions.keys() & set(os.listdir(store.mount("ro").mnt)):
            size = (store.mnt / name).stat().st_size
            try:
                assert (store.mnt / name).read_bytes() == self.versions[name][size], name
                found[name] = size, True
            except OSError as error:
                assert error.errno == errno.EIO
                found[name] = size, False
        store.unmount()
        return report, found


def choose_harms(rng):
    names = sorted(WEIGHTS, key=lambda name: rng.expovariate(WEIGHTS[name]))[:3]
    kinds = ["flip", "flips", "roots", "roots", "cut", "remove", "stale"]
    return [(name, rng.choice(kinds), rng.getrandbits(32)) for name in names]


@pytest.mark.timeout(100 + 10 * len(SEEDS))
@pytest.mark.parametrize("crashed", [False, True], ids=["unmounted", "crashed"])
def test_repair_saves_what_any_source_holds_and_more_harm_never_helps(store, work, crashed):
    history = History(store, work, crashed)
    latest = {name: (max(versions), True) for name, versions in history.versions.items()}
    (work / "oracle").mkdir()
    for seed in SEEDS:
        triple, with_less_harm = choose_harms(random.Random(2 * seed + crashed)), latest
        for harms in triple[:2], triple:
            harmed = {name for name, _, _ in harms}
            best = history.best_of_sources(history.harm(harms), work / "oracle")
            report, found = history.repair()
            for name in latest:
                size, is_whole = got = found.get(name, (0, False))
                where = seed, harms, name
                if name in best:
                    assert got >= best[name], where
                    assert is_whole or not best[name][1] or "packs" in harmed, where
                if is_whole and "packs" not in harmed:
                    assert with_less_harm.get(name, (0, False)) >= got, where
            # Without one of these two, nothing may be left to show that there was more.
            if report and found != latest and not harmed & {WAL, SUPERBLOCK}:
                assert report["gives_up"] or report["damaged"], (seed, harms)
            with_less_harm = {name: got for name, got in found.items() if got[1]}
