"""What `compress` and `uncompress` refuse, they refuse in one line and before any change."""
import contextlib
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from harness.commands import MIB, OWNER, STRANGER, refusal, run, shell
from harness.mounts import mount_table
from harness.moving import MOVE
from harness.trees import long_prose, noise, snapshot
from inplace.rig import picture

pytestmark = pytest.mark.root


def refused(folder, command="compress", *flags, path=None):
    def state():
        return picture(folder.path), sorted(os.listdir(folder.path.parent)), mount_table()

    before = state()
    line = refusal(command, "--json", *flags, path or folder.path, binary=folder.binary,
                   **folder.popen)
    assert state() == before
    return line


@contextlib.contextmanager
def program(folder, script):
    """A process of the folder's user, which has run `script` in it."""
    with subprocess.Popen(["bash", "-c", f"{script}; echo; read", "bash", folder.path],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, **folder.popen) as child:
        child.stdout.readline()
        yield child


def test_a_folder_in_use(small_folder):
    for command in "compress", "uncompress":
        for script in "cd $1/sub", "exec 3<$1/top":
            with program(small_folder, script) as child:
                assert f"in use by bash (process {child.pid})" in refused(small_folder, command)
        # A user cannot see the processes of root.
        with open(small_folder.path / "top", "a"):
            assert "in use" in refused(small_folder, command)
        small_folder.command(command, small_folder.path)


@pytest.mark.parametrize("other", [
    "sleep 60 | cat & trap 'kill $(jobs -p)' EXIT", "exec 3> >(cat)"])
def test_another_pipeline_of_the_same_script(small_folder, other):
    failed = small_folder.shell(f'{other}; "$1" compress . | cat', small_folder.binary,
                                cwd=small_folder.path, status=1)
    assert "in use" in failed.stderr and small_folder.beside == []


def test_a_shell_inside_does_not_cut_off_another_user(small_folder):
    folder = small_folder
    folder.compress()
    with open(folder.path / "top", "a") as file:
        failed = folder.shell('"$1" uncompress .; exit', folder.binary, cwd=folder.path, status=1)
        assert "in use" in failed.stderr
        file.write("more")
    assert (folder.path / "top").read_text() == "topmore"


def test_a_socket_that_a_server_listens_on(new_folder):
    folder = new_folder({})
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder.path / "socket"))
        assert "listens" in refused(folder)


def test_other_mounts(small_folder, mount_other, work):
    folder = small_folder
    (work / "view").mkdir()
    for command in "compress", "uncompress":
        mount_other("-t", "tmpfs", "tmpfs", folder.path / "sub")
        assert f"another mount, at {folder.path}/sub" in refused(folder, command)
        run("umount", "-i", folder.path / "sub")
        mount_other("--bind", folder.path / "sub", work / "view")
        assert str(work / "view") in refused(folder, command)
        run("umount", "-i", work / "view")
        folder.command(command, folder.path)
    mount_other("-t", "tmpfs", "tmpfs", folder.path)
    assert "is a mountpoint" in refused(folder)


@contextlib.contextmanager
def container(script, *args, propagation="private"):
    """A process of root's with mounts of its own."""
    argv = ["unshare", "-m", "--propagation", propagation, "bash", "-ec", f"{script}; echo; read",
            "bash", *args]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline()
        yield child


@pytest.mark.parametrize("script", [
    'mount --bind "$1" "$2"', 'mount --bind "$1/sub" "$2"',
    'mount -t overlay -o "lowerdir=$2:$1/sub" overlay "$2"'])
def test_a_volume_of_a_container(new_folder, work, script):
    folder, neighbour = new_folder(name="my data"), new_folder(name="my")
    folder.shell("mkdir sub; echo text >sub/file", cwd=folder.path)
    (work / "view").mkdir()
    for command in "compress", "uncompress":
        with container(script, folder.path, work / "view") as child:
            assert f"sandbox of process {child.pid}" in refused(folder, command)
            if command == "compress":
                neighbour.compress()
                neighbour.uncompress()
        folder.command(command, folder.path)


def test_a_service_with_a_read_only_view(new_folder, mount_other, work):
    (work / "shared").mkdir()
    run("mount", "--make-shared", mount_other("-t", "tmpfs", "tmpfs", work / "shared"))
    folder = new_folder({}, parent=work / "shared")
    (folder.path / "file").write_text("text")
    service = 'mount --bind -o ro "$1" "$1"'
    with container(service, folder.path, propagation="slave") as early:
        folder.compress()
        assert Path(f"/proc/{early.pid}/root{folder.path}/file").read_text() == "text"
        with container(service, folder.path, propagation="slave") as late:
            assert f"process {late.pid}" in refused(folder, "uncompress")
        folder.uncompress()
        assert Path(f"/proc/{early.pid}/root{folder.path}/file").read_text() == "text"


