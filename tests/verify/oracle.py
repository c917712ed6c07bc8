"""What each single source of a harmed store still holds, found with none of pleatfs's code.

It knows the files as they were before the harm, so it needs no checksum. It reads stores
whose files are all in the root and do not compress.
"""
import contextlib
import os
import sqlite3
import struct

from golden.reader import LABEL, RECORD, TABLE_ENTRY, unzstd
from harness.commands import PAGE


def bytes_of(path):
    return path.read_bytes() if path.exists() else b""


def sound_part_of_database(data, original):
    """A harmed page becomes zeros, which SQLite refuses."""
    return b"".join(original[at:at + PAGE] if data[at:at + PAGE] == original[at:at + PAGE]
                    else bytes(PAGE) for at in range(0, len(original), PAGE))


def sound_part_of_copy(data, original):
    """The database at the last seal before any harm."""
    at, pages, database = LABEL.size, {}, b""
    while at < len(original):
        tag, size, _ = RECORD.unpack_from(original, at)
        end = at + RECORD.size + size
        if data[at:end] != original[at:end]:
            break
        payload, at = original[at + RECORD.size:end], end
        if tag == b"PAGE":
            pages.update(struct.iter_unpack(f"<I{PAGE}s", unzstd(payload, 32 * (4 + PAGE))))
        else:
            count = struct.unpack("<4Q", payload)[1]
            database = b"".join(pages[number + 1] for number in range(count))
    return database


def read_file(db, ino, packs):
    (size,) = db.execute("SELECT size FROM inode WHERE ino = ?", [ino]).fetchone()
    content = b""
    for count, run, index in db.execute(
            "SELECT count, run, run_index FROM extent WHERE ino = ? ORDER BY page", [ino]):
        pack, at, table = db.execute(
            "SELECT pack, pack_offset, page_table FROM run WHERE id = ?", [run]).fetchone()
        sizes = [entry[2] for entry in TABLE_ENTRY.iter_unpack(table)]
        start, end = at + sum(sizes[:index]), at + sum(sizes[:index + count])
        content += packs.get(f"{pack:016x}", b"")[start:end]
    return size, content[:size]


def files_in(database, wal, store, scratch):
    """The size and the bytes of each file whose rows can all be read."""
    files, packs = {}, {path.name: path.read_bytes() for path in store.packs()}
    for path in scratch.iterdir():
        path.unlink()
    if not database:
        return files
    (scratch / "db").write_bytes(database)
    (scratch / "db-wal").write_bytes(wal)
    with contextlib.closing(sqlite3.connect(scratch / "db")) as db, \
            contextlib.suppress(sqlite3.DatabaseError):
        db.execute("PRAGMA synchronous = OFF")
        for name, ino in db.execute("SELECT name, ino FROM dirent WHERE parent = 1"):
            with contextlib.suppress(sqlite3.DatabaseError, TypeError):
                files[os.fsdecode(name)] = read_file(db, ino, packs)
    return files
