"""What work costs follows its size, and not the store's or the tree's. No wall time counts."""
import contextlib
import json
import os
import struct
from pathlib import Path

import pytest

from crash.faults import FAULTY_BINARY
from harness.calls import opened
from harness.commands import KIB, MIB, PAGE, run
from harness.mounts import checked, libc
from harness.trees import noise


def repeat_page(path, size):
    """Makes a file whose pages are all one stored page, as `optimize` would leave it."""
    with opened(path) as file:
        done = os.write(file, noise(PAGE))
        os.fsync(file)
        while done < size:
            done += os.copy_file_range(file, file, min(done, size - done), 0, done)


def test_a_write_to_a_shared_page_does_not_visit_its_sharers(new_store, faults):
    def reads_of_a_write(size):
        store = new_store(f"store{size}", binary=FAULTY_BINARY).init().mount()
        repeat_page(store.mnt / "f", size)
        # A new daemon must read from the database whatever rows it visits.
        with opened(store.remount().mnt / "f") as file:
            before = faults.count("read")
            os.pwrite(file, noise(PAGE, 1), size // 2)
            os.fsync(file)
            reads = faults.count("read") - before
            assert os.pread(file, 2 * PAGE, size // 2) == noise(PAGE, 1) + noise(PAGE)
        stats = store.stats()
        assert (stats["stored_bytes"], stats["shared_bytes"]) == (2 * PAGE, PAGE)
        assert store.verify()["problems"] == []
        return reads

    # The larger database has about a thousand pages more, and its B-trees are a level deeper.
    assert 0 < reads_of_a_write(640 * MIB) <= reads_of_a_write(64 * MIB) + 16


@contextlib.contextmanager
def memory_below(store, limit):
    """The daemon's peak may grow by `limit` bytes at most."""
    Path(f"/proc/{store.daemon.pid}/clear_refs").write_text("5")
    before = store.figure("status", "VmHWM")
    yield
    assert (store.figure("status", "VmHWM") - before) * KIB < limit


def nest(top, name, depth):
    """Makes directories inside one another, and yields a descriptor of each."""
    at = os.open(top, os.O_RDONLY)
    try:
        for _ in range(depth):
            os.mkdir(name, dir_fd=at)
            above, at = at, os.open(name, os.O_RDONLY, dir_fd=at)
            os.close(above)
            yield at
    finally:
        os.close(at)


def put(directory, name, data):
    file = os.open(name, os.O_WRONLY | os.O_CREAT, dir_fd=directory)
    os.write(file, data)
    os.close(file)


def test_stats_below_a_long_path_takes_little_of_the_daemons_memory(mounted):
    name = "n" * 255
    for depth, directory in enumerate(nest(mounted.mnt, name, 99), 1):
        for number in range(2000 if depth == 99 else 0):
            os.mkdir(f"{number:04}", dir_fd=directory)
    run("sync", mounted.mnt)
    with memory_below(mounted, 16 * MIB):
        done = mounted.command("stats", "--json", "--depth", 100, mounted.mnt)
    paths = [row["path"] for row in json.loads(done.stdout)["directories"]]
    assert len(paths) == 2099 and paths[-1] == f"{name}/" * 99 + "1999"


def test_stats_refuses_more_names_than_the_daemon_keeps(mounted):
    for number in range(17000):
        os.mkdir(mounted.mnt / (f"{number:05}" + "\x01" * 250))
    said = mounted.command("stats", "--depth", 1, mounted.mnt, status=1).stderr
    assert "16 MiB of names" in said


def test_verify_of_damage_below_a_long_path_takes_little_memory(store):
    for depth, directory in enumerate(nest(store.mount().mnt, "n" * 255, 400), 1):
        if depth == 400:
            put(directory, "f", noise(PAGE))
            for number in range(999):
                os.link("f", str(number), src_dir_fd=directory, dst_dir_fd=directory)
    store.unmount()
    store.flip(noise(PAGE))
    with memory_below(store.mount(), 100 * MIB):
        report = store.verify(status=4)
    assert report["damaged"] and len(report["damaged"]) + report["unlisted"] == 1000


@pytest.mark.parametrize("name", ["directory", "n" * 255], ids=["short", "long"])
def test_exclude_adds_little_to_a_walk_of_a_deep_tree(mounted, name):
    for depth, directory in enumerate(nest(mounted.mnt, name, 2000), 1):
        for file in ("a.qcow2", "b.txt") if depth % 500 == 0 else ():
            put(directory, file, b"x")
    run("sync", mounted.mnt)
    before = mounted.cpu_seconds()
    mounted.optimize()
    plain = mounted.cpu_seconds() - before
    report = mounted.optimize("--exclude", "*.qcow2", timeout=30)
    assert mounted.cpu_seconds() - before - plain < 3 * plain + 0.5
    assert (report["files"], report["skipped_files"]) == (4, 4)


def count_opens(directory, action):
    """How often `directory` is opened. Closes are watched too, or the events would merge."""
    in_open, in_close = 0x20, 0x10
    watcher = checked(libc.inotify_init1(os.O_NONBLOCK))
    try:
        checked(libc.inotify_add_watch(watcher, bytes(directory), in_open | in_close))
        action()
        events, count = os.read(watcher, MIB), 0
    finally:
        os.close(watcher)
    while events:
        _, mask, _, name_bytes = struct.unpack_from("iIII", events)
        count += bool(mask & in_open and not name_bytes)
        events = events[16 + name_bytes:]
    return count


def test_import_and_export_do_not_start_from_the_top_for_each_directory(store, work):
    depth, source, dest = 700, work / "in", work / "out"
    source.mkdir()
    (dest / "d").mkdir(parents=True)
    for number, directory in enumerate(nest(source, "d", depth)):
        put(directory, "z", b"%d" % number)
    assert count_opens(source / "d", lambda: store.command("import", source, store.path)) < depth
    assert count_opens(dest / "d", lambda: store.command("export", store.path, dest)) < depth
    run("diff", "-r", source, dest)