@pytest.mark.parametrize("change, named, commands", [
    ("chown 1 top", "top belongs to another user", 2),
    ("chgrp 1 sub", "sub belongs to a group", 2),
    ("chmod 200 top", "top is not readable", 2),
    ("/sbin/setcap cap_net_raw+p top", "security.capability", 2),
    ("mknod null c 1 3; chown --reference top null", "null is a device", 1),
    ("chmod 300 sub", "cannot read", 1)])
def test_what_a_user_could_not_give_back(new_folder, change, named, commands):
    for command in ["compress", "uncompress"][:commands]:
        folder = new_folder(name=command)
        folder.shell("mkdir sub; touch top sub/file", cwd=folder.path)
        if command == "uncompress":
            folder.compress()
        shell(change, cwd=folder.path)
        assert named in refused(folder, command)


def test_an_xattr_that_the_host_cannot_hold(small_folder):
    small_folder.compress()
    os.setxattr(small_folder.path / "top", "user.large", bytes(60_000))
    assert "top has a size, a time or xattrs" in refused(small_folder, "uncompress")


def test_flags_and_links_to_outside(small_folder):
    folder = small_folder
    run("chattr", "+a", folder.path / "top")
    try:
        assert "append-only" in refused(folder, "compress", "--force")
    finally:
        run("chattr", "-a", "+d", folder.path / "top")
    assert "top would lose the flags" in refused(folder)
    run("chattr", "-d", folder.path / "top")
    os.link(folder.path / "top", folder.home / "outside")
    assert "top has a hard link outside" in refused(folder)
    folder.compress("--force")
    assert (folder.path / "top").read_text() == (folder.home / "outside").read_text() == "top"


def test_other_users_must_keep_their_access(small_folder, etc):
    folder = small_folder
    (etc / "fuse.conf").write_text("#user_allow_other\n")
    assert "user_allow_other" in refused(folder)
    folder.path.chmod(0o700)
    run("setfacl", "-m", "u:1:rx", folder.path)
    assert "other users can reach" in refused(folder)
    folder.compress("--private")
    run("ls", folder.path, status=2, **STRANGER)
    folder.uncompress()
    run("ls", folder.path, **STRANGER)
    folder.home.chmod(0o700)
    assert "run as root" in folder.compress()["notes"][0]


def test_no_place_for_the_store(small_folder, new_folder):
    folder = small_folder
    folder.command("init", folder.store)
    store = snapshot(folder.store)
    assert "exists already" in refused(folder)
    assert "not a compressed folder" in refused(folder, "uncompress")
    assert snapshot(folder.store) == store
    assert "is a store, or a part" in refused(folder, path=folder.store / "packs")
    assert "Not a directory" in refused(folder, path=folder.path / "top")
    assert "No such file" in refused(folder, path=folder.path / "missing")
    assert "at most 240 bytes" in refused(new_folder(name="n" * 241))
    os.chown(folder.path, 0, 0)
    assert "cannot make a store beside" in refused(folder, path=folder.path / "sub")


def test_a_machine_where_the_user_cannot_mount(small_folder, fuse_node):
    fuse_node.chmod(0o600)
    assert "/dev/fuse" in refused(small_folder)
    assert os.listdir(small_folder.home) == ["data"]


def test_the_folder_of_another_user(small_folder):
    small_folder.compress()
    assert "as that user" in refusal("uncompress", small_folder.path)


@pytest.mark.parametrize("options", ["ro", "remount", "bogus", "comment=é", "noatime," * 30])
def test_options_that_do_not_suit(work, options):
    assert "--help" in refusal("compress", "-o", options, work, status=2)


def test_a_size_that_the_files_exceed(small_folder):
    (small_folder.path / "noise").write_bytes(noise(10 * MIB))
    assert "its size of 32" in refused(small_folder.own(), "compress", "-o", "size=32M")
    assert small_folder.compress("-o", "size=40M")["store_bytes"] <= 40 * MIB


