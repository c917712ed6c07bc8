"""Stores that earlier programs wrote still open, and docs/format.md is enough to read them."""
import json
import re
import shutil

import pytest

from golden import reader
from golden.listing import listing
from golden.make import GOLDEN, RECIPES, make
from golden.reader import Reader
from harness.commands import ROOT
from harness.trees import noise

each_store = pytest.mark.parametrize("name", RECIPES)


def files_of(name):
    return json.loads((GOLDEN / name / "files.json").read_text())


def verify_status(name):
    return 4 if name == "repaired" else 0


@pytest.fixture
def golden(new_store, name):
    store = new_store()
    shutil.copytree(GOLDEN / name / "store", store.path)
    return store


@each_store
@pytest.mark.sanitize
def test_it_is_read_and_written(golden, name):
    assert golden.verify(status=verify_status(name))["problems"] == []
    assert listing(golden.mount("ro").mnt) == files_of(name)
    (golden.remount("rw").mnt / "added").write_bytes(noise(10_000))
    golden.optimize()
    assert (golden.remount().mnt / "added").read_bytes() == noise(10_000)
    (golden.mnt / "added").unlink()
    assert listing(golden.mnt) == files_of(name)
    assert golden.verify(status=verify_status(name))["problems"] == []


@each_store
def test_its_copy_brings_back_its_database(golden, name):
    (golden.path / "meta.db").unlink()
    assert not golden.verify("--repair", status=verify_status(name) or 1)["rolled_back"]
    assert listing(golden.mount().mnt) == files_of(name)


def check_by_the_docs(path, files, work):
    with Reader(path, work / "reader") as store:
        assert store.listing() == files
        schema = {sql for (sql,) in store.db.execute("SELECT sql FROM sqlite_schema")}
    assert reader.database_of_copy(path) == (path / "meta.db").read_bytes()
    (text,) = re.findall(r"```sql(.*?)```", (ROOT / "docs" / "format.md").read_text(), re.DOTALL)
    assert {" ".join(sql.split()) for sql in text.split(";")[:-1]} == schema


@each_store
def test_a_reader_written_from_the_docs_reads_it(name, work):
    check_by_the_docs(GOLDEN / name / "store", files_of(name), work)


@each_store
@pytest.mark.root
def test_that_reader_reads_what_is_written_today(new_store, name, work):
    store = new_store()
    check_by_the_docs(store.path, make(store, name), work)


def test_the_stores_have_what_the_format_allows(work):
    with Reader(GOLDEN / "format1" / "store", work / "format1") as store:
        encodings = store.encodings()
        assert store.row("SELECT * FROM run WHERE shared AND kind = 0")
        assert store.row("SELECT * FROM run WHERE shared AND kind = 1")
    assert {codec for codec, _ in encodings} == set(range(reader.ZSTD + 1))
    assert {param for codec, param in encodings if codec == reader.RZE} == {0, 1, 2, 3}
    numeric = {param for codec, param in encodings if codec == reader.NUMERIC}
    assert {param & 3 for param in numeric} == {1, 2, 3}
    assert all(any(param & field for param in numeric) for field in (0x04, 0x38, 0x40))

    with Reader(GOLDEN / "crashed" / "store", work / "crashed") as store:
        assert (work / "crashed" / "meta.db-wal").stat().st_size
        assert store.row("SELECT * FROM inode WHERE nlink = 0")
    assert files_of("repaired")["cut"]["content"]["lost_pages"] == [2, 3]

    with Reader(GOLDEN / "filtered" / "store", work / "filtered") as store:
        filters = store.filters()
    assert {byte & 3 for byte in filters} == {byte >> 6 for byte in filters} == {0, 1, 2, 3}
    assert all(any(byte & field for byte in filters) for field in (0x04, 0x38))
