"""`optimize` takes no disk for packs that a snapshot holds, and `stats` shows them."""
import re
import shutil

import pytest

from harness.commands import MIB, PAGE, du, wait_for
from harness.trees import assert_same_tree, long_prose, noise, snapshot


@pytest.fixture
def linked(mounted, work):
    """A store with text, a duplicate and a deleted file, and a snapshot in `.copy`."""
    for name, content in [("text", long_prose(4 * MIB)), ("deleted", noise(MIB, 1)),
                          ("one", noise(MIB)), ("two", noise(MIB))]:
        (mounted.mnt / name).write_bytes(content)
    mounted.copy = work / "copy"
    mounted.command("snapshot", mounted.mnt, mounted.copy)
    (mounted.mnt / "deleted").unlink()
    wait_for(lambda: mounted.stats()["dead_bytes"] >= MIB, "its pages to die")
    return mounted


@pytest.mark.sanitize
@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("flags", [[], ["--no-solid"]], ids=["solid", "paged"])
def test_optimize_skips_them_until_the_snapshot_goes(linked, live, flags):
    expected, before = snapshot(linked.mnt), linked.stats()
    if not live:
        linked.unmount()
    packs = snapshot(linked.path / "packs")
    report = linked.optimize(*flags)
    assert snapshot(linked.path / "packs") == packs
    assert set(report["saved_bytes"].values()) == {0}
    assert report["skipped_linked"] == {
        "pages": (1 if flags else 6) * MIB // PAGE, "dead_bytes": before["dead_bytes"],
        "stored_bytes": MIB if flags else before["stored_bytes"]}
    # A mount may return the dead bytes by itself, once the snapshot has gone.
    linked_bytes = report["after_bytes"]
    shutil.rmtree(linked.copy)
    report = linked.optimize(*flags)
    assert set(report["skipped_linked"].values()) == {0}
    assert report["saved_bytes"]["sharing"] == MIB
    assert report["after_bytes"] < linked_bytes - 1.9 * MIB
    assert_same_tree((linked.remount() if live else linked.mount()).mnt, expected)


def test_what_was_written_since_is_optimized(linked):
    (linked.mnt / "new").write_bytes(long_prose(MIB, 1))
    (linked.mnt / "three").write_bytes(noise(MIB))
    report = linked.optimize()
    assert report["rewritten_pages"] == report["shared_pages"] == MIB // PAGE
    assert linked.stats(linked.mnt / "text")["pages"]["zstd"] == 0


def test_the_option_rewrites_them_and_the_snapshot_is_unharmed(linked):
    expected = snapshot(linked.mnt)
    held = {pack: pack.read_bytes() for pack in (linked.copy / "packs").iterdir()}
    report = linked.optimize("--rewrite-linked")
    assert set(report["skipped_linked"].values()) == {0}
    assert report["rewritten_pages"] >= 4 * MIB // PAGE
    assert linked.stats()["linked_bytes"] == 0
    assert du(linked.path / "packs") < du(linked.copy / "packs") - 2 * MIB
    assert_same_tree(linked.remount().mnt, expected)
    assert all(pack.read_bytes() == content for pack, content in held.items())


def test_the_tables_say_how_much_and_why(linked):
    stats = linked.stats()
    assert stats["linked_bytes"] == stats["stored_bytes"] + stats["dead_bytes"]
    assert stats["linked_dead_bytes"] == stats["dead_bytes"] >= MIB
    assert re.search(r"^Linked +[\d.]+ MiB  also held by a snapshot or another link; 1\.0\d MiB",
                     linked.command("stats", linked.mnt).stdout, re.M)
    table = linked.command("optimize", linked.mnt).stdout
    assert re.search(r"Skipped [\d.]+ MiB of pages and 1\.0\d MiB of dead space: a snapshot", table)
    assert "--rewrite-linked" in table
    shutil.rmtree(linked.copy)
    assert "Linked" not in linked.command("stats", linked.mnt).stdout
    assert "Skipped" not in linked.command("optimize", linked.mnt).stdout
