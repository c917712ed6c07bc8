"""How a daemon starts, ends, and shares its store."""
import errno
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest

from harness.calls import fails_with, opened
from harness.commands import (BINARY, MIB, OWNER, PAGE, acting_as, ignoring, refusal, run, shell,
                              wait_for)
from harness.mounts import mount_at
from harness.store import Store, holders
from harness.trees import assert_same_tree, make_tree, noise, prose, snapshot


@pytest.mark.root
def test_it_all_works_without_root(users_store):
    store = users_store
    store.command("mount", store.path, store.mnt)
    assert f"user_id={OWNER['user']}" in mount_at(store.mnt).options
    with acting_as(OWNER):
        source = make_tree(store.path.parent / "tree")
    run("cp", "-a", source, store.mnt, **OWNER)
    store.unmount()
    store.mount()
    run("diff", "-r", source, store.mnt / "tree", **OWNER)
    assert store.stats()["files"] == 41
    assert store.verify()["damaged"] == []
    store.unmount()
    assert not store.is_mounted and store.verify()["damaged"] == []


@pytest.mark.sanitize
def test_a_background_mount_serves_at_once_and_holds_no_directory(store, work):
    (work / "cwd").mkdir()
    assert store.command("mount", store.path, store.mnt, cwd=work / "cwd").stderr == ""
    (store.mnt / "f").write_text("served")
    mount = mount_at(store.mnt)
    assert (mount.type, mount.source) == ("fuse.pleatfs", str(store.path))
    assert {"nosuid", "nodev"} <= mount.options
    (daemon,) = holders(store.path / "lock")
    assert os.readlink(f"/proc/{daemon}/cwd") == "/"
    assert os.getsid(daemon) != os.getsid(0)
    store.command("umount", store.mnt)
    assert store.is_free
    assert (store.mount().mnt / "f").read_text() == "served"


@pytest.mark.parametrize("name", ["a b", "a,ro", "été 日本", "back\\slash", "-dash", "a?b#c%20'\""])
def test_awkward_and_relative_paths(new_store, work, name):
    store = new_store(name)
    store.command("init", f"./{name}/", cwd=work)
    store.command("mount", "--", f"{name}//", f"../w/{name}.mnt/", cwd=work)
    assert mount_at(store.mnt).source == str(store.path)
    (store.mnt / "f").write_text("x")
    store.command("stats", ".", cwd=store.mnt)
    store.command("unmount", f"./{name}.mnt/", cwd=work)
    assert not store.is_mounted
    store.command("verify", ".", cwd=store.path)
    assert store.stats()["files"] == 1


def test_paths_through_symlinks(store, work):
    (work / "to-store").symlink_to(store.path)
    (work / "to-mnt").symlink_to(store.mnt)
    store.command("mount", work / "to-store", work / "to-mnt")
    assert store.is_mounted
    store.command("unmount", work / "to-mnt")
    assert not store.is_mounted


def leave_behind(store, crash):
    expected = snapshot(make_tree(store.mount().mnt))
    if crash:
        run("sync", store.mnt)
        store.kill()
    else:
        store.unmount()
    return expected


@pytest.mark.parametrize("crash", [False, True])
def test_read_only_mounts_share_a_store_and_change_no_byte(store, new_store, crash):
    expected = leave_behind(store, crash)
    before = store.contents()
    readers = [new_store(f"reader{n}", store.path).mount("ro") for n in range(3)]
    for reader in readers:
        assert_same_tree(reader.mnt, expected)
        with fails_with(errno.EROFS):
            (reader.mnt / "new").touch()
        assert reader.verify()["damaged"] == []
    refusal("mount", store.path, store.mnt)
    for reader in readers:
        reader.unmount()
    assert store.contents() == before


@pytest.mark.root
@pytest.mark.parametrize("crash", [False, True])
def test_read_only_media(store, mount_other, crash):
    expected = leave_behind(store, crash)
    mount_other("--bind", "-o", "ro", store.path, store.path)
    assert "ro" in refusal("mount", store.path, store.mnt).replace("'", " ").split()
    assert store.verify()["damaged"] == []
    assert_same_tree(store.mount("ro").mnt, expected)
    store.unmount()


def test_a_copy_of_an_unmounted_store_works(store, new_store):
    expected = leave_behind(store, crash=False)
    copy = new_store("copy")
    run("cp", "-r", "--sparse=always", store.path, copy.path)
    shutil.rmtree(store.path)
    assert_same_tree(copy.mount().mnt, expected)
    (copy.mnt / "more").write_bytes(prose(MIB))
    assert copy.remount().verify()["damaged"] == []


@pytest.mark.sanitize
def test_sigterm_serves_a_writer_that_outlives_it(store):
    store.mount()
    with opened(store.mnt / "f") as file:
        os.write(file, prose(MIB))
        store.daemon.terminate()
        wait_for(lambda: not store.is_mounted, "the daemon to detach")
        os.write(file, noise(MIB))
        assert store.daemon.poll() is None
    store.wait()
    assert (store.mount().mnt / "f").read_bytes() == prose(MIB) + noise(MIB)


