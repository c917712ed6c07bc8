"""The manual's way to move a store to another disk: a snapshot there, and then rsync."""
import re

import pytest

from harness.commands import MIB, run
from harness.trees import assert_same_tree, make_tree, noise, snapshot


@pytest.mark.root
@pytest.mark.parametrize("changes", [True, False])
def test_rsync_sends_only_what_changed_after_the_snapshot(store, new_store, mount_other, work,
                                                          changes):
    (work / "disk").mkdir()
    disk = mount_other("-t", "tmpfs", "tmpfs", work / "disk")
    moved = new_store("moved", path=disk / "store")
    (store.mount().mnt / "large").write_bytes(noise(17 * MIB + 1))
    make_tree(store.mnt)
    store.command("snapshot", store.mnt, moved.path)
    copied = {pack.name for pack in moved.packs()}
    if changes:
        make_tree(store.mnt / "later", seed=1)
    expected = snapshot(store.mnt)
    store.unmount()

    # Times are compared to the nanosecond only in the trial, which cannot pass by being quick.
    rsync = ["rsync", "-a", "--delete", "--out-format=%n", f"{store.path}/", f"{moved.path}/"]
    for flags in ["--dry-run", "--modify-window=-1"], []:
        sent = run(*rsync, *flags).stdout
        packs = set(re.findall(r"packs/(\w+)", sent))
        assert len(copied) >= 2 and not packs & copied and bool(packs) == changes
    assert snapshot(moved.path / "packs", times=False) == snapshot(store.path / "packs", False)
    for name in "superblock", "meta.db", "meta.copy":
        assert (moved.path / name).read_bytes() == (store.path / name).read_bytes()
    assert moved.verify()["damaged"] == []
    assert_same_tree(moved.mount().mnt, expected)
    moved.unmount()
