"""The kernel's cache of a file agrees with the daemon, and neither waits for the other."""
import mmap
import os
import random
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from harness.calls import KEEP_SIZE, PUNCH_HOLE, data_ranges, fallocate, opened
from harness.commands import MIB, OWNER, PAGE, run, wait_for
from harness.submit import BYTE, submit
from harness.trees import noise

pytestmark = pytest.mark.kernel

SMALL = 32 * PAGE
STEPS = int(os.environ.get("PLEATFS_MODEL_STEPS", 3000)) // 2


def change(path, content, rng, start):
    """Changes a small file, and `content` with it, by one of the ways that the kernel has."""
    way = rng.choice(["path", "ftruncate", "write-only", "write", "map", "punch", "copy"])
    at, patch = rng.randrange(SMALL), rng.randbytes(rng.randrange(1, 2 * PAGE))
    start.wait()
    os.sched_yield()
    if way == "path":
        os.truncate(path, at)
        content[:] = content[:at].ljust(at, b"\0")
        return
    with opened(path, os.O_WRONLY if way in ("write-only", "ftruncate") else os.O_RDWR) as file:
        if way == "ftruncate":
            os.ftruncate(file, at)
            content[:], patch = content[:at], b""
        elif way == "punch":
            fallocate(file, PUNCH_HOLE | KEEP_SIZE, at, len(patch))
            at = min(at, len(content))
            patch = bytes(len(content[at:at + len(patch)]))
        elif way == "map":
            at = min(at, len(content))
            patch = patch[:len(content) - at]
            if patch:
                with mmap.mmap(file, 0) as mapping:
                    mapping[at:at + len(patch)] = patch
        elif way == "copy":
            at, patch = at - at % PAGE, noise(PAGE)
            with opened(path.with_name("source"), os.O_RDONLY) as source:
                assert os.copy_file_range(source, file, PAGE, 0, at) == PAGE
        else:
            os.pwrite(file, patch, at)
    content[:] = content.ljust(at, b"\0")
    content[at:at + len(patch)] = patch


@pytest.mark.sanitize
def test_a_first_open_beside_a_change_leaves_no_stale_page(mounted):
    def open_and_close():
        start.wait()
        os.close(os.open(path, os.O_RDONLY))

    (mounted.mnt / "source").write_bytes(noise(PAGE))
    path, full = mounted.mnt / "f", noise(SMALL - 3 * PAGE - 100)
    rng, start = random.Random(1), threading.Barrier(2)
    with ThreadPoolExecutor(1) as pool:
        for step in range(STEPS):
            # After an opener that only writes, the next reader is a first one again.
            path.write_bytes(content := bytearray(full))
            reader = pool.submit(open_and_close)
            change(path, content, rng, start)
            reader.result()
            assert path.read_bytes() == content, f"step {step}"
    assert (mounted.remount().mnt / "f").read_bytes() == content


def test_a_mapping_shows_zeros_past_the_end_of_a_small_file(mounted):
    (mounted.mnt / "f").write_bytes(noise(PAGE + 10))
    with opened(mounted.remount().mnt / "f", os.O_RDONLY) as file:
        with mmap.mmap(file, 0, prot=mmap.PROT_READ) as mapping, opened(mounted.mnt / "f") as other:
            assert mapping[:] == noise(PAGE + 10)
            os.pwrite(other, b"x", 2 * PAGE - 1)
        assert os.pread(file, PAGE, PAGE + 10) == bytes(PAGE - 11) + b"x"


def test_tar_does_not_take_a_file_written_only_through_a_mapping_for_a_hole(mounted, work):
    """It does if `st_blocks` is zero. It starts first, as a child would flush the file at exec."""
    command = ["sh", "-c", 'read go; tar --sparse -cf - f | tar -xf - -C "$0"', work]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=mounted.mnt) as tar:
        with opened(mounted.mnt / "f") as file:
            os.ftruncate(file, MIB)
            with mmap.mmap(file, 0) as mapping:
                assert os.stat(mounted.mnt / "f").st_blocks == 0
                mapping[PAGE:2 * PAGE] = noise(PAGE)
                tar.communicate(b"\n")
                assert (work / "f").read_bytes() == mapping[:]


def python(script, *args, **popen):
    """Starts a script, and returns once it has printed a line."""
    child = subprocess.Popen(["/usr/bin/python3", "-c", "import mmap, os, sys\n" + script, *args],
                             stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **popen)
    with child.stdout:
        assert child.stdout.readline()
    return child


def end(*children):
    for child in children:
        child.kill()
    for child in children:
        child.wait(timeout=30)


def test_a_mapping_never_undoes_a_write_to_other_bytes_of_its_page(mounted):
    path, undone = mounted.mnt / "f", 0
    path.write_bytes(bytes(PAGE))
    with opened(mounted.remount().mnt / "f", os.O_WRONLY) as file:
        mapper = python("""
mapping = mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0)
print(flush=True)
while True:
    mapping[100] ^= 1
""", path)
        try:
            with opened(path, os.O_RDONLY) as reader:
                for counter in (number.to_bytes(8, "little") for number in range(5000)):
                    os.pwrite(file, counter, 0)
                    undone += os.pread(reader, 8, 0) != counter
        finally:
            end(mapper)
    assert undone == 0
    assert (mounted.remount().mnt / "f").read_bytes()[:8] == counter