def test_sigterm_commits_before_it_detaches(store):
    store.mount()
    file = os.open(store.mnt / "f", os.O_RDWR | os.O_CREAT)
    os.write(file, prose(MIB))
    store.daemon.terminate()
    wait_for(lambda: not store.is_mounted, "the daemon to detach")
    store.kill()
    os.closerange(file, file + 1)
    assert (store.mount().mnt / "f").read_bytes() == prose(MIB)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_ends_an_idle_mount(store, number):
    (store.mount(**ignoring()).mnt / "f").write_text("kept")
    store.daemon.send_signal(number)
    store.wait()
    assert not store.is_mounted
    assert (store.mount().mnt / "f").read_text() == "kept"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_that_the_caller_ignores_leaves_the_mount(store, number):
    """As under nohup, or in the background of a script."""
    store.mount(**ignoring(number)).daemon.send_signal(number)
    (store.mnt / "f").write_text("kept")
    assert store.stats()["files"] == 1 and store.is_mounted
    assert (store.remount().mnt / "f").read_text() == "kept"


@pytest.mark.root
def test_a_signal_ends_the_mount_of_a_user_with_no_environment(users_store):
    store = users_store.mount(env={})
    run("touch", store.mnt / "f", **OWNER)
    store.daemon.terminate()
    store.wait()
    assert not store.is_mounted and store.stats()["files"] == 1


def test_a_signal_leaves_a_later_mount_on_the_same_point_alone(store, new_store):
    other = Store(new_store("other").init().path, store.mnt)
    with opened(store.mount().mnt / "f"):
        store.daemon.terminate()
        wait_for(lambda: not store.is_mounted, "the daemon to detach")
        other.command("mount", other.path, other.mnt)
    store.wait()
    assert mount_at(store.mnt).source == str(other.path)


def test_a_signal_finds_a_mountpoint_that_has_moved(store, work):
    (work / "old" / "mnt").mkdir(parents=True)
    moved = Store(store.path, work / "old" / "mnt").mount()
    (work / "old").rename(work / "new")
    moved.daemon.terminate()
    moved.wait()
    assert not mount_at(work / "new" / "mnt")


def test_unmount_waits_for_a_read_only_daemon_too(store):
    store.mount("ro").daemon.send_signal(signal.SIGSTOP)
    waker = threading.Timer(0.3, store.daemon.send_signal, [signal.SIGCONT])
    waker.start()
    store.command("unmount", store.mnt)
    assert store.is_free


@pytest.mark.parametrize("closed", ["<&-", ">&- 2>&-", "<&- >&- 2>&-"])
def test_a_mount_started_without_the_standard_descriptors(store, closed):
    shell(f'"$1" mount "$2" "$3" {closed}', BINARY, store.path, store.mnt)
    (store.mnt / "f").write_text("kept")
    (daemon,) = holders(store.path / "lock")
    os.kill(daemon, signal.SIGTERM)
    wait_for(lambda: store.is_free, "the daemon to end")
    assert (store.mount().mnt / "f").read_text() == "kept"


def test_200_rounds_of_write_unmount_mount(store):
    ways = [["fusermount3", "-u"], [BINARY, "unmount"], ["umount"]]
    last = b""
    for number in range(200):
        store.command("mount", store.path, store.mnt)
        with open(store.mnt / "f", "a+b") as file:
            file.seek(0)
            assert file.read() == last
            last = prose(number * 100, number)
            file.truncate(0)
            file.write(last)
        run(*ways[number % len(ways)], store.mnt)
    assert store.verify()["damaged"] == []


@pytest.mark.parametrize("command", ["stats", "verify"])
def test_a_command_waits_for_the_last_commit(store, command):
    store.mount()
    (store.mnt / "f").write_bytes(noise(8 * MIB))
    # A stopped daemon stands for one whose last commit is slow.
    store.daemon.send_signal(signal.SIGSTOP)
    try:
        run("fusermount3", "-uz", store.mnt)
        with subprocess.Popen([BINARY, command, store.path], stdout=subprocess.DEVNULL) as asker:
            time.sleep(0.3)
            store.daemon.send_signal(signal.SIGCONT)
    finally:
        store.daemon.send_signal(signal.SIGCONT)
    assert asker.returncode == 0
    assert store.stats()["logical_bytes"] == 8 * MIB


def test_a_busy_mount_stays_unless_lazy(store):
    with opened(store.mount().mnt / "f") as file:
        line = refusal("unmount", store.mnt)
        assert "busy" in line and "--lazy" in line and store.is_mounted
        store.command("unmount", "--lazy", store.mnt)
        assert not store.is_mounted
        os.write(file, b"after the unmount")
    store.wait()
    assert (store.mount().mnt / "f").read_bytes() == b"after the unmount"


