"""Reads a store as docs/format.md and docs/codecs.md say to, with none of pleatfs's code."""
import contextlib
import ctypes
import itertools
import os
import shutil
import sqlite3
import stat
import struct

from crash.damage import crc32c
from golden.listing import entry, file_content

PAGE = 4096
LABEL = struct.Struct("<8sIIQQ16sQ")
TABLE_ENTRY = struct.Struct("<IHHBB")
RECORD = struct.Struct("<4sII")
RAW, LZ4, RZE, NUMERIC, ZSTD = range(1, 6)
SOLID, FILTERED = 1, 2
FEATURE_FILTER = 1


def unzstd(frame, most):
    out = ctypes.create_string_buffer(most)
    size = ctypes.CDLL("libzstd.so.1").ZSTD_decompress(out, ctypes.c_size_t(most), frame,
                                                       ctypes.c_size_t(len(frame)))
    assert size > 0
    return out.raw[:size]


def unlz4(block, _):
    out = ctypes.create_string_buffer(PAGE)
    assert ctypes.CDLL("liblz4.so.1").LZ4_decompress_safe(block, out, len(block), PAGE) > 0
    return out.raw


def bits(bitmap):
    return [byte >> bit & 1 for byte in bitmap for bit in range(8)]


def unrze(stream, param):
    if not stream:
        return bytes(PAGE)
    width = 1 << param
    sizes = [PAGE // width // 8]
    while sizes[-1] > 4:
        sizes.append(sizes[-1] // 8)
    end = len(stream) - sizes[-1]
    bitmap = stream[end:]
    for _ in sizes[1:]:
        flags = bits(bitmap)
        end -= sum(flags)
        kept = b"\0" + stream[end:]
        bitmap = [kept[taken] for taken in itertools.accumulate(flags)]
    assert end == width * sum(bits(bitmap))
    words = (stream[at:at + width] for at in range(0, end, width))
    return b"".join(next(words) if flag else bytes(width) for flag in bits(bitmap))


def unnumeric(stream, param):
    width, phase = 1 << (param & 3), param >> 3 & 7
    count, mask = PAGE // width, int.from_bytes(b"\xaa" * width, "little")
    planes = bits(unrze(stream[width:], 0))
    base = word = int.from_bytes(stream[:width], "little")
    words = b""
    for index in range(count):
        residual = int("".join(map(str, planes[index::count])), 2)
        word = (base - residual if param & 0x40 else word + (residual ^ mask) - mask) % 256**width
        words += word.to_bytes(width, "big" if param & 4 else "little")
    return words[PAGE - phase:] + words[:PAGE - phase]


def unfilter(param, columns):
    width, phase, transform = 1 << (param & 3), param >> 3 & 7, param >> 6
    count = max(len(columns) - phase, 0) // width
    body, rest = columns[:count * width], columns[count * width:]
    words = [0, 0]
    for index in range(count):
        word = int.from_bytes(body[index::count], "little")
        if transform == 2:
            word = word >> 1 | (word & 1) << 8 * width - 1
        elif transform:
            word = words[-1 if transform == 1 else -2] + (word >> 1 ^ -(word & 1))
        words.append(word % 256**width)
    order = "big" if param & 4 else "little"
    return rest[:phase] + b"".join(word.to_bytes(width, order) for word in words[2:]) + rest[phase:]


DECODERS = {RAW: lambda stream, _: stream, LZ4: unlz4, RZE: unrze, NUMERIC: unnumeric}


def read_label(data):
    magic, crc, version, _, incompatible, uuid, commit = LABEL.unpack_from(data)
    assert (magic, crc) == (b"pleatfs\0", crc32c(data[12:LABEL.size]))
    assert version == 1 and not incompatible & ~FEATURE_FILTER
    return commit, uuid


def database_of_copy(store):
    """The bytes of meta.db, as of the last checkpoint."""
    data = (store / "meta.copy").read_bytes()
    (_, uuid), at, pages, database = read_label(data), LABEL.size, {}, None
    while at < len(data):
        tag, size, crc = RECORD.unpack_from(data, at)
        payload = data[at + RECORD.size:][:size]
        assert crc == crc32c(uuid + struct.pack("<Q", at) + data[at:at + 8] + payload)
        if tag == b"PAGE":
            pages.update(struct.iter_unpack(f"<I{PAGE}s", unzstd(payload, 32 * (4 + PAGE))))
        else:
            _, count, _, _ = struct.unpack("<4Q", payload)
            database = b"".join(pages[number + 1] for number in range(count))
        at += RECORD.size + size
    return database


def read_xattrs(blob):
    xattrs = {}
    while blob:
        name_bytes, value_bytes = struct.unpack_from("<BI", blob)
        name, blob = blob[5:5 + name_bytes], blob[5 + name_bytes:]
        xattrs[os.fsdecode(name)], blob = blob[:value_bytes], blob[value_bytes:]
    return xattrs


class Reader(contextlib.closing):
    """`scratch` is a missing directory, for the copy of the database that SQLite opens."""

    def __init__(self, store, scratch):
        superblock, database = ((store / name).read_bytes() for name in ("superblock", "meta.db"))
        commit, uuid = max(read_label(superblock[at:]) for at in (0, PAGE))
        for number, (body, crc) in enumerate(struct.iter_unpack("<4092sI", database), 1):
            assert crc == crc32c(uuid + struct.pack("<I", number) + body)
        scratch.mkdir()
        for path in store.glob("meta.db*"):
            shutil.copyfile(path, scratch / path.name)
        self.store, self.db = store, sqlite3.connect(scratch / "meta.db")
        super().__init__(self.db)
        self.db.row_factory = sqlite3.Row
        assert self.row("SELECT value FROM counter WHERE name = 'commit'")["value"] >= commit

    def __enter__(self):
        return self

    def row(self, sql, *values):
        return self.db.execute(sql, values).fetchone()

    def stored_page(self, run_id, index):
        run = self.row("SELECT * FROM run WHERE id = ?", run_id)
        table = list(TABLE_ENTRY.iter_unpack(run["page_table"]))
        _, plains, encodeds, _, _ = zip(*table)
        crc, plain, encoded, codec, param = table[index]
        with open(self.store / "packs" / f"{run['pack']:016x}", "rb") as pack:
            data = os.pread(pack.fileno(), sum(encodeds), run["pack_offset"])
        if run["kind"] == SOLID:
            page = unzstd(data, sum(plains))[sum(plains[:index]):]
        elif run["kind"] == FILTERED:
            page = unfilter(data[0], unzstd(data[1:], sum(plains)))[sum(plains[:index]):]
        else:
            page = DECODERS[codec](data[sum(encodeds[:index]):][:encoded], param)
        page = page[:plain].ljust(PAGE, b"\0")
        assert crc32c(page) == crc
        return page

    def page(self, ino, page):
        """None if it is lost."""
        extent = self.row("SELECT * FROM extent WHERE ino = ?1 AND page <= ?2"
                          " AND ?2 < page + count", ino, page)
        if not extent:
            return bytes(PAGE)
        index = extent["run_index"] + page - extent["page"]
        return self.stored_page(extent["run"], index) if extent["run"] else None

    def entry(self, ino):
        inode = self.row("SELECT * FROM inode WHERE ino = ?", ino)
        content = inode["target"] and os.fsdecode(inode["target"])
        if stat.S_ISREG(inode["mode"]):
            content = file_content(inode["size"], lambda page: self.page(ino, page))
        return entry(*(inode[name] for name in ("ino", "mode", "nlink", "uid", "gid", "rdev")),
                     inode["mtime"] * 10**9 + inode["mtime_ns"], read_xattrs(inode["xattrs"]),
                     content)

    def listing(self, parent=1, folder=""):
        entries = {}
        for row in self.db.execute("SELECT * FROM dirent WHERE parent = ?", [parent]).fetchall():
            path = os.path.join(folder, os.fsdecode(row["name"]))
            entries |= {path: self.entry(row["ino"])} | self.listing(row["ino"], path)
        return entries

    def encodings(self):
        """Each (codec, param) of the page tables; (0, 0) is a page that was dropped."""
        return {page[3:] for (table,) in self.db.execute("SELECT page_table FROM run")
                for page in TABLE_ENTRY.iter_unpack(table)}

    def filters(self):
        """The first byte of each filtered run."""
        runs = self.db.execute("SELECT pack, pack_offset FROM run WHERE kind = ?", [FILTERED])
        return {(self.store / "packs" / f"{pack:016x}").read_bytes()[at] for pack, at in runs}
