"""Folders of root's and of a user's, on a machine whose /etc is the test's own."""
import contextlib
import os
import signal
import stat

import pytest

from crash.disk import Disk
from harness.commands import MIB, OWNER, run
from harness.mounts import detach, mount_table
from harness.store import holders
from harness.system import DEVICES
from inplace.rig import Folder


@pytest.fixture
def etc(cover):
    """Users may let others into their mounts, until a test empties fuse.conf."""
    etc = cover("/etc")
    (etc / "fuse.conf").write_text("# mount_max = 1000\n  user_allow_other # for all\n")
    return etc


@pytest.fixture
def fuse_node(work, mount_other):
    """Covers /dev/fuse with one that any user can open, and leaves loop devices and terminals."""
    (work / "dev").mkdir()
    node = mount_other("-t", "tmpfs", "-o", "dev", "tmpfs", work / "dev") / "fuse"
    os.mknod(node, stat.S_IFCHR, os.makedev(*DEVICES["fuse"]))
    node.chmod(0o666)
    mount_other("--bind", node, "/dev/fuse")
    return node


@pytest.fixture
def disk(work, mount_other):
    """Ask for it before new_folder, so that the folders are unmounted first."""
    (work / "memory").mkdir()
    memory = mount_other("-t", "tmpfs", "tmpfs", work / "memory")
    disk = Disk(memory / "image", work / "disk", 80 * MIB)
    yield disk
    disk.unmount()


@pytest.fixture
def new_folder(work, fuse_node, public_binary, etc):
    """new_folder(WHO, NAME, PARENT) gives an empty Folder. Mark the test `root`."""
    def remove(folder):
        for pid in holders(folder.store / "lock"):
            os.kill(pid, signal.SIGKILL)
        for mount in reversed(mount_table()):
            if mount.source == str(folder.store):
                detach(mount.point)
        run("chattr", "-i", folder.path, folder.aside, status=None)

    def make(who=OWNER, name="data", parent=None):
        home = work / ("home" if who else "root")
        folder = Folder((parent or home) / name, home, public_binary, who)
        home.mkdir(exist_ok=True)
        folder.path.mkdir(parents=True)
        for path in home, folder.path.parent, folder.path:
            os.chown(path, who.get("user", 0), who.get("group", 0))
        cleanup.callback(remove, folder)
        return folder

    with contextlib.ExitStack() as cleanup:
        yield make


@pytest.fixture
def small_folder(new_folder):
    """A user's, with a few files."""
    folder = new_folder()
    (folder.path / "sub").mkdir()
    (folder.path / "sub" / "file").write_text("text\n" * 1000)
    (folder.path / "top").write_text("top")
    return folder.own()
