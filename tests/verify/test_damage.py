"""Damage stays local, and verify says where it is."""
import errno
import os
import pty
import random
import select
import shutil
import signal
import subprocess
import threading

import pytest

from crash.damage import (bad_pages, flip, parts, ranges, restored_afterwards, sync, try_mount,
                          unreadable)
from crash.faults import FOR_EVER, PAUSE
from harness.calls import fails_with, opened
from harness.commands import MIB, PAGE, refusal
from harness.trees import assert_same_tree, make_tree, noise, prose, snapshot

FILES = ["superblock", "meta.db-wal", "meta.copy", "lock", "reserve",
         *(pytest.param(name, marks=pytest.mark.sanitize) for name in ("meta.db", "pack"))]


def used_bytes(pack):
    """Zeros fill a pack's last block."""
    return len(pack.read_bytes().rstrip(b"\0"))


def harms(path):
    """Each does one thing to the file: a flipped bit here or there, a cut, its removal."""
    size = used_bytes(path) if path.parent.name == "packs" else path.stat().st_size
    offsets = [20, size - 1, *random.Random(size).sample(range(size), 2)] if size else []
    yield from (lambda offset=offset: flip(path, offset) for offset in offsets)
    yield from (lambda length=length: os.truncate(path, length) for length in {0, size // 2})
    yield path.unlink


def file_of(store, name):
    if name == "reserve":
        return store.path / name
    os.truncate(store.path / "reserve", 0)  # to keep the copies small
    return store.packs()[0] if name == "pack" else store.path / name


@pytest.mark.parametrize("name", FILES)
def test_harm_to_any_one_file_serves_nothing_wrong_and_is_repaired(store, name):
    expected = snapshot(make_tree(store.mount().mnt, files=12))
    store.unmount()
    for harm in harms(file_of(store, name)):
        with restored_afterwards(store):
            harm()
            before = store.contents(without="health")
            status = store.command("verify", store.path, status=None).returncode
            assert store.contents(without="health") == before
            assert status == (0 if name in ("meta.db-wal", "lock", "reserve") else 4)

            mounted = try_mount(store)
            assert mounted or name in ("superblock", "meta.db")
            failed = unreadable(store.mnt, expected) if mounted else set()
            assert bool(failed) == (name == "pack") or name == "meta.db"
            if mounted:
                store.command("unmount", store.mnt, status=None)

            store.command("verify", "--repair", store.path, status=None)
            report = store.verify(status=4 if name == "pack" else 0)
            lost = {path[1:] for path, _, _ in ranges(report)}
            assert report["problems"] == [] and (lost == failed or name == "meta.db")
            assert unreadable(store.mount().mnt, expected) == lost


@pytest.mark.parametrize("field", [b"a name", (0x123456).to_bytes(3, "big")], ids=["name", "size"])
def test_a_flipped_name_or_size_is_not_served(store, field):
    """SQLite itself has no way to notice these."""
    with opened(store.mount().mnt / "a name") as file:
        os.ftruncate(file, 0x123456)
    (store.mnt / "other").write_text("so that the total is another number")
    expected, database = snapshot(store.mnt), store.path / "meta.db"
    store.unmount()
    flip(database, database.read_bytes().index(field) + 1)
    if store.command("mount", "-o", "ro", store.path, store.mnt, status=None).returncode == 0:
        assert unreadable(store.mnt, expected)
        store.unmount()
    store.verify("--repair", status=1)
    assert_same_tree(store.mount().mnt, expected)


@pytest.mark.parametrize("name", ["meta.db", "meta.db-wal", "meta.copy", "superblock"])
def test_harm_after_a_crash_costs_at_most_the_wal(store, name):
    moments = [snapshot(make_tree(store.mount().mnt, files=6))]
    store.remount()
    for number in range(3):
        (store.mnt / f"later{number}").write_bytes(prose(3 * PAGE, number))
        sync(store.mnt)
        moments.append(snapshot(store.mnt))
    store.kill()
    for harm in harms(file_of(store, name)):
        with restored_afterwards(store):
            harm()
            status = store.command("verify", "--repair", store.path, status=None).returncode
            assert status in (0, 1) and store.verify()["damaged"] == []
            assert snapshot(store.mount().mnt) in (moments if "wal" in name else moments[-1:])


@pytest.mark.sanitize
def test_a_flipped_bit_costs_one_page_in_each_file_that_shares_it(store):
    content = noise(40 * PAGE + 100)
    (store.mount().mnt / "a").write_bytes(content)
    os.link(store.mnt / "a", store.mnt / "é\n\udcff")
    with opened(store.mnt / "a") as source, opened(store.mnt / "copy") as copy:
        os.copy_file_range(source, copy, 8 * PAGE, 30 * PAGE, 0)
    store.unmount()
    for page in 31, 32, 40:
        store.flip(content[page * PAGE:][:100])

    in_a = [(31 * PAGE, 2 * PAGE), (40 * PAGE, 100)]
    expected = sorted([("/copy", PAGE, 2 * PAGE),
                       *((path, *where) for path in ("/a", r"/é\x0a\xff") for where in in_a)])
    assert ranges(store.verify(status=4)) == expected
    assert store.mount().stats()["errors"] == 0
    assert ranges(store.verify(status=4)) == expected
    assert store.stats()["errors"] > 0 and store.stats()["state"] == "read-write"
    assert bad_pages(store.mnt / "a", content) == [31, 32, 40]
    assert bad_pages(store.mnt / "copy", content[30 * PAGE:38 * PAGE]) == [1, 2]
    assert f"damaged: /copy: {2 * PAGE} bytes at offset {PAGE}\n" in store.command(
        "verify", store.mnt / "a", status=4).stdout


def test_a_damaged_file_can_be_overwritten_and_removed(store):
    contents = {name: noise(3 * PAGE, name) for name in ("patched", "replaced", "removed")}
    store.mount()
    for name, content in contents.items():
        (store.mnt / name).write_bytes(content)
    store.unmount()
    for content in contents.values():
        store.flip(content[PAGE:2 * PAGE])

    with opened(store.mount().mnt / "patched") as file:
        with fails_with(errno.EIO):
            os.pwrite(file, b"part", PAGE + 1)
        os.pwrite(file, contents["patched"][PAGE:2 * PAGE], PAGE)
    (store.mnt / "replaced").write_bytes(b"new")
    (store.mnt / "removed").unlink()
    assert store.verify()["damaged"] == []
    assert (store.remount().mnt / "patched").read_bytes() == contents["patched"]


@pytest.mark.parametrize("harm", ["flip", "cut"])
def test_damage_to_a_solid_run_costs_no_more_than_that_run(store, harm):
    content = prose(96 * PAGE)
    (store.mount().mnt / "f").write_bytes(content)
    store.unmount()
    store.command("optimize", store.path)
    assert store.stats()["pages"]["zstd"] == store.verify()["pages"] == 96

    (pack,) = store.packs()
    if harm == "flip":
        flip(pack, 0)
    else:
        os.truncate(pack, used_bytes(pack) - 1)
    ((_, offset, length),) = ranges(store.verify("--repair", status=4))
    assert length == 32 * PAGE
    assert bad_pages(store.mount().mnt / "f", content) == [offset // PAGE + n for n in range(32)]


@pytest.mark.sanitize
@pytest.mark.parametrize("name, part", [("meta.copy", "copy"), ("superblock", "superblock")])
def test_a_mount_finds_and_mends_its_own_small_files(store, name, part):
    expected = snapshot(make_tree(store.mount().mnt, files=6))
    assert store.verify()["files"] == 7
    (store.path / name).unlink()
    assert parts(store.verify(status=4)["problems"]) == {part}
    assert parts(store.verify("--repair", status=1)["repaired"]) == {part}
    store.unmount()
    (store.path / "meta.db").unlink()
    store.verify("--repair", status=1)
    assert_same_tree(store.mount().mnt, expected)


def test_a_mount_sees_what_it_still_has_open_go_missing(store):
    (store.mount().mnt / "f").write_bytes(noise(PAGE))
    assert (store.remount().mnt / "f").read_bytes() == noise(PAGE)
    store.packs()[0].unlink()
    report = store.verify("--repair", status=4)
    assert (ranges(report), report["repaired"]) == ([("/f", 0, PAGE)], [])
    assert "Unmount" in store.command("verify", "--repair", store.mnt, status=4).stdout

    (store.path / "meta.db").unlink()
    report = store.verify(status=4)
    assert "database" in parts(report["problems"]) and not report["pages_checked"]
    store.kill()
    assert ranges(store.verify("--repair", status=4)) == [("/f", 0, PAGE)]


@pytest.mark.sanitize
def test_verify_finds_nothing_while_files_change_and_runs_move(store):
    def churn():
        rng = random.Random(0)
        while not done.is_set():
            with opened(store.mnt / f"{rng.randrange(6)}") as file:
                os.pwrite(file, block[:rng.randrange(len(block))], rng.randrange(2 * MIB))
                if rng.random() < 0.2:
                    os.ftruncate(file, rng.randrange(MIB))
                if rng.random() < 0.3:
                    os.fsync(file)

    done, block = threading.Event(), noise(2 * MIB)
    store.mount()
    writer = threading.Thread(target=churn)
    writer.start()
    try:
        while not (store.packs() and int(store.packs()[0].name, 16) > 6):
            assert writer.is_alive() and store.verify()["pages_checked"]
    finally:
        done.set()
        writer.join()


def test_verify_shows_a_bar_on_a_terminal(faulty_store, faults):
    """Each read of a pack pauses it, so that it lasts until the bar is drawn."""
    store, shown = faulty_store, b""
    (store.mount().mnt / "f").write_bytes(noise(MIB) * 64)
    store.unmount()
    assert store.command("verify", store.path).stderr == ""
    faults.only = b"/packs/"
    faults.fail(["read"], 0, PAUSE, FOR_EVER)
    ours, theirs = pty.openpty()
    command = subprocess.Popen([store.binary, "verify", store.path], stderr=theirs)
    try:
        while b"% of 64.0 MiB" not in shown:
            assert command.poll() is None, shown
            command.send_signal(signal.SIGCONT)
            if select.select([ours], [], [], 0.1)[0]:
                shown += os.read(ours, 1000)
    finally:
        command.kill()
        command.wait()
        os.close(ours)
        os.close(theirs)


def test_a_pack_from_a_backup_heals_the_store(store, work):
    expected = snapshot(make_tree(store.mount().mnt, files=6))
    store.unmount()
    pack = store.packs()[0]
    shutil.copy(pack, work / "saved")
    flip(pack, 10)
    assert store.verify("--repair", status=4)["damaged"]
    shutil.copy(work / "saved", pack)
    assert store.verify()["damaged"] == []
    assert_same_tree(store.mount().mnt, expected)


def test_a_named_device_that_is_missing_stops_verify(store):
    for target in store.path, store.mount().mnt:
        assert "cuda" in refusal("verify", "--accel", "cuda:63", target, status=8)
    assert "bogus" in refusal("verify", "--accel=bogus", store.mnt, status=16)
