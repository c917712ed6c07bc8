"""The golden DEST still opens, and docs/format.md is enough to read backups.

tests/golden/backups holds the golden store format1 as "first", and the same with one more file
as "second". Like the golden stores, it is never made again.
"""
import json
import shutil

import pytest

from backup.rig import Backup, back_up, command, names
from golden.listing import listing
from golden.make import GOLDEN
from golden.reader import Reader
from objects.fixtures import DirectoryDest

FILES = json.loads((GOLDEN / "format1" / "files.json").read_text())


def test_the_golden_backups_are_restored_added_to_and_pruned(dest, new_store):
    golden = DirectoryDest(GOLDEN / "backups")
    for key in golden.keys():
        dest.put(key, golden.get(key))
    assert names(dest, "--check") == ["first", "second"]
    store = new_store()
    command("restore", dest.url, store.path)
    assert store.verify()["problems"] == []
    assert (store.mount().mnt / "added").read_text() == "added after the first backup\n"
    (store.mnt / "added").unlink()
    assert listing(store.mnt) == FILES
    assert back_up(store, dest, "third")["reused_bytes"] > 0
    assert names(dest, "--prune=1 last", "--check") == ["second", "third"]


@pytest.mark.parametrize("made", ["then", "today"])
def test_a_reader_written_from_the_docs_reads_a_backup(new_store, work, made):
    dest = DirectoryDest(GOLDEN / "backups" if made == "then" else work / "dest")
    if made == "today":
        store = new_store()
        shutil.copytree(GOLDEN / "format1" / "store", store.path)
        back_up(store, dest, "first")
    Backup(dest, "first").write_store(work / "by hand")
    with Reader(work / "by hand", work / "reader") as reader:
        assert reader.listing() == FILES
