"""mount(8), umount(8) and fsck(8) drive the binary through its other names."""
import errno
import random
import signal

import pytest

from harness.calls import fails_with
from harness.commands import MIB, OWNER, PAGE, STRANGER, run
from harness.mounts import mount_at
from harness.trees import noise

pytestmark = [pytest.mark.root, pytest.mark.usefixtures("helpers")]

USUAL = ["defaults", "nofail", "noatime", "nodiratime", "relatime", "noauto", "_netdev", "async",
         "nouser", "noexec", "nosuid", "nodev", "allow_other", "default_permissions", "lazytime",
         "x-systemd.automount", "comment=anything", "accel=cpu", "errors=remount-ro", "silent"]


def fstab(work, store, options):
    fields = [str(path).replace(" ", r"\040") for path in (store.path, store.mnt)]
    (work / "fstab").write_text(f"{' '.join(fields)} fuse.pleatfs {options} 0 2\n")
    return work / "fstab"


def test_mount_and_umount_by_type(store):
    run("/bin/mount", "-t", "fuse.pleatfs", store.path, store.mnt, env={})
    (store.mnt / "f").write_text("kept")
    run("/bin/umount", store.mnt, env={})
    assert not store.is_mounted
    assert (store.mount().mnt / "f").read_text() == "kept"


def test_umount_as_systemd_runs_it_waits_for_the_daemon(store):
    """Without -c, umount(8) may take the type from statfs, and so miss the helper."""
    (store.mount().mnt / "f").write_bytes(noise(8 * MIB))
    run("/bin/umount", store.mnt, "-c", env={})
    assert store.is_free


def test_a_user_mounts_a_line_of_fstab_that_allows_it(users_store, helpers, cover):
    store = users_store
    for name in "mount.fuse.pleatfs", "umount.fuse.pleatfs":
        (helpers / name).unlink()
        (helpers / name).symlink_to(store.binary)
    fstab(cover("/etc"), store, "noauto,user")
    run("/bin/mount", store.mnt, env={}, **OWNER)
    run("touch", store.mnt / "f", **OWNER)
    run("/bin/umount", store.mnt, env={}, **OWNER)
    assert not store.is_mounted and store.stats()["files"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_an_fstab_line_with_the_usual_options_in_any_order(new_store, work, seed):
    store = new_store("my données, 1").init()
    options = random.Random(seed).sample(USUAL[1:], len(USUAL) - 1)
    table = fstab(work, store, ",".join([USUAL[0], *options]))
    run("/bin/mount", "--fstab", table, store.mnt, env={})
    assert {"rw", "noexec", "nosuid", "nodev", "allow_other"} <= mount_at(store.mnt).options
    run("ls", store.mnt, **STRANGER)


def test_mounting_all_twice_mounts_once(store, work):
    table = fstab(work, store, "ro,noatime")
    for _ in range(2):
        run("/bin/mount", "--all", "--fstab", table, env={})
    assert {"ro", "noatime"} <= mount_at(store.mnt).options
    with fails_with(errno.EROFS):
        (store.mnt / "f").touch()
    run("/bin/umount", store.mnt, env={})
    assert not store.is_mounted


def test_f_means_fake(store):
    run("/bin/mount", "-f", "-n", "-t", "fuse.pleatfs", store.path, store.mnt, env={})
    assert not store.is_mounted


def test_s_means_sloppy(store):
    command = ["/bin/mount", "-t", "fuse.pleatfs", "-o", "bogus", store.path, store.mnt]
    refused = run(*command, status=None, env={})
    assert refused.returncode and "bogus" in refused.stderr and not store.is_mounted
    run(*command, "-s", "-v", env={})
    assert store.is_mounted


def test_umount_of_a_busy_mount(store):
    with open(store.mount().mnt / "f", "w"):
        assert "busy" in run("/bin/umount", store.mnt, status=32, env={}).stderr
        run("/bin/umount", "--lazy", store.mnt, env={})
        assert not store.is_mounted


def test_forced_umount_does_not_wait_for_a_stuck_daemon(store):
    (store.mount().mnt / "f").write_text("kept")
    store.daemon.send_signal(signal.SIGSTOP)
    try:
        run("/bin/umount", "--force", store.mnt, env={}, timeout=30)
    finally:
        store.daemon.send_signal(signal.SIGCONT)
    store.wait()
    assert (store.mount().mnt / "f").read_text() == "kept"


@pytest.mark.parametrize("flag", ["-a", "-p", "-n", "-y"])
def test_fsck_of_a_clean_store(store, helpers, flag):
    run(helpers / "fsck.pleatfs", flag, store.path, env={})


def test_fsck_through_fstab_reports_damage_and_changes_nothing(store, work):
    (store.mount().mnt / "victim").write_bytes(noise(PAGE))
    store.unmount()
    environment = {"FSTAB_FILE": fstab(work, store, "defaults"), "PATH": "/sbin:/bin"}
    run("/sbin/fsck", "-n", store.mnt, env=environment)
    store.flip(noise(PAGE))
    before = store.contents()
    assert "victim" in run("/sbin/fsck", "-n", store.mnt, status=4, env=environment).stdout
    assert store.contents() == before
