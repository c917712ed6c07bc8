"""The dead pages of a solid run are counted as what they take, and their space returns."""
import contextlib
import sqlite3

import pytest

from crash.accounts import check_sum
from crash.damage import edit_tables
from golden.reader import SOLID, TABLE_ENTRY
from harness.commands import KIB, MIB, PAGE, wait_for
from harness.trees import noise, stored

PAIRS, BLOB_BYTES = 3000, 8 * KIB


def log(number):
    return (b"%05d GET /index.html 200 from the same place as ever\n" % number) * 1200


def blob(number):
    return noise(BLOB_BYTES, number)


def write_pairs(store, pairs):
    for number in range(pairs):
        (store.mnt / f"{number:04}.log").write_bytes(log(number))
        (store.mnt / f"{number:04}.blob").write_bytes(blob(number))
    store.optimize("--level", 3)
    assert store.stats()["pages"]["raw"] < pairs // 10


def delete_all(store, pattern):
    def count_pages():
        return sum(store.stats()["pages"].values())

    left = count_pages()
    for path in list(store.mnt.glob(pattern)):
        left -= -(-path.stat().st_size // PAGE)
        path.unlink()
    wait_for(lambda: count_pages() == left, "their pages to die")


def even_shares(table):
    """A page table as the first release made it: the frame is divided by plain size."""
    pages = [list(entry) for entry in TABLE_ENTRY.iter_unpack(table)]
    left, weight = (sum(page[field] - 1 for page in pages) for field in (2, 1))
    for page in pages:
        share = left * (page[1] - 1) // weight if weight else 0
        page[2], left, weight = 1 + share, left - share, weight - (page[1] - 1)
    return b"".join(TABLE_ENTRY.pack(*page) for page in pages)


def make_shares_even(store):
    with contextlib.closing(sqlite3.connect(f"file:{store.path}/meta.db?immutable=1",
                                            uri=True)) as database:
        rows = database.execute("SELECT id, page_table FROM run WHERE kind = ?"
                                " AND live = (1 << length(page_table) / 10) - 1 AND shared = 0",
                                [SOLID]).fetchall()
    assert rows
    edit_tables(store, "BEGIN;" + "".join(
        f"UPDATE run SET page_table = x'{even_shares(table).hex()}' WHERE id = {run};"
        for run, table in rows) + "COMMIT;")
    (store.path / "meta.copy").unlink()


def check_logs_alone_are_left(store, pairs):
    wait_for(lambda: sum(pack.stat().st_size for pack in store.packs() if pack.exists())
             < pairs * BLOB_BYTES // 4, "the space to return", seconds=30)
    check_sum(store)
    store.remount()
    assert all(stored(store.mnt / f"{number:04}.log") == log(number)
               for number in range(0, pairs, 7))
    assert store.verify()["damaged"] == []


@pytest.mark.parametrize("pairs", [pytest.param(400, marks=pytest.mark.sanitize),
                                   pytest.param(PAIRS, marks=pytest.mark.long)])
def test_deleting_the_incompressible_neighbours_returns_their_size(mounted, pairs):
    write_pairs(mounted, pairs)
    before = mounted.stats()["stored_bytes"]
    delete_all(mounted, "*.blob")
    assert before - mounted.stats()["stored_bytes"] == pytest.approx(pairs * BLOB_BYTES, rel=0.03)
    check_logs_alone_are_left(mounted, pairs)


def test_deleting_the_compressible_neighbours_rewrites_nothing(mounted):
    write_pairs(mounted, 400)
    packs = mounted.remount().packs()
    delete_all(mounted, "*.log")
    assert mounted.stats()["dead_bytes"] < MIB // 4
    assert mounted.remount().packs() == packs


@pytest.mark.sanitize
def test_even_shares_of_the_first_release_are_corrected(mounted):
    write_pairs(mounted, 400)
    mounted.unmount()
    make_shares_even(mounted)
    delete_all(mounted.mount(), "*.blob")
    assert mounted.stats()["dead_bytes"] < MIB
    check_logs_alone_are_left(mounted, 400)