def test_too_little_room_counting_what_snapshots_hold(disk, new_folder):
    folder = new_folder(OWNER, parent=disk.top / "user")
    for number in range(10):
        (folder.path / str(number)).write_bytes(noise(MIB, number))
    before = picture(folder.own().path)
    disk.leave_free(20 * MIB)
    assert "needs about 27" in refused(folder)
    disk.leave_free(45 * MIB)
    folder.compress()
    folder.command("snapshot", folder.path, disk.top / "user" / "moment")
    disk.leave_free(5 * MIB)
    assert "snapshots hold 10" in refused(folder, "uncompress")
    run("rm", "-r", disk.top / "user" / "moment")
    disk.leave_free(5 * MIB)
    folder.uncompress()
    assert picture(folder.path) == before


def test_an_export_that_would_not_fit(disk, new_store, work):
    store, out = new_store(path=disk.top / "store").init().mount(), disk.top / "out"
    for number in range(40):
        (store.mnt / f"{number:02}").write_bytes(long_prose(1000, number).ljust(MIB // 4, b"-"))
    store.remount()
    disk.leave_free(5 * MIB)
    assert "will not fit" in refusal("export", MOVE, store.mnt, out)
    store.unmount()
    disk.leave_free(5 * MIB)
    assert "will not fit" in refusal("export", MOVE, store.path, out)
    assert not out.exists() and store.stats()["files"] == 40
    assert "no room for" in store.command("export", MOVE, "--force", store.path, out,
                                          status=1).stderr
    assert 0 < store.stats()["files"] == 40 - len(os.listdir(out))


def test_a_folder_whose_store_has_gone(small_folder):
    folder, before = small_folder, picture(small_folder.path)
    folder.compress()
    folder.unmount()
    folder.store.rename(folder.home / "away")
    assert str(folder.store) in folder.command("status", status=1).stdout
    assert "is missing" in refused(folder) and "is missing" in refusal("compress", folder.path)
    (folder.home / "away").rename(folder.store)
    (folder.store / "folder").write_text("damaged")
    assert "not mounted" in folder.command("status", status=1).stdout
    (folder.store / "folder").unlink()
    folder.uncompress()
    assert picture(folder.path) == before


def test_what_a_store_cannot_hold(new_folder, mount_other, work):
    (work / "memory").mkdir()
    folder = new_folder({}, parent=mount_other("-t", "tmpfs", "tmpfs", work / "memory"))
    run("truncate", "-s", "2P", folder.path / "huge")
    assert "huge is larger" in refusal("compress", folder.path) and folder.beside == []
    folder = new_folder({})
    (folder.path / "file").touch()
    os.setxattr(folder.path / "file", "user.pleatfs.policy", b"codec=unknown")
    assert "is no policy" in refused(folder)


@pytest.fixture
def host(request, work, mount_other):
    """An empty filesystem of the type that the test names."""
    if not shutil.which(f"mkfs.{request.param}"):
        pytest.skip(f"needs mkfs.{request.param}")
    run("truncate", "-s", "320M", work / "image")
    run(f"mkfs.{request.param}", "-q", work / "image")
    (work / "host").mkdir()
    return mount_other("-o", "loop", work / "image", work / "host")


@pytest.mark.parametrize("host", ["btrfs"], indirect=True)
def test_a_subvolume(host, new_folder):
    folder = new_folder({}, parent=host)
    folder.path.rmdir()
    run("btrfs", "subvolume", "create", folder.path)
    assert "is a subvolume" in refused(folder)


@pytest.mark.parametrize("host", ["xfs"], indirect=True)
def test_a_symlink_that_the_host_cannot_hold(host, new_folder):
    folder = new_folder({}, parent=host)
    folder.compress()
    for length in 1023, 1024:
        (folder.path / str(length)).symlink_to("x" * length)
    assert "1024 is a longer symlink" in refusal("uncompress", folder.path)
    (folder.path / "1024").unlink()
    folder.uncompress()


def test_a_move_that_has_begun_needs_no_second_margin(disk, new_folder):
    folder = new_folder(OWNER, parent=disk.top / "user")
    (folder.path / "file").write_bytes(noise(100_000))
    folder.own().compress()
    folder.unmount()
    disk.leave_free(MIB // 2)
    assert "will not fit" in folder.command("uncompress", folder.path, status=1).stderr
    folder.shell("chmod 700 $1; echo other >$1/file", folder.path)
    folder.uncompress("--force", status=1)
    (folder.aside / "file").unlink()
    disk.leave_free(MIB // 2)
    folder.uncompress()
    assert (folder.path / "file").read_bytes() == noise(100_000)
