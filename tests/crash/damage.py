"""Ways to harm the files of a store, and to judge what it serves afterwards."""
import contextlib
import errno
import os
import shutil
import sqlite3
import stat
import struct

from harness.commands import PAGE
from harness.trees import describe

UUID_AT, UUID_BYTES = 32, 16


def flip(path, offset):
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 1 << offset % 8]), offset)


def sync(directory):
    descriptor = os.open(directory, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


@contextlib.contextmanager
def restored_afterwards(store):
    """Puts back every file of an unmounted store."""
    backup = shutil.copytree(store.path, store.path.with_name("backup"))
    yield
    store.close()
    shutil.rmtree(store.path)
    backup.rename(store.path)


def try_mount(store):
    """Whether it mounted. A refusal must name the remedy."""
    done = store.command("mount", store.path, store.mnt, status=None)
    assert done.returncode == 0 or (done.returncode == 1 and "verify --repair" in done.stderr)
    return done.returncode == 0


def unreadable(top, expected, folder=""):
    """The names that give EIO. All else must be exactly as in the snapshot `expected`."""
    failed = set()

    @contextlib.contextmanager
    def may_fail(name):
        try:
            yield
        except OSError as error:
            assert error.errno == errno.EIO, name
            failed.add(name)

    with may_fail(folder):
        names = {os.path.join(folder, name) for name in os.listdir(top / folder)}
        assert names == {name for name in expected if os.path.dirname(name) == folder}
        for name in names:
            with may_fail(name):
                status = os.lstat(top / name)
                assert describe(top / name, status, True).items() <= expected[name].items(), name
                if stat.S_ISDIR(status.st_mode):
                    failed |= unreadable(top, expected, name)
    return failed


def bad_pages(path, content):
    """The numbers of the pages that give EIO. The others must be as in `content`."""
    bad = []
    assert path.stat().st_size == len(content)
    with open(path, "rb", buffering=0) as file:
        for page, at in enumerate(range(0, len(content), PAGE)):
            try:
                assert os.pread(file.fileno(), PAGE, at) == content[at:at + PAGE], page
            except OSError as error:
                assert error.errno == errno.EIO
                bad.append(page)
    return bad


def ranges(report):
    return sorted((item["path"], item["offset"], item["length"]) for item in report["damaged"])


def parts(problems):
    return {problem["part"] for problem in problems}


def crc_of_byte(value):
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


CRC_TABLE = [crc_of_byte(value) for value in range(256)]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ CRC_TABLE[(crc ^ byte) & 0xFF]
    return crc ^ 0xFFFFFFFF


def edit_tables(store, sql):
    """Runs SQL on a cleanly unmounted store, as a faulty writer might: with good checksums."""
    path = store.path / "meta.db"
    before = path.read_bytes()
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(sql)
    uuid = (store.path / "superblock").read_bytes()[UUID_AT:UUID_AT + UUID_BYTES]
    after = bytearray(path.read_bytes())
    for number, at in enumerate(range(0, len(after), PAGE), 1):
        if after[at:at + PAGE] != before[at:at + PAGE]:
            crc = crc32c(uuid + struct.pack("<I", number) + after[at:at + PAGE - 4])
            struct.pack_into("<I", after, at + PAGE - 4, crc)
    path.write_bytes(after)


def page_holding(store, content):
    """The offset of the first page of the database with these bytes in it."""
    return (store.path / "meta.db").read_bytes().index(content) // PAGE * PAGE
