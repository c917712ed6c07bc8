"""Errors last until a clean verify, or until the owner clears them."""
import errno
import os
import struct

import pytest

from crash.damage import crc32c, flip
from crash.faults import FOR_EVER
from harness.calls import fails_with, opened
from harness.commands import MIB, PAGE, STRANGER, refusal, run, wait_for
from harness.trees import noise, stored

COPY_BYTES = 16384


def damage(store, *names):
    """Leaves the store unmounted, with one bad page in each of these files."""
    store.mount()
    for seed, name in enumerate(names):
        (store.mnt / name).parent.mkdir(parents=True, exist_ok=True)
        (store.mnt / name).write_bytes(noise(PAGE, seed))
    store.unmount()
    for seed in range(len(names)):
        store.flip(noise(PAGE, seed))
    return store


def hit(path):
    with fails_with(errno.EIO):
        stored(path)


def errors(store, *flags, **popen):
    report = store.status(*flags, status=None, **popen)
    assert report["ok"] == (not report["problems"])
    assert not report["ok"] or not (report["errors"] or report["unlisted_errors"])
    return {(error["kind"], error["path"]) for error in report["errors"]}


def recorded(store):
    """The kinds and paths in the file, as docs/format.md has it."""
    copy = (store.path / "health").read_bytes()[:COPY_BYTES]
    if struct.unpack_from("<4sI", copy) != (b"PLH1", crc32c(copy[8:])):
        return set()
    (count,) = struct.unpack_from("<H", copy, 32)
    rows = [struct.unpack_from("<32xH2xH", copy, 1064 + 40 * at) for at in range(count)]
    return {(kind, copy[3624 + path:].split(b"\0")[0]) for kind, path in rows}


@pytest.mark.sanitize
def test_an_error_lasts_until_a_clean_verify(store, fsck):
    damage(store, "dir/bad").mount()
    assert errors(store) == set()
    hit(store.mnt / "dir" / "bad")
    store.kill()
    assert errors(store) == {("read", "/dir/bad")}
    assert "/dir/bad: its data" in store.mount().command("status", store.mnt, status=1).stdout
    store.verify(status=4)
    assert not store.status(status=1)["last_verify"]["clean"]

    wait_for(lambda: (1, b"/dir/bad") in recorded(store), "the path")
    (store.mnt / "dir" / "bad").unlink()
    store.unmount()
    store.verify("--dry-run")
    for flag in "-n", "-p":
        run(fsck, flag, store.path)
    assert errors(store) == {("read", "/dir/bad"), ("damaged", "/dir/bad")}
    store.mount().verify()
    assert store.remount().status()["last_verify"]["clean"]


@pytest.fixture
def fsck(store, work):
    (work / "fsck.pleatfs").symlink_to(store.binary)
    return work / "fsck.pleatfs"


@pytest.mark.parametrize("is_mounted", [False, True])
def test_the_owner_clears_them(store, is_mounted):
    damage(store, "bad").verify(status=4)
    if is_mounted:
        hit(store.mount().mnt / "bad")
    assert ("damaged", "/bad") in errors(store)
    assert store.status("--clear")["errors"] == []
    store.close()
    hit(store.mount().mnt / "bad")
    assert errors(store.remount()) == {("read", "/bad")}
    assert "TARGET" in refusal("status", "--clear", status=2)


def test_commands_record_what_they_meet(store, work):
    damage(store, "bad").command("export", store.path, work / "out", status=1)
    store.command("backup", store.path, work / "backups", status=1)
    assert errors(store) == {("read", "/bad"), ("damaged", "/bad")}
    assert f"--from {work}/backups " in store.status(status=1)["problems"][0]["advice"]


def test_optimizing_names_the_file(store):
    damage(store, "bad").command("optimize", store.path, status=None)
    assert errors(store) == {("read", "/bad")}


@pytest.mark.root
def test_errors_last_through_remounts_in_place(store, helpers):
    top = damage(store, "first", "second", "third").mount().mnt
    hit(top / "first")
    run("mount", "-o", "remount,ro", top)
    before = store.contents()
    hit(top / "second")
    assert errors(store) == {("read", "/first"), ("read", "/second")}
    assert store.contents() == before
    run("mount", "-o", "remount,rw", top)
    hit(top / "third")
    expected = {(1, b"/first"), (1, b"/second"), (1, b"/third")}
    wait_for(lambda: recorded(store) == expected, "the paths")


def test_a_read_only_mount_changes_nothing(store, work):
    damage(store, "bad", "other").mount()
    hit(store.mnt / "other")
    store.unmount()
    before = store.contents()
    hit(store.mount("ro").mnt / "bad")
    store.verify(status=4)
    store.command("backup", store.mnt, work / "backups", status=1)
    assert errors(store, "--clear") >= {("read", "/other")}
    assert errors(store) >= {("read", "/other"), ("read", "/bad")}
    store.unmount()
    assert store.contents() == before


