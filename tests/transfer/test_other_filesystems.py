"""Stores, sources and destinations on stacked and network filesystems."""
import os
import shutil
import signal
import subprocess

import pytest

from crash.faults import FAULTY_BINARY, Faults
from harness.commands import MIB, pleatfs, refusal, run
from harness.moving import MOVE, bring_in, reasons, take_out
from harness.trees import assert_same_tree, noise, snapshot

pytestmark = pytest.mark.root

ALLOW = "--allow-network"
VIEWS = ["sshfs", "overlay", "bindfs"]


@pytest.fixture
def real(work):
    (work / "real").mkdir()
    return work / "real"


def fill(top, count=30):
    """Returns what contents() must give for any copy."""
    for number in range(count):
        (top / f"file{number}").write_bytes(noise(5000, number))
    return contents(top)


def contents(top):
    return {path.name: path.read_bytes() for path in top.iterdir()}


@pytest.mark.parametrize("kind", VIEWS)
def test_a_store_is_recognised_through_a_view(real, show, new_store, out, kind):
    files, store = fill(real), new_store(path=real / "store")
    found = reasons(bring_in(store, show(kind, real), MOVE, status=1))
    assert "the store itself" in found["/store"]
    take_out(store, out)
    assert contents(out) == files and store.verify()["problems"] == []


@pytest.mark.parametrize("kind", ["sshfs", "overlay"])
def test_a_store_that_is_reached_through_a_view_is_recognised(real, show, new_store, out, kind):
    files = fill(real)
    store = new_store(path=show(kind, real) / "store")
    assert list(reasons(bring_in(store, real, MOVE, ALLOW, status=1))) == ["/store"]
    take_out(store, out)
    assert contents(out) == files and os.listdir(real) == ["store"]


def test_the_ciphertext_of_a_store_is_not_moved_into_it(real, show):
    view = show("gocryptfs", real)
    assert "is kept in" in refusal("import", MOVE, real, view / "store")
    assert os.listdir(view) == []


@pytest.mark.parametrize("kind", VIEWS)
def test_a_view_of_a_store_is_no_source_or_destination(real, show, new_store, source, kind):
    store = new_store(path=real / "store")
    fill(source)
    bring_in(store, source)
    view, packs = show(kind, real) / "store", snapshot(store.path / "packs")
    for args in (["import", view, store.path], ["import", view / "packs", store.path],
                 ["export", store.path, view], ["export", store.path, view / "out"]):
        line = refusal(*args, MOVE)
        assert "is inside the store" in line or "itself" in line
    assert snapshot(store.path / "packs") == packs and store.stats()["files"] == 30


def test_a_bind_mount_of_the_packs_is_no_source(store, source, mount_other):
    (source / "f").write_bytes(noise(5000))
    bring_in(store, source)
    mount_other("--bind", store.path / "packs", source)
    assert "the store itself" in refusal("import", MOVE, source, store.path)
    assert store.verify()["damaged"] == []


@pytest.mark.parametrize("kind", VIEWS)
def test_nothing_is_removed_where_writers_are_hidden(real, show, store, kind):
    fill(real)
    view = show(kind, real)
    with open(real / "file0", "ab") as log:
        report = bring_in(store, view, MOVE, status=1)
        log.write(b"appended")
    assert "nothing was removed" in reasons(report)["/"]
    assert (report["copied_files"], report["removed_files"]) == (30, 0)
    assert (real / "file0").read_bytes().endswith(b"appended")


def test_what_the_server_appends_during_a_move_is_not_lost(real, show, store, work):
    files, faults = fill(real), Faults.create(work / "faults")
    faults.only = b"packs/"
    faults.pause(["sync"], 0)
    argv = [FAULTY_BINARY, "import", MOVE, show("sshfs", real), store.path]
    with subprocess.Popen(argv, env=os.environ | {"PLEATFS_FAULTS": work / "faults"}) as child:
        assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
        for name in files:
            with open(real / name, "ab") as file:
                file.write(b"appended")
        child.send_signal(signal.SIGCONT)
    assert contents(real) == {name: data + b"appended" for name, data in files.items()}
    assert child.returncode == 1


