"""Makes a golden store. One that is in the repository is never made again.

usage, as root: PYTHONPATH=tests python3 -m golden.make NAME, where NAME is one of RECIPES
"""
import contextlib
import json
import math
import os
import random
import shutil
import stat
import struct
import sys
import tempfile
from pathlib import Path

from crash.damage import sync
from golden.listing import listing
from harness import calls
from harness.calls import opened
from harness.commands import PAGE, run
from harness.store import Store
from harness.trees import noise, prose, samples

GOLDEN = Path(__file__).parent


def scattered(width):
    rng = random.Random(width)
    return b"".join(bytes(rng.choices(range(1, 256), k=width)) if rng.random() < 0.1
                    else bytes(width) for _ in range(PAGE // width))


def wave(layout):
    size = struct.calcsize(layout)
    heights = (int(2**(8 * size - 2) + 2**(4 * size) * math.sin(at / 300))
               for at in range(PAGE // size))
    return b"".join(struct.pack(layout, height + at % 3) for at, height in enumerate(heights))


def weights(size=PAGE):
    rng = random.Random(1)
    return b"".join(struct.pack("<f", rng.gauss(0, 0.02))[2:] for _ in range(size // 2))


def write_pages(folder):
    """A file for each codec, and for each way in which one can be set."""
    contents = {"raw": noise(2 * PAGE + 100), "lz4": prose(3 * PAGE + 1), "weights": weights(),
                "shifted": (b"abc" + wave("<I"))[:PAGE], "holed": noise(3 * PAGE, 1),
                "big-endian": wave(">I"), "short": wave("<H")[:3001],
                **{f"wave{code}": wave(f"<{code}") for code in "HIQ"},
                **{f"scattered{width}": scattered(width) for width in (1, 2, 4, 8)}}
    folder.mkdir()
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    sync(folder)
    with opened(folder / "holed") as file:
        calls.fallocate(file, calls.PUNCH_HOLE | calls.KEEP_SIZE, PAGE, PAGE)
    with opened(folder / "lz4") as source, opened(folder / "clone") as clone:
        os.copy_file_range(source, clone, 2 * PAGE, PAGE, 127 * PAGE)


def write_names(top):
    (top / "empty").touch()
    (top / "été \udcff\n").write_text("a name that is not UTF-8")
    (top / ("n" * 255)).mkdir(0o755)
    os.link(top / "empty", top / "hard")
    os.symlink("paged/lz4", top / "soft")
    os.mkfifo(top / "fifo")
    os.chown(top / "fifo", 70_000, 80_000)
    os.utime(top / "fifo", ns=(0, -1_234_567_890_123))
    os.mknod(top / "device", stat.S_IFBLK | 0o600, os.makedev(259, 70_000))
    os.setxattr(top / "empty", "user.note", b"kept\0\xff")
    os.setxattr(top / "empty", "user.blank", b"")
    run("setfacl", "-m", "u:1:rw,d:g:1:rx", top / ("n" * 255))


def format1(store):
    """Unmounted cleanly: every codec, solid runs, sharing, a moved run, each kind of inode."""
    write_pages(store.mnt / "paged")
    write_names(store.mnt)
    for name in "solid", "duplicate":
        (store.mnt / name).write_bytes(prose(33 * PAGE + 7, 1))
    files = listing(store.mnt)
    store.unmount()
    store.optimize("--exclude", "paged")
    return files


def crashed(store):
    """Killed with commits in the WAL, an open pack and a deleted file that was still open."""
    for name in "kept", "patched", "deleted":
        (store.mnt / name).write_bytes(prose(2 * PAGE + 5, name))
    store.remount()
    with contextlib.suppress(OSError), opened(store.mnt / "deleted"):
        (store.mnt / "deleted").unlink()
        with opened(store.mnt / "patched") as file:
            os.pwrite(file, noise(100), PAGE - 50)
        (store.mnt / "new").write_bytes(prose(PAGE + 1))
        sync(store.mnt)
        files = listing(store.mnt)
        store.kill()
    # What is left of the preallocation stands for bytes that were never committed.
    os.truncate(store.packs()[-1], 5 * PAGE)
    return files


def repaired(store):
    """Repaired after a pack lost its end, so it has a lost extent."""
    (store.mnt / "cut").write_bytes(noise(4 * PAGE))
    store.unmount()
    os.truncate(store.packs()[0], 2 * PAGE)
    store.verify("--repair", status=4)
    return listing(store.mount("ro").mnt)


def filtered(store):
    """Has the filter's feature, and a filtered run for each way in which one can be set."""
    size, rng = 3 * PAGE + 5, random.Random(2)
    records = (bytes([rng.randrange(4), rng.randrange(256), 200 + rng.randrange(9), 7])
               for _ in range(size // 4))
    contents = {**{f"samples{code}": samples(size, 1, f"<{code}") for code in "BHIQ"},
                "shifted": b"abc" + samples(size, 2, ">I"), "stereo": samples(size, 3, "<H", 2),
                "weights": weights(4 * size), "records": b"".join(records), "text": prose(size)}
    for name, content in contents.items():
        (store.mnt / name).write_bytes(content)
        store.optimize(target=store.mnt / name)
    return listing(store.mnt)


RECIPES = {recipe.__name__: recipe for recipe in (format1, crashed, repaired, filtered)}


def make(store, name):
    """Fills a new store, which it leaves unmounted. Returns the listing of its files."""
    flags = [] if name == "filtered" else ["--compatible"]
    with contextlib.closing(store.init(*flags).mount("accel=cpu")):
        store.mnt.chmod(0o777)
        return RECIPES[name](store)


def main(name):
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(Path(scratch, "store"), Path(scratch, "mnt"))
        store.mnt.mkdir()
        files = make(store, name)
        shutil.copytree(store.path, GOLDEN / name / "store",
                        ignore=shutil.ignore_patterns("health", "lock", "reserve", "damaged.*"))
    lines = (f"{json.dumps(path)}: {json.dumps(entry)}" for path, entry in files.items())
    (GOLDEN / name / "files.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in RECIPES:
        sys.exit(__doc__)
    main(sys.argv[1])
