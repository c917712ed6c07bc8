"""`mount -o at=NAME`: what it shows, what it fetches, and how it meets a failing server."""
import errno
import json
import os
import random
import shutil
import signal
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.commands import KIB, MIB, du, pleatfs, refusal, wait_for
from harness.trees import snapshot
from objects.proxy import refusal as server_refusal

pytestmark = pytest.mark.sanitize

BIG = random.Random(1).randbytes(12 * MIB)
PIECE = 512 * KIB


@pytest.fixture(autouse=True)
def cache(work, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(work / "my cache"))
    return work / "my cache/pleatfs"


@pytest.fixture
def source(mounted):
    (mounted.mnt / "big").write_bytes(BIG)
    (mounted.mnt / "dir é").mkdir()
    for number in range(20):
        (mounted.mnt / f"dir é/{number}").write_text(f"file {number}\n" * 50 * number)
    (mounted.mnt / "link").symlink_to("big")
    os.setxattr(mounted.mnt / "big", "user.note", b"kept")
    return mounted


@pytest.fixture
def viewer(new_store, source):
    """viewer(dest) backs the source up as "one", and gives a Store that mounts from there."""
    def make(dest):
        pleatfs("backup", "--name", "one", source.mnt, dest.url)
        store = new_store("viewer")
        store.path = dest.url
        return store

    return make


def read_piece(store, number, size=4 * KIB):
    """Reads without the kernel's cache or its reading ahead."""
    fd = os.open(store.mnt / "big", os.O_RDONLY | os.O_DIRECT)
    try:
        return os.pread(fd, size, number * PIECE) == BIG[number * PIECE:number * PIECE + size]
    finally:
        os.close(fd)


def error_of(call):
    try:
        assert call()
    except OSError as error:
        return error.errno
    return 0


def largest_key(dest):
    sizes = dest.sizes()
    return max(sizes, key=sizes.get)


def fetched(bucket):
    """The sizes of the replies since the last call."""
    log, bucket.proxy.log = bucket.proxy.log, []
    return [size for _, _, size in log]


def stall(bucket):
    """Holds every request until the event is set. The list has those that wait."""
    release, waiting = threading.Event(), []

    def rule(request):
        waiting.append(request)
        release.wait(60)

    bucket.proxy.rule = rule
    return release, waiting


def test_each_backup_shows_its_own_moment(dest, source, viewer, work):
    first = snapshot(source.mnt)
    store = viewer(dest)
    (source.mnt / "big").write_bytes(b"changed")
    source.optimize()
    pleatfs("backup", source.mnt, dest.url)

    store.mount("at=one")
    assert snapshot(store.mnt) == first
    assert error_of(lambda: (store.mnt / "new").write_text("x")) == errno.EROFS
    assert store.stats()["files"] == source.stats()["files"]
    assert "backups --check" in refusal("verify", store.mnt, status=8)
    for command in "snapshot", "backup":
        assert "mounted backup" in refusal(command, store.mnt, work / "copy")
    store.remount("rw", "AT=Latest")
    assert snapshot(store.mnt) == snapshot(source.mnt)


def test_a_mount_in_the_background_and_its_refusals(dest, source, viewer):
    store = viewer(dest)
    pleatfs("backup", "--name", "été 2", source.mnt, dest.url)
    assert "no backup" in refusal("mount", "-o", "at=two", dest.url, store.mnt)
    assert "at=" in refusal("mount", dest.url, store.mnt)
    for option in "at", "at=", "at=" + "x" * 999, "at=one,cache=lots", "at=one,cache=-1G":
        refusal("mount", "-o", option, dest.url, store.mnt, status=2)
    pleatfs("mount", dest.url + "/", store.mnt, "-o", "noexec at=été 2,cache=1.5gib")
    assert (store.mnt / "big").read_bytes() == BIG


def test_commands_give_no_advice_that_a_backup_cannot_follow(bucket, viewer):
    store = viewer(bucket).mount("at=one")
    assert "a mount" not in pleatfs("stats", store.mnt).stdout
    assert store.stats()["metadata_copy"] == "none"


def test_only_what_is_read_is_fetched_and_a_stream_takes_few_requests(bucket, viewer):
    store = viewer(bucket)
    fetched(bucket)
    store.mount("at=one")
    assert sum(fetched(bucket)) < 100 * KIB
    assert read_piece(store, 5)
    assert fetched(bucket) == [256 * KIB]
    assert (store.mnt / "big").read_bytes() == BIG
    sizes = fetched(bucket)
    assert sum(sizes) < len(BIG) + MIB and len(sizes) < 24


def test_the_cache_is_private_and_serves_the_next_mount(bucket, viewer, cache):
    store = viewer(bucket).mount("at=one")
    assert (store.mnt / "big").read_bytes() == BIG
    assert [stat.S_IMODE(path.stat().st_mode) for path in [cache, *cache.iterdir()]] == [
        0o700, 0o600]
    store.remount()
    fetched(bucket)
    assert (store.mnt / "big").read_bytes() == BIG
    assert sum(fetched(bucket)) < MIB


