"""Bad use gets one line that names the cause and the remedy, and changes nothing."""
import os
import struct

import pytest

from crash.damage import crc32c
from harness.commands import OWNER, refusal
from harness.mounts import mount_table
from harness.trees import snapshot


@pytest.fixture
def refused(work):
    def check(*args, **options):
        before = snapshot(work), mount_table()
        line = refusal(*args, **options)
        assert (snapshot(work), mount_table()) == before
        return line

    return check


@pytest.mark.parametrize("kind", ["missing", "empty", "other", "file"])
def test_not_a_store(new_store, refused, kind):
    store = new_store()
    if kind == "file":
        store.path.write_text("text")
    elif kind != "missing":
        store.path.mkdir()
    if kind == "other":
        (store.path / "superblock").write_text("somebody else's file\n" * 500)
    line = refused("mount", store.path, store.mnt)
    assert str(store.path) in line and (kind not in ("missing", "empty") or "pleatfs init" in line)
    assert str(store.path) in refused("stats", store.path)
    assert str(store.path) in refused("verify", store.path, status=8)


@pytest.mark.parametrize("field_at", [12, 24], ids=["version", "incompatible feature"])
def test_a_newer_format(store, refused, field_at):
    label = bytearray((store.path / "superblock").read_bytes())
    label[field_at] += 0x80
    struct.pack_into("<I", label, 8, crc32c(label[12:56]))
    (store.path / "superblock").write_bytes(label)
    for line in (refused("mount", store.path, store.mnt), refused("stats", store.path),
                 refused("verify", "--repair", store.path, status=8)):
        assert "newer" in line and "upgrade" in line


def test_init_takes_only_a_missing_or_empty_directory(store, work, refused):
    assert "already" in refused("init", store.path)
    assert "not empty" in refused("init", work)
    assert "parent" in refused("init", work / "missing" / "store")
    (work / "file").touch()
    assert "directory" in refused("init", work / "file")


def test_already_mounted(store, work):
    (work / "second").mkdir()
    store.mount()
    for point in store.mnt, work / "second":
        assert str(store.mnt) in refusal("mount", store.path, point)
    assert sum(mount.source == str(store.path) for mount in mount_table()) == 1


def test_a_mountpoint_inside_the_store(store, work, refused):
    (store.path / "inside").mkdir()
    (work / "link").symlink_to(store.path / "inside")
    for point in store.path, store.path / "inside", work / "link":
        assert "inside" in refused("mount", "-o", "nonempty", store.path, point).replace(
            str(point.resolve()), "")


def test_the_store_and_the_mountpoint_swapped(store, refused):
    assert "give the store first" in refused("mount", store.mnt, store.path)


def test_a_store_inside_the_mountpoint(store, work, refused):
    assert "hide the store" in refused("mount", "-o", "nonempty", store.path, work)


def test_a_mountpoint_that_is_not_empty(store, refused):
    (store.mnt / "hidden").touch()
    assert "-o nonempty" in refused("mount", store.path, store.mnt)
    assert os.listdir(store.mount("nonempty").mnt) == []


def test_a_mountpoint_that_is_no_directory(store, work, refused):
    assert str(work / "missing") in refused("mount", store.path, work / "missing")
    (work / "file").touch()
    assert "directory" in refused("mount", store.path, work / "file")


@pytest.mark.parametrize("option, named", [
    ("bogus", "bogus"), ("ro,bogus=1", "bogus"), ("accel=tpu", "tpu"), ("accel=cuda:x", "'x'"),
    ("codec=gzip", "gzip"), ("accel", "accel")])
def test_an_unknown_mount_option(store, refused, option, named):
    assert named in refused("mount", "-o", option, store.path, store.mnt, status=2)


def test_unmount_of_something_else(store, refused):
    for path in store.mnt, "/proc":
        assert str(path) in refused("unmount", path)


@pytest.mark.root
def test_no_fuse_device(private_dev, store, refused):
    (private_dev / "fuse").unlink()
    line = refused("mount", store.path, store.mnt)
    assert "/dev/fuse" in line and "modprobe" in line


@pytest.mark.root
def test_a_fuse_device_for_root_alone(private_dev, users_store, refused):
    (private_dev / "fuse").chmod(0o600)
    store = users_store
    assert "/dev/fuse" in refused("mount", store.path, store.mnt, binary=store.binary, **OWNER)


def test_cuda_by_name_with_no_driver(store, work, refused):
    # A broken library hides a real driver, if this machine has one.
    (work / "libcuda.so.1").touch()
    line = refused("mount", "-o", "accel=cuda", store.path, store.mnt,
                   env=os.environ | {"LD_LIBRARY_PATH": str(work)})
    assert "driver" in line and "accel=" in line