@pytest.mark.parametrize("engine", ["aio", "uring"])
def test_a_read_that_queues_behind_asynchronous_writes_to_its_page(store, engine):
    """The writes take all the kernel's slots, and the read waits for one with its page locked."""
    path = store.mount().mnt / "f"
    path.write_bytes(BYTE * MIB)
    store.remount()
    with opened(path, os.O_WRONLY | os.O_DIRECT) as file, opened(path, os.O_RDONLY) as reader:
        os.close(os.dup(file))  # so that no later close has to ask the stopped daemon
        with ThreadPoolExecutor(2) as pool:
            store.daemon.send_signal(signal.SIGSTOP)
            writes = pool.submit(submit, file, engine, 2, rounds=20, writes_per_page=64)
            time.sleep(0.3)
            read = pool.submit(os.pread, reader, MIB, 0)
            time.sleep(0.1)
            store.daemon.send_signal(signal.SIGCONT)
            if wait([writes, read], timeout=20).not_done:
                store.abort()
            assert (writes.result(), read.result()) == (None, BYTE * MIB)


BUSY = """
path, role = sys.argv[1:]
flags = {"append": os.O_WRONLY | os.O_APPEND, "read": os.O_RDONLY, "map": os.O_RDWR}
file = os.open(path, flags[role])
mapping = role == "map" and mmap.mmap(file, 16 << 20)
print(flush=True)
while True:
    if role == "append":
        os.write(file, b"x" * 3000)
    elif role == "read":
        os.pread(file, 1 << 17, os.fstat(file).st_size - (1 << 16))
    else:
        at = int.from_bytes(os.urandom(3), "little")
        mapping[at] = 0
        os.lseek(file, at // 2, os.SEEK_HOLE)
"""


@pytest.mark.root
@pytest.mark.parametrize("roles", [["map"] * 4, ["append", "read"]], ids=["mappings", "appends"])
def test_a_killed_daemon_exits_and_its_user_clears_the_mountpoint(users_store, roles):
    store, rng = users_store, random.Random(1)
    for _ in range(10):
        store.mount()
        run("truncate", "-s", "16M", store.mnt / "f", **OWNER)
        children = [python(BUSY, store.mnt / "f", role, **OWNER) for role in roles]
        try:
            time.sleep(rng.uniform(0.02, 0.1))
            store.daemon.kill()
            store.daemon.wait(timeout=20)
            store.wait(status=None)
            store.command("unmount", store.mnt, timeout=20)
            assert not store.is_mounted
        finally:
            store.abort()
            end(*children)


def test_holes_that_the_kernel_never_had_stay_exact_beside_a_mapping(mounted):
    with opened(mounted.mnt / "f") as file:
        os.ftruncate(file, 64 * MIB)
        with mmap.mmap(file, 0) as mapping:
            mapping.madvise(mmap.MADV_RANDOM)
            mapping[20 * MIB] = mapping[40 * MIB] = 1
            os.pwrite(file, b"x", 40 * MIB + PAGE)
            assert data_ranges(file) == [(20 * MIB, 20 * MIB + PAGE),
                                         (40 * MIB, 40 * MIB + 2 * PAGE)]
            fallocate(file, PUNCH_HOLE | KEEP_SIZE, 0, 40 * MIB + PAGE)
            assert data_ranges(file) == [(40 * MIB + PAGE, 40 * MIB + 2 * PAGE)]


CACHING = {
    "read": lambda file: os.pread(file, PAGE, PAGE),
    "write": lambda file: os.pwrite(file, bytes(PAGE), PAGE),
    "write over data": lambda file: (os.pwrite(file, noise(PAGE), PAGE),
                                     os.pwrite(file, bytes(PAGE), PAGE)),
    "punch in two parts": lambda file: (
        os.pwrite(file, noise(PAGE), PAGE), fallocate(file, PUNCH_HOLE | KEEP_SIZE, 0, PAGE + 9),
        fallocate(file, PUNCH_HOLE | KEEP_SIZE, PAGE + 9, PAGE)),
    "truncate": lambda file: (os.pwrite(file, bytes(PAGE - 1) + b"x", PAGE),
                              os.ftruncate(file, PAGE + 9)),
    "first open": lambda file: None,
}


@pytest.mark.parametrize("way", CACHING)
@pytest.mark.parametrize("direct", [0, os.O_DIRECT], ids=["cached", "direct"])
def test_a_hole_that_was_cached_earlier_and_dirtied_now_is_data(mounted, way, direct):
    path = mounted.mnt / "f"
    with opened(path, os.O_WRONLY | os.O_CREAT) as file:
        os.ftruncate(file, 4 * PAGE)
    with opened(path, os.O_RDONLY if way == "first open" else os.O_RDWR) as file:
        CACHING[way](file)
    with opened(path, os.O_RDWR | direct) as file, mmap.mmap(file, 0) as mapping:
        mapping[PAGE] = 1
        assert any(start <= PAGE < end for start, end in data_ranges(file))
        assert os.fstat(file).st_blocks > 0


def test_with_no_handle_that_could_map_it_the_map_is_exact(mounted):
    path = mounted.mnt / "f"
    with opened(path) as file:
        os.write(file, bytes(MIB) + noise(PAGE) + bytes(MIB))
    with opened(mounted.mnt / "f", os.O_RDONLY) as file:
        wait_for(lambda: data_ranges(file) == [(MIB, MIB + PAGE)], "the writer's release")