def test_a_volume_that_can_no_longer_commit(faulty_store, faults):
    store = faulty_store.mount()
    (store.mnt / "new").mkdir()
    with opened(store.mnt / "new" / "file") as file:
        faults.fail(["write", "sync"], 0, errno.EIO, FOR_EVER)
        os.write(file, b"never saved")
        with fails_with(errno.EIO):
            os.fsync(file)
    expected = {("failed", None), ("unsaved", "/new/file")}
    assert errors(store) >= expected and store.status(status=1)["state"] == "failed"

    # The record is written once the disk takes it, and a clean last commit clears nothing.
    faults.stop()
    store.command("verify", store.mnt, status=None)
    store.command("unmount", store.mnt, status=1)
    store.wait(1)
    assert errors(store.mount()) >= expected
    store.verify()
    store.status()


@pytest.mark.root
@pytest.mark.parametrize("host, is_old", [
    ("tmpfs", False), ("tmpfs", True), pytest.param("ext4", False, marks=pytest.mark.long),
    pytest.param("btrfs", False, marks=pytest.mark.long)])
def test_a_full_disk(store_on_disk, host, is_old):
    store = damage(store_on_disk(48 * MIB, host), "bad")
    if is_old:
        (store.path / "health").unlink()
    store.disk.fill()
    store.mount()
    store.disk.fill()
    hit(store.mnt / "bad")
    store.kill()
    assert errors(store) == {("read", "/bad")}


@pytest.mark.root
@pytest.mark.long
def test_a_power_cut(store_on_disk):
    store = damage(store_on_disk(48 * MIB), "bad")
    store.disk.sync()
    hit(store.mount().mnt / "bad")
    store.disk.cut_power()
    store.kill()
    store.disk.restart()
    assert ("read", "/bad") in errors(store)


def test_the_record_is_bounded(store):
    names = [f"{'d' * 200}/{number:0>100}" for number in range(70)]
    damage(store, *names).mount()
    for name in names:
        hit(store.mnt / name)
    store.verify(status=4)
    report = store.remount().status(status=1)
    assert 40 <= len(report["errors"]) <= 64 and report["unlisted_errors"] >= 70
    assert {error["path"] for error in report["errors"]} <= {None, *(f"/{n}" for n in names)}
    assert (store.path / "health").stat().st_size == 2 * COPY_BYTES


@pytest.mark.sanitize
def test_a_damaged_record_harms_nothing(store):
    hit(damage(store, "bad").mount().mnt / "bad")
    wait_for(lambda: (1, b"/bad") in recorded(store), "the path")
    (store.mnt / "bad").unlink()
    store.unmount()
    record = store.path / "health"
    flip(record, 100)
    assert errors(store) == {("read", "/bad")}
    flip(record, COPY_BYTES + 100)
    assert errors(store) == errors(store.mount()) == {("record", None)}
    store.unmount()

    forged = struct.pack("<24xHH", 65535, 65535).ljust(COPY_BYTES - 8, b"\xff")
    record.write_bytes((b"PLH1" + struct.pack("<I", crc32c(forged)) + forged) * 2)
    assert errors(store) == {("record", None)}
    store.verify()
    store.status()

    record.unlink()
    os.mkfifo(record)
    (store.mount().mnt / "f").write_text("works")
    assert store.verify()["problems"] == []


def test_copies_start_with_no_record(store, work, new_store):
    hit(damage(store, "bad").mount().mnt / "bad")
    (store.mnt / "bad").unlink()
    store.command("snapshot", store.mnt, work / "snapshot")
    store.command("backup", store.mnt, work / "backups")
    store.command("restore", work / "backups", work / "restored")
    for name in "snapshot", "restored":
        assert new_store(name).status()["last_backup"] is None
    assert errors(store)


@pytest.mark.root
def test_others_see_only_what_they_may(store, public_binary, work):
    names = ["public/notice", "public/secret-mode", "secret-dir/file", "acl/secret-acl"]
    top = damage(store, *names).mount("allow_other").mnt
    (top / "public" / "secret-mode").chmod(0o600)
    (top / "secret-dir").chmod(0o711)
    run("setfacl", "-m", f"u:{STRANGER['user']}:-", top / "acl")
    for name in names:
        hit(top / name)
    store.command("backup", top, work / "secret-backups", status=1)
    store.binary = public_binary
    for flags in [], ["--json"], ["--clear"]:
        for target in top, top / "public", store.path:
            done = store.command("status", *flags, target, status=1, **STRANGER)
            assert "secret" not in done.stdout + done.stderr
    assert {path for _, path in errors(store, **STRANGER)} == {"/public/notice"}
    assert not {"files", "saved_bytes", "last_verify"} & set(store.status(status=1, **STRANGER))
    assert {path for _, path in errors(store)} == {f"/{name}" for name in names}
