"""Running the backup commands, and reading DEST as docs/format.md says to."""
import hashlib
import json
import shutil
import struct

from crash.damage import crc32c
from golden.reader import unzstd
from harness.commands import PAGE, pleatfs
from harness.trees import assert_same_tree

REF = struct.Struct("<32sII")
CHUNK = struct.Struct("<32sIII")


def command(*args, **options):
    return json.loads(pleatfs(args[0], "--json", *args[1:], **options).stdout)


def back_up(store, dest, name=None, *flags, **options):
    naming = ["--name", name] if name else []
    return command("backup", *naming, *flags, store.target, dest.url, **options)


def backups(dest, *flags, **options):
    return command("backups", *flags, dest.url, **options)


def names(dest, *flags):
    return [backup["name"] for backup in backups(dest, *flags)["backups"]]


def assert_holds(dest, name, tree, work):
    """The backup is whole, and has these files."""
    out = work / "check"
    command("restore", "--at", name, "--path", "/", dest.url, out)
    assert_same_tree(out, tree)
    shutil.rmtree(out)


def data_keys(dest):
    return [key for key in dest.keys() if key.startswith("data/")]


def flip(dest, key, offset):
    data = bytearray(dest.get(key))
    data[offset] ^= 1
    dest.put(key, bytes(data))


def overwrite(path, offset, size):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * size)


def read_manifest(dest, name):
    text = dest.get(f"backups/{name}")
    assert text[-65:].decode() == hashlib.sha256(text[:-65]).hexdigest() + "\n"
    return json.loads(text[:-65])


def change_manifest(dest, name, **changes):
    text = json.dumps(read_manifest(dest, name) | changes).encode() + b"\n"
    dest.put(f"backups/{name}", text + hashlib.sha256(text).hexdigest().encode() + b"\n")


def key_of(ref):
    digest, _, generation = REF.unpack(ref)
    return f"data/{digest.hex()}" + (f".{generation}" if generation else "")


class Backup:
    """One backup, read with none of pleatfs's code. `packs` and `bundles` hold keys."""

    def __init__(self, dest, name):
        self.dest, self.manifest = dest, read_manifest(dest, name)
        catalog = self.get(self.manifest["catalog"])
        assert len(catalog) == self.manifest["catalog_bytes"]
        self.pages, packs, chunks, bundles = struct.unpack_from("<4I", catalog)
        chunks_at = 16 + 56 * packs
        bundles_at = chunks_at + CHUNK.size * chunks
        assert len(catalog) == bundles_at + REF.size * bundles
        self.packs = {id: key_of(ref)
                      for id, _, ref in struct.iter_unpack("<QQ40s", catalog[16:chunks_at])}
        self.chunks = list(CHUNK.iter_unpack(catalog[chunks_at:bundles_at]))
        self.bundles = [key_of(ref) for (ref,) in struct.iter_unpack("40s", catalog[bundles_at:])]

    def get(self, key):
        data = self.dest.get(key)
        assert key.startswith("data/" + hashlib.sha256(data).hexdigest())
        return data

    def keys(self):
        return {self.manifest["catalog"], *self.packs.values(), *self.bundles}

    def database(self):
        bundles, database = [self.get(key) for key in self.bundles], b""
        for digest, bundle, offset, size in self.chunks:
            chunk = unzstd(bundles[bundle][offset:offset + size], 8 * PAGE)
            assert hashlib.sha256(chunk).digest() == digest
            database += chunk
        assert len(database) == self.pages * PAGE
        return database

    def write_store(self, path):
        """Makes a store of it, by the rules of the format alone."""
        manifest, uuid = self.manifest, bytes.fromhex(self.manifest["uuid"].replace("-", ""))
        (path / "packs").mkdir(parents=True)
        for id, key in self.packs.items():
            (path / "packs" / f"{id:016x}").write_bytes(self.get(key))
        database = bytearray(self.database())
        for number, end in enumerate(range(PAGE, len(database) + 1, PAGE), 1):
            checksum = crc32c(uuid + struct.pack("<I", number) + database[end - PAGE:end - 4])
            database[end - 4:end] = struct.pack("<I", checksum)
        (path / "meta.db").write_bytes(database)
        (path / "meta.db-wal").touch()
        label = struct.pack("<IQQ16sQ", manifest["store_version"], manifest["compatible"],
                            manifest["incompatible"], uuid, 0)
        label = b"pleatfs\0" + struct.pack("<I", crc32c(label)) + label
        (path / "superblock").write_bytes(label.ljust(PAGE, b"\0") + label)
