"""The kernel's cache of a file agrees with the daemon, which fills it and drops it unasked."""
import contextlib
import mmap
import os
import random
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.calls import KEEP_SIZE, PUNCH_HOLE, fallocate, opened
from harness.commands import MIB, PAGE, wait_for
from harness.trees import noise

SMALL = 32 * PAGE


def change(path, content, rng, start):
    """Changes a small file, and `content` with it, by one of the ways that the kernel has."""
    way = rng.choice(["path", "ftruncate", "direct", "cached", "map", "punch", "copy"])
    at, patch = rng.randrange(SMALL), rng.randbytes(rng.randrange(1, 2 * PAGE))
    start.wait()
    os.sched_yield()
    if way == "path":
        os.truncate(path, at)
        content[:] = content[:at].ljust(at, b"\0")
        return
    with opened(path, os.O_WRONLY if way in ("direct", "ftruncate") else os.O_RDWR) as file:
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
        for step in range(1500):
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


def test_a_crowd_of_requests_that_each_wait_for_the_kernel(store):
    """Each lseek waits for a write that is queued behind all the others."""
    def seek(file):
        seekers[file] = threading.get_native_id()
        return os.lseek(file, 0, os.SEEK_DATA)

    def all_wait():
        """Each thread sleeps in a system call whose first argument is its file."""
        return len(seekers) == len(files) and all(
            Path(f"/proc/self/task/{seeker}/syscall").read_text().split()[1:2] == [hex(file)]
            for file, seeker in seekers.items())

    store.mount()
    files, seekers = [], {}
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(100) as pool:
        for number in range(100):
            files.append(stack.enter_context(opened(store.mnt / str(number))))
            os.ftruncate(files[-1], 2 * PAGE)
            stack.enter_context(mmap.mmap(files[-1], 0))[PAGE] = 1
        store.daemon.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, store.daemon.pid, os.WSTOPPED)
        try:
            answers = pool.map(seek, files)
            wait_for(all_wait, "every request to be queued")
        finally:
            store.daemon.send_signal(signal.SIGCONT)
        assert list(answers) == [PAGE] * len(files)