@pytest.mark.parametrize("harm", ["deleted", "flipped", "noise", "cut", "not a directory"])
def test_the_cache_is_bounded_and_harm_to_it_loses_nothing(bucket, viewer, cache, harm):
    store = viewer(bucket).mount("at=one,cache=5M")
    assert (store.mnt / "big").read_bytes() == BIG
    assert 2 * MIB < du(cache) <= 5 * MIB
    store.remount()
    blocks = bytearray((cache / "blocks").read_bytes())
    if harm == "flipped":
        blocks[9000::50000] = bytes(byte ^ 1 for byte in blocks[9000::50000])
    elif harm == "noise":
        blocks = random.Random(2).randbytes(len(blocks))
    (cache / "blocks").write_bytes(blocks[:100000] if harm == "cut" else blocks)
    if harm in ("deleted", "not a directory"):
        shutil.rmtree(cache)
    if harm == "not a directory":
        cache.write_text("in the way")
        store.remount()
    assert (store.mnt / "big").read_bytes() == BIG


@pytest.mark.parametrize("harm", ["flipped", "cut"])
def test_damage_costs_only_its_pages_and_is_not_remembered(dest, viewer, harm):
    store = viewer(dest)
    key = largest_key(dest)
    sound = dest.get(key)
    # Several threads fill a pack, so the pieces need not lie in it in their own order.
    places = sorted((sound.find(BIG[number * PIECE:][:64]), number) for number in range(24))
    at, hit = places[-2]
    at += 4 * KIB
    dest.put(key, sound[:at] if harm == "cut" else sound[:at] + b"harm" + sound[at + 4:])
    store.mount("at=one")
    assert error_of(lambda: read_piece(store, hit, 8 * KIB)) == errno.EIO
    assert error_of(lambda: (store.mnt / "big").read_bytes()) == errno.EIO
    assert read_piece(store, hit)
    dest.put(key, sound)
    wait_for(lambda: not error_of(lambda: read_piece(store, hit, 8 * KIB)), "the mended page")


def test_a_pruned_backup_gives_eio(dest, viewer):
    store = viewer(dest).mount("at=one")
    pleatfs("backups", "--remove", "one", dest.url)
    assert json.loads(pleatfs("backups", "--json", dest.url).stdout)["backups"] == []
    assert error_of(lambda: (store.mnt / "big").read_bytes()) == errno.EIO
    assert len(os.listdir(store.mnt / "dir é")) == 20


def test_an_outage_gives_eio_and_the_mount_recovers(bucket, viewer, monkeypatch):
    store = viewer(bucket)
    monkeypatch.setenv("PLEATFS_S3_TIMEOUT", "2")
    store.mount("at=one")
    assert read_piece(store, 0)
    bucket.proxy.rule = lambda request: server_refusal(503, "SlowDown")
    fetched(bucket)
    assert error_of(lambda: read_piece(store, 8, MIB)) == errno.EIO
    # One request's retries, and not those of each of the read's 256 pages.
    assert len(fetched(bucket)) < 30
    assert read_piece(store, 0) and "503" in store.log
    bucket.proxy.rule = lambda request: None
    wait_for(lambda: not error_of(lambda: read_piece(store, 8, MIB)), "the server's return")


def test_stalled_reads_starve_nothing(bucket, viewer):
    store = viewer(bucket).mount("at=one")
    assert read_piece(store, 0)
    release, waiting = stall(bucket)
    pieces = [3, 6, 9, 12] * 20
    with ThreadPoolExecutor(len(pieces)) as pool:
        try:
            reads = [pool.submit(read_piece, store, number) for number in pieces]
            wait_for(lambda: len(waiting) >= 4 and all(read.running() for read in reads),
                     "the reads")
            assert len(os.listdir(store.mnt / "dir é")) == 20 and read_piece(store, 0)
            bucket.proxy.rule = lambda request: None
            assert read_piece(store, 22)
            assert not any(read.done() for read in reads)
        finally:
            release.set()
        assert all(read.result() for read in reads)


READERS = {
    "buffered": "open(sys.argv[1], 'rb').read()",
    "direct": "os.read(os.open(sys.argv[1], os.O_RDONLY | os.O_DIRECT), 4096)",
    "mapped": "view = mmap.mmap(os.open(sys.argv[1], os.O_RDONLY), 0, prot=mmap.PROT_READ);"
              "view.madvise(mmap.MADV_RANDOM); print(view[0])",
}


def start_reader(store, how):
    return subprocess.Popen(
        [sys.executable, "-c", "import mmap, os, signal, sys;"
         f"signal.signal(signal.SIGUSR1, lambda *_: None); {READERS[how]}", store.mnt / "big"],
        stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("how", READERS)
def test_a_program_that_waits_can_be_interrupted(bucket, viewer, how):
    store = viewer(bucket).mount("at=one")
    release, waiting = stall(bucket)
    reader = start_reader(store, how)
    try:
        wait_for(lambda: waiting, "the read")
        reader.terminate()
        assert reader.wait(timeout=15) == -signal.SIGTERM
        store.unmount()
    finally:
        release.set()
        reader.communicate()


def test_a_handled_signal_does_not_fail_a_mapping(bucket, viewer):
    store = viewer(bucket).mount("at=one")
    release, waiting = stall(bucket)
    reader = start_reader(store, "mapped")
    try:
        wait_for(lambda: waiting, "the read")
        reader.send_signal(signal.SIGUSR1)
        with pytest.raises(subprocess.TimeoutExpired):
            reader.wait(timeout=0.5)
    finally:
        release.set()
    assert reader.communicate()[0] == f"{BIG[0]}\n"
