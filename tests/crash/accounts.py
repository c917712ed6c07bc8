"""Checks that every byte of a store is there for a reason."""
import shutil

import pytest

from harness.commands import KIB, MIB, run, wait_for

PARTS = ["stored_bytes", "dead_bytes", "metadata_bytes", "reserve_bytes"]
EMPTY_STORE_BYTES = 32 * MIB


def check_sum(store):
    """`stats` accounts for `du`. A mounted store gets time to come to rest."""
    def adds_up():
        stats = store.stats()
        return sum(stats[part] for part in PARTS) == pytest.approx(store.du(), rel=0.02)

    try:
        wait_for(adds_up, "stats to add up to du", seconds=30 if store.is_mounted else 0)
    except AssertionError as error:
        error.add_note(f"{store.stats()}\n{run('ls', '-lsR', store.path).stdout}")
        raise


def remove_all(top):
    for path in top.iterdir():
        if not path.is_symlink() and path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def check_empties(store):
    """Deletes every file of a mounted store, unmounts it, and finds nothing left."""
    remove_all(store.mnt)
    store.unmount()
    store.command("optimize", store.path)
    stats = store.stats()
    assert (stats["files"], stats["stored_bytes"], stats["dead_bytes"]) == (0, 0, 0)
    assert store.packs() == []
    assert stats["metadata_bytes"] < 512 * KIB
    assert store.du() <= EMPTY_STORE_BYTES
