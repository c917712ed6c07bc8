"""What could not be saved is never lost in silence."""
import contextlib
import ctypes
import errno
import mmap
import os
import signal
import subprocess
import sys

import pytest

from crash.damage import sync
from crash.faults import FOR_EVER
from harness.calls import fails_with, opened
from harness.commands import MIB, PAGE, refusal, run, wait_for
from harness.mounts import checked, libc
from harness.store import Store
from harness.trees import noise

pytestmark = pytest.mark.root

libc_mmap = ctypes.CFUNCTYPE(ctypes.c_long, *[ctypes.c_long] * 6, use_errno=True)(("mmap", libc))

FILL_THROUGH_A_MAPPING = """
import mmap, os, sys
file = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
size = int(sys.argv[2])
os.ftruncate(file, size)
mapping = mmap.mmap(file, 0)
for at in range(0, size, 1 << 20):
    mapping[at:at + (1 << 20)] = os.urandom(1 << 20)
"""


@pytest.mark.kernel
def test_a_program_that_never_hears_of_its_lost_pages(store_on_disk):
    store = store_on_disk(48 * MIB).mount()
    (store.mnt / "a dir").mkdir()
    run(sys.executable, "-c", FILL_THROUGH_A_MAPPING, store.mnt / "a dir" / "é", 40 * MIB)
    assert store.stats()["errors"] > 0
    assert "/a dir/é through a shared mapping are lost: No space" in store.log
    assert "shared mappings were lost in 1 " in refusal("unmount", store.mnt)
    assert not store.is_mounted
    store.wait(1)
    assert store.verify()["damaged"] == []
    store.mount().unmount()


@pytest.mark.kernel
def test_unmount_tells_of_a_loss_through_a_read_only_bind(store_on_disk):
    store = store_on_disk(48 * MIB).mount()
    for _ in range(2):
        run(sys.executable, "-c", FILL_THROUGH_A_MAPPING, store.mnt / "f", 24 * MIB)
    run("mount", "-i", "-o", "remount,bind,ro", store.mnt)
    assert "shared mappings were lost in 1 " in refusal("unmount", store.mnt)
    assert store.is_free
    store.wait(1)


@pytest.mark.kernel
@pytest.mark.sanitize
def test_every_later_sync_and_close_fails(store_on_disk):
    store = store_on_disk(48 * MIB).mount()
    path = store.mnt / "f"
    file = os.open(path, os.O_RDWR | os.O_CREAT)
    other = os.open(path, os.O_RDWR)
    os.ftruncate(file, 8 * MIB)
    with opened(path, os.O_RDONLY) as reader:
        mapping = mmap.mmap(file, 0)
        filler = store.disk.fill()
        mapping[:] = noise(8 * MIB)
        with fails_with(errno.ENOSPC):
            mapping.flush()
        filler.unlink()
        for call in [mapping.flush, lambda: os.fsync(file), lambda: os.fdatasync(other),
                     lambda: os.close(os.dup(file))] * 3:
            with fails_with(errno.ENOSPC):
                call()
        # A handle that is opened after the loss, or that cannot write, has no part in it.
        with opened(path) as later:
            os.pwrite(later, b"later", 0)
            os.fsync(later)
        assert os.pread(reader, 5, 0) == b"later"
    mapping.close()
    for descriptor in file, other:
        with fails_with(errno.ENOSPC):
            os.close(descriptor)
    assert "shared mappings were lost" in refusal("unmount", store.mnt)
    store.wait(1)


@pytest.mark.kernel
def test_allocated_pages_are_saved_though_their_neighbours_are_lost(store_on_disk):
    store, content = store_on_disk(48 * MIB).mount(), noise(16 * MIB)
    allocated = range(PAGE, len(content), 16 * PAGE)
    file = os.open(store.mnt / "f", os.O_RDWR | os.O_CREAT)
    os.ftruncate(file, len(content))
    for at in allocated:
        os.posix_fallocate(file, at, PAGE)
    store.disk.fill()
    with mmap.mmap(file, 0) as mapping:
        # The kernel may write a page back when the program has only begun to fill it.
        for at in allocated[::16]:
            mapping[at] = content[at]
        mapping.flush()
        mapping[:] = content
        with fails_with(errno.ENOSPC):
            mapping.flush()
    with fails_with(errno.ENOSPC):
        os.close(file)
    refusal("unmount", store.mnt)
    store.wait(1)
    found = (store.mount().mnt / "f").read_bytes()
    assert [at for at in allocated if found[at:at + PAGE] != content[at:at + PAGE]] == []


@pytest.mark.kernel
@pytest.mark.parametrize("end", ["unmount", "SIGTERM"])
def test_the_pages_of_a_mapping_that_has_just_ended_arrive(store, end):
    content = noise(24 * MIB)
    with opened(store.mount().mnt / "f") as file:
        os.ftruncate(file, len(content))
        # Python's own mapping would keep a descriptor, whose close waits for the pages.
        address = checked(libc_mmap(0, len(content), mmap.PROT_WRITE, mmap.MAP_SHARED, file, 0))
    ctypes.memmove(address, content, len(content))
    if end == "SIGTERM":
        store.daemon.terminate()
        wait_for(lambda: not store.is_mounted, "the mount to be detached")
    checked(libc.munmap(ctypes.c_void_p(address), ctypes.c_size_t(len(content))))
    store.close()
    assert (store.mount().mnt / "f").read_bytes() == content


@contextlib.contextmanager
def unmount_past_its_sync(store, work):
    """Stops `pleatfs unmount` just before the mount goes. It must then exit with 1."""
    log = work / "calls"
    command = ["strace", "-o", log, "-e", "trace=fsync", "-e", "inject=fsync:signal=STOP",
               store.binary, "unmount", store.mnt]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0,
                          env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}) as unmount:
        try:
            wait_for(lambda: log.exists() and "stopped by" in log.read_text(), "its fsync")
            yield
        finally:
            os.killpg(unmount.pid, signal.SIGCONT)
        store.said = unmount.stderr.read()
    assert unmount.returncode == 1 and not store.is_mounted


@pytest.mark.parametrize("beside_a_dead_mount", [False, True])
def test_unmount_tells_of_a_last_commit_that_fails(faulty_store, faults, work, beside_a_dead_mount):
    if beside_a_dead_mount:
        dead = Store(faulty_store.path, work / "dead")
        dead.mnt.mkdir()
        dead.mount().daemon.kill()
        dead.wait(-signal.SIGKILL)
    with unmount_past_its_sync(faulty_store.mount(), work):
        faults.fail(["sync"], 0, errno.EIO, FOR_EVER)
        (faulty_store.mnt / "late").write_text("late")
    assert "not saved" in faulty_store.said
    faulty_store.wait(1)


def test_unmount_tells_of_a_daemon_that_dies_in_its_last_commit(faulty_store, faults, work):
    sync(faulty_store.mount().mnt)
    with unmount_past_its_sync(faulty_store, work):
        (faulty_store.mnt / "late").write_text("late")
        faults.die(["sync", "write"], 0)
    assert "did not confirm" in faulty_store.said
    faulty_store.wait(None)
