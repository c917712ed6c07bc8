"""Fixtures that change the machine, as this test process alone sees it. They need root."""
import os
import shutil
import stat

import pytest

from harness.commands import BINARY, OWNER

DEVICES = {"null": (1, 3), "zero": (1, 5), "urandom": (1, 9), "fuse": (10, 229)}
HELPERS = ["mount.fuse.pleatfs", "umount.fuse.pleatfs", "fsck.pleatfs", "fsck.fuse.pleatfs"]


@pytest.fixture
def private_dev(work, mount_other):
    """A small /dev, whose fuse node any user can open, as on a desktop."""
    dev = work / "dev"
    dev.mkdir()
    mount_other("-t", "tmpfs", "-o", "dev,mode=755", "tmpfs", dev)
    for name, numbers in DEVICES.items():
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(*numbers))
        (dev / name).chmod(0o666)
    mount_other("--bind", dev, "/dev")
    return dev


@pytest.fixture
def cover(work, mount_other):
    """cover(DIRECTORY) makes later changes to a directory of the system private and temporary."""
    def overlay(directory):
        directory = os.path.realpath(directory)
        layers = work / f"cover{directory.replace('/', '-')}"
        layers.mkdir()
        mount_other("-t", "tmpfs", "tmpfs", layers)
        for name in "upper", "work":
            (layers / name).mkdir()
        options = f"lowerdir={directory},upperdir={layers}/upper,workdir={layers}/work"
        return mount_other("-t", "overlay", "-o", options, "overlay", directory)

    return overlay


@pytest.fixture
def public_binary(work):
    """A copy of the binary that any user can run, wherever the checkout is."""
    return shutil.copy(BINARY, work / "pleatfs")


@pytest.fixture
def users_store(private_dev, public_binary, new_store, work):
    """A store that belongs to OWNER, whose commands all run as OWNER."""
    home = work / "home"
    home.mkdir()
    store = new_store(path=home / "store", binary=public_binary, **OWNER)
    for folder in home, store.mnt:
        os.chown(folder, OWNER["user"], OWNER["group"])
    return store.init()


@pytest.fixture
def helpers(cover):
    """mount(8) and fsck(8) find the binary under test."""
    sbin = cover("/sbin")
    for name in HELPERS:
        (sbin / name).unlink(missing_ok=True)
        (sbin / name).symlink_to(BINARY)
    return sbin