@pytest.mark.parametrize("spelling", ["store.mnt", "store.mnt/"])
def test_unmount_clears_the_mountpoint_of_a_dead_daemon(store, work, spelling):
    store.mount().daemon.kill()
    store.wait(-signal.SIGKILL)
    with fails_with(errno.ENOTCONN):
        os.statvfs(store.mnt)
    assert "unmount" in refusal("mount", store.path, store.mnt)
    store.command("unmount", spelling, cwd=work)
    assert not store.is_mounted
    store.mount()


@pytest.mark.parametrize("name", ["mount", "stats"])
def test_a_command_that_waits_for_a_dying_daemon_says_what_to_do(store, name):
    store.mount().daemon.send_signal(signal.SIGSTOP)
    os.waitpid(store.daemon.pid, os.WUNTRACED)
    argv = [store.binary, name, *[store.path] * (name == "mount"), store.mnt]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as command:
        try:
            wchan = Path(f"/proc/{command.pid}/wchan")
            wait_for(lambda: re.search("fuse|request_wait", wchan.read_text()), "its request")
        finally:
            store.daemon.kill()
        assert b"pleatfs unmount" in command.stdout.read()
    store.wait(-signal.SIGKILL)


@pytest.mark.root
@pytest.mark.parametrize("flags", [[], ["--lazy"]])
def test_unmount_leaves_alone_what_is_mounted_over_ours(store, mount_other, flags):
    mount_other("-t", "tmpfs", "tmpfs", store.mount().mnt)
    (store.mnt / "f").write_text("only here")
    assert "mounted over" in refusal("unmount", *flags, store.mnt)
    assert (store.mnt / "f").read_text() == "only here"


def test_files_that_are_still_open_do_not_keep_a_dead_mount(store):
    with opened(store.mount().mnt, os.O_RDONLY):
        store.daemon.kill()
        store.wait(-signal.SIGKILL)
        assert "had died" in store.command("unmount", store.mnt).stderr
        assert not store.is_mounted
        store.mount()


@pytest.mark.root
def test_in_the_background_it_logs_to_syslog(private_dev, store):
    (store.mount().mnt / "f").write_bytes(noise(PAGE))
    store.unmount()
    store.flip(noise(PAGE))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind(str(private_dev / "log"))
        syslog.settimeout(30)
        store.command("mount", store.path, store.mnt)
        (daemon,) = holders(store.path / "lock")
        with fails_with(errno.EIO):
            (store.mnt / "f").read_bytes()
        # Facility daemon, level error.
        while not (message := syslog.recv(4096).decode()).startswith("<27>"):
            pass
    assert f"pleatfs[{daemon}]: " in message


def test_it_outlives_an_upgrade_of_its_binary(new_store, public_binary):
    store = new_store(binary=public_binary).init().mount()
    os.unlink(public_binary)
    shutil.copy(BINARY, public_binary)
    assert str(Path(f"/proc/{store.daemon.pid}/exe").readlink()).endswith("(deleted)")
    content = prose(MIB) * 16
    (store.mnt / "f").write_bytes(content)
    assert store.verify()["damaged"] == []
    assert (store.remount().mnt / "f").read_bytes() == content


@pytest.mark.parametrize("options", ["rw", "ro"])
def test_a_store_has_one_writer_and_a_refusal_names_it(store, new_store, options):
    second = new_store("second", store.mount().path)
    line = refusal("mount", "-o", options, second.path, second.mnt)
    assert socket.gethostname() in line and str(store.daemon.pid) in line
    assert not second.is_mounted


NFS_SHIM = """
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>
#define AS_NFS(call, what) (syscall(call, what, out) ? -1 : (out->f_type = 0x6969, 0))
int statfs64(const char *path, struct statfs64 *out) { return AS_NFS(SYS_statfs, path); }
int fstatfs64(int fd, struct statfs64 *out) { return AS_NFS(SYS_fstatfs, fd); }
"""


def test_writing_over_a_network_needs_allow_network(store, work):
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", work / "nfs.so", input=NFS_SHIM)
    store.popen["env"] = os.environ | {"LD_PRELOAD": str(work / "nfs.so")}
    assert "allow_network" in refusal("mount", store.path, store.mnt, **store.popen)
    assert "allow_network" in refusal("optimize", store.path, **store.popen)
    (store.mount("allow_network").mnt / "f").write_text("x")
    assert (store.remount("ro").mnt / "f").read_text() == "x"


def test_an_idle_mount_does_not_run(store):
    def switches():
        tasks = Path(f"/proc/{store.daemon.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[2]) for task in tasks)

    def slept_through():
        before = switches()
        time.sleep(1.2)
        return switches() == before

    (store.mount().mnt / "f").write_bytes(prose(MIB))
    run("sync", store.mnt)
    wait_for(slept_through, "every thread to stay asleep")