def test_nothing_is_removed_for_a_copy_that_may_not_be_durable(real, show, store, source):
    files = fill(source)
    bring_in(store, source)
    assert "not yet durable" in reasons(take_out(store, show("sshfs", real), MOVE, status=1))["/"]
    assert contents(real) == files and store.stats()["files"] == 30


def test_an_export_to_fuse_syncs_each_file_and_directory(real, show, store, source, work):
    """syncfs never reaches a FUSE daemon. The second run cannot know what the first synced."""
    (source / "dir").mkdir()
    fill(source / "dir", 3)
    bring_in(store, source)
    dest = show("gocryptfs", real) / "out"
    for _ in range(2):
        run("strace", "-o", work / "trace", "-y", "-e", "trace=fsync", store.binary, "export",
            store.path, dest)
        for name in "dir", "dir/file0", "dir/file1", "dir/file2":
            assert f"<{dest / name}>)" in (work / "trace").read_text()


@pytest.mark.parametrize("side", ["mounted", "read"])
def test_a_store_in_use_is_seen_across_a_view(real, show, new_store, store, side):
    view = show("overlay", real)
    mounted, read = (view, real) if side == "mounted" else (real, view)
    inner = new_store("inner", mounted / "inner").init().mount()
    (inner.mnt / "f").write_bytes(noise(MIB))
    assert "in use" in reasons(bring_in(store, read, MOVE, status=1)).get("/inner", "")
    assert (inner.remount().mnt / "f").read_bytes() == noise(MIB)
    inner.unmount()


def test_every_writer_needs_leave_on_sshfs(real, show, new_store, source, out):
    files, store = fill(source), new_store(path=show("sshfs", real) / "store")
    assert ALLOW in refusal("import", source, store.path) and os.listdir(real) == []
    bring_in(store, source, "--Allow_Network")
    line = refusal("mount", store.path, store.mnt)
    assert "-o allow_network" in line and "sshfs" in line
    assert contents(store.mount("ro").mnt) == files
    assert contents(store.remount("allow_network").mnt) == files
    store.optimize()
    store.unmount()
    take_out(store, out)
    assert store.verify()["problems"] == []

    for args in ["import", source, store.path], ["optimize", store.path]:
        assert ALLOW in refusal(*args)
        pleatfs(*args, ALLOW)
    (store.path / "superblock").write_bytes(b"")
    assert ALLOW in refusal("verify", "--repair", store.path, status=8)
    store.verify("--repair", ALLOW, status=1)

    shutil.rmtree(out)
    assert ALLOW in refusal("export", MOVE, store.path, out)
    assert take_out(store, out, MOVE, ALLOW)["removed_files"] == 30 and contents(out) == files


def test_a_local_filesystem_on_a_remote_one_is_remote(real, show, source):
    assert ALLOW in refusal("import", source, show("gocryptfs", show("sshfs", real)) / "store")


@pytest.mark.parametrize("kind, option, is_remote", [
    ("bindfs", "-osubtype=rclone", True), ("bindfs", "-osubtype=glusterfs", True),
    ("bindfs", "-osubtype=mergerfs", False), ("gocryptfs", "-fsname=mountpoint-s3", True),
    ("gocryptfs", "-fsname=curlftpfs#server", True), ("gocryptfs", "-fsname=disk1:disk2", False),
    ("gocryptfs", "-fsname=https://dav.invalid/", True)])
def test_filesystems_are_known_by_their_names(real, show, source, kind, option, is_remote):
    """Local filesystems pose as the others in the mount table."""
    view = show(kind, real, option)
    done = pleatfs("import", source, view / "store", status=int(is_remote))
    assert (ALLOW in done.stderr) == is_remote


@pytest.mark.parametrize("kind", ["gocryptfs", "ntfs-3g"])
def test_local_filesystems_on_fuse_keep_working(real, show, new_store, kind):
    view = show(kind, real)
    store = new_store(path=view / "store")
    (view / "source").mkdir()
    fill(view / "source")
    before = snapshot(view / "source")
    assert bring_in(store, view / "source", MOVE)["removed_files"] == 30
    assert_same_tree(store.mount().mnt, before)
    store.unmount()
    store.optimize()
    assert take_out(store, view / "out", MOVE)["removed_files"] == 30
    assert_same_tree(view / "out", before)
