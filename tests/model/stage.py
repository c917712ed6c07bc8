"""Sets up one run of the model test: a small disk in memory, a store on it, and the workers.

It needs root, and a private mount table.
"""
import contextlib
import os
import shutil
import stat

from crash.disk import Disk
from crash.faults import FAULTY_BINARY
from harness import mounts, variants
from harness.commands import BINARY, MIB, OWNER, run
from harness.store import Store
from model.rig import Rig
from model.rounds import PlainRounds, Rounds

DISK_BYTES = 192 * MIB


def mount(cleanup, *args):
    run("mount", *args)
    cleanup.callback(mounts.detach, args[-1])


def open_fuse_to_all(cleanup, memory):
    """Any user can open /dev/fuse on a desktop, but not in every container."""
    node = memory / "fuse"
    os.mknod(node, stat.S_IFCHR, os.stat("/dev/fuse").st_rdev)
    node.chmod(0o666)
    mount(cleanup, "--bind", node, "/dev/fuse")


def make_store(memory, disk, who, variant):
    binary = BINARY if variant == "plain" else FAULTY_BINARY
    store = Store(disk.top / "home" / "store", memory / "mnt", shutil.copy(binary, memory), **who)
    for folder in store.path.parent, store.mnt:
        folder.mkdir()
        os.chown(folder, who.get("user", 0), who.get("group", 0))
    return variants.apply(store.init(), variant)


@contextlib.contextmanager
def staged(folder, seed, plain=False, variant=variants.USUAL):
    """Gives Rounds to play below `folder`. With an odd seed, nothing of pleatfs runs as root."""
    with contextlib.ExitStack() as cleanup:
        mount(cleanup, "-t", "tmpfs", "-o", "dev,mode=755", "tmpfs", folder)
        disk = Disk(folder / "image", folder / "disk", DISK_BYTES)
        cleanup.callback(disk.unmount)
        if plain:
            kind, store = PlainRounds, Store(folder / "none", disk.top / "plain")
            store.mnt.mkdir()
        else:
            open_fuse_to_all(cleanup, folder)
            kind, store = Rounds, make_store(folder, disk, OWNER if seed % 2 else {}, variant)
        rig = Rig(folder, store)
        cleanup.callback(rig.abort)
        rounds = kind(rig, disk, seed)
        try:
            yield rounds
        except Exception as error:
            error.add_note(f"seed {seed}, round {rounds.totals['rounds'] + 1}: {rounds.plan}")
            for line in store.log.splitlines()[-10:]:
                error.add_note(f"log: {line}")
            raise
