"""mount(8), umount(8) and fsck(8) drive the binary through its other names."""
import errno
import random

import pytest

from harness.calls import fails_with
from harness.commands import PAGE, STRANGER, run
from harness.mounts import mount_at
from harness.store import holders
from harness.trees import noise

pytestmark = [pytest.mark.root, pytest.mark.usefixtures("helpers")]

USUAL = ["defaults", "nofail", "noatime", "nodiratime", "relatime", "noauto", "_netdev", "async",
         "nouser", "noexec", "nosuid", "nodev", "allow_other", "default_permissions", "lazytime",
         "x-systemd.automount", "comment=anything", "accel=cpu"]


def fstab(work, store, options):
    fields = [str(path).replace(" ", r"\040") for path in (store.path, store.mnt)]
    (work / "fstab").write_text(f"{' '.join(fields)} fuse.pleatfs {options} 0 2\n")
    return work / "fstab"


def test_mount_and_umount_by_type(store):
    run("/bin/mount", "-t", "fuse.pleatfs", store.path, store.mnt, env={})
    (store.mnt / "f").write_text("kept")
    run("/bin/umount", store.mnt, env={})
    assert not store.is_mounted and not holders(store.path / "lock")
    assert (store.mount().mnt / "f").read_text() == "kept"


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
