"""Making data and trees, and comparing trees."""
import hashlib
import os
import random
import stat
import struct

WORDS = [bytes(random.Random(n).choices(b"etaoinshrdlucmfw", k=2 + n % 9)) for n in range(200)]


def stored(path):
    """A file's bytes, from the daemon if it is on a mount. The page cache keeps what is written."""
    with open(path, "rb") as file:
        drop_cache(file)
        return file.read()


def drop_cache(file):
    # On a disk this would write the file out, and hide a missing sync from a power cut.
    if os.major(os.fstat(file.fileno()).st_dev) == 0:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def noise(size, seed=0):
    """Bytes that do not compress."""
    return random.Random(seed).randbytes(size)


def prose(size, seed=0):
    """Bytes that compress about as well as text does."""
    return b" ".join(random.Random(seed).choices(WORDS, k=size // 3 + 1))[:size]


def long_prose(size, seed=0):
    """Like prose(), but quick for any size. No two of its first 4096 blocks share a page."""
    block = prose(256 * 1024 - 1, seed)
    return (block * (size // len(block) + 1))[:size]


def samples(size, seed=0, layout="<H", channels=1):
    """An array of numbers that wander as a sensor's do. `layout` is struct's, and unsigned."""
    rng, word = random.Random(seed), struct.Struct(layout)
    levels = [rng.getrandbits(8 * word.size) for _ in range(channels)]
    words = []
    for index in range(size // word.size + 1):
        levels[index % channels] += round(rng.gauss(0, 2**(3 * word.size - 1)))
        words.append(word.pack(levels[index % channels] % 256**word.size))
    return b"".join(words)[:size]


def make_tree(top, seed=0, files=40):
    """Fills `top` with directories, files of awkward sizes, a hole, links and an xattr."""
    rng = random.Random(seed)
    folders = [top, top / "docs", top / "docs" / "été 2", top / "empty"]
    for folder in folders:
        folder.mkdir(exist_ok=True)
    for number in range(files):
        size = rng.choice([0, 1, 100, 4095, 4096, 4097, 20_000, 131_072, 300_001])
        path = rng.choice(folders[:-1]) / f"file{number}"
        path.write_bytes(rng.choice([prose, prose, noise])(size, rng.getrandbits(32)))
        path.chmod(rng.choice([0o644, 0o600, 0o755]))
    with open(top / "sparse", "wb") as sparse:
        sparse.seek(1_000_000)
        sparse.write(prose(5000, seed))
    os.setxattr(top / "sparse", "user.note", b"kept\0\xff")
    os.link(top / "sparse", top / "docs" / "hard")
    os.symlink("../sparse", top / "docs" / "soft")
    return top


def walk(top):
    """The path of everything below `top`, in a fixed order."""
    for name in sorted(os.listdir(top)):
        path = os.path.join(top, name)
        yield path
        if stat.S_ISDIR(os.lstat(path).st_mode):
            yield from walk(path)


def describe(path, status, times):
    entry = {
        "mode": stat.filemode(status.st_mode),
        "owner": (status.st_uid, status.st_gid),
        # Hosts disagree on the links of a directory.
        "links": None if stat.S_ISDIR(status.st_mode) else status.st_nlink,
        "xattrs": {name: os.getxattr(path, name, follow_symlinks=False)
                   for name in os.listxattr(path, follow_symlinks=False)},
    }
    if times:
        entry["mtime_ns"] = status.st_mtime_ns
    if stat.S_ISREG(status.st_mode):
        with open(path, "rb") as file:
            drop_cache(file)
            entry["content"] = status.st_size, hashlib.file_digest(file, "sha1").hexdigest()
    elif stat.S_ISLNK(status.st_mode):
        entry["target"] = os.readlink(path)
    elif not stat.S_ISDIR(status.st_mode):
        entry["device"] = status.st_rdev
    return entry


def snapshot(top, times=True):
    """Maps each relative path below `top` to all that a copy of it must keep."""
    entries, first_name = {}, {}
    for path in walk(top):
        name, status = os.path.relpath(path, top), os.lstat(path)
        entries[name] = describe(path, status, times)
        entries[name]["same_file_as"] = first_name.setdefault(status.st_ino, name)
    return entries


def assert_same_tree(actual, expected, times=True):
    """Each of the two is a directory or a snapshot()."""
    actual, expected = (tree if isinstance(tree, dict) else snapshot(tree, times)
                        for tree in (actual, expected))
    assert sorted(actual) == sorted(expected)
    for name, entry in expected.items():
        assert actual[name] == entry, name
