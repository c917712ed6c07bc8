"""A destination that is made of the source, or that rests on another filesystem."""
import os
import shutil

import pytest

from harness.commands import pleatfs, refusal, run, shell
from harness.moving import MOVE, bring_in, reasons, take_out
from harness.trees import assert_same_tree, noise, snapshot


@pytest.fixture
def tree(source):
    (source / "dir").mkdir()
    for number, name in enumerate(["file", "dir/file", "dir/" + "n" * 200]):
        (source / name).write_bytes(noise(9000, number))
    return snapshot(source)


@pytest.mark.root
@pytest.mark.parametrize("command", ["import", "export"])
@pytest.mark.parametrize("options", [[], ["-fsname=secret"]], ids=["plain", "renamed"])
def test_a_move_to_gocryptfs_outlives_a_power_cut(work, mount_other, show, store, source, tree,
                                                  out, command, options):
    """A copy of the disk's image has only what was written to it."""
    for name in "memory", "disk", "after", "opened":
        (work / name).mkdir()
    image = mount_other("-t", "tmpfs", "tmpfs", work / "memory") / "image"
    run("/sbin/mkfs.ext4", "-q", image, "64M")
    disk = mount_other("-o", "loop,commit=600", image, work / "disk")
    (disk / "cipher").mkdir()
    view = show("gocryptfs", disk / "cipher", *options)
    run("sync", "-f", disk)
    if command == "export":
        bring_in(store, source)
    pleatfs(command, MOVE, store.path if command == "export" else source, view / "moved")

    run("cp", "--sparse=always", image, image.with_name("cut"))
    after = mount_other("-o", "loop", image.with_name("cut"), work / "after")
    shell('gocryptfs -q -nosyslog -extpass "echo test" "$1" "$2" &> /dev/null',
          after / "cipher", work / "opened")
    try:
        if command == "import":
            pleatfs("export", work / "opened" / "moved", out)
        assert_same_tree(out if command == "import" else work / "opened" / "moved", tree)
    finally:
        run("umount", "-l", work / "opened")


@pytest.mark.root
def test_the_ciphertext_of_a_mount_is_not_moved_into_it(work, show, new_store):
    cipher = work / "cipher"
    cipher.mkdir()
    store = new_store(path=show("gocryptfs", cipher) / "store").init().mount()
    for source in cipher, next(path for path in cipher.iterdir() if path.is_dir()):
        assert "is kept in" in refusal("import", MOVE, source, store.mnt)
    store.unmount()


@pytest.mark.root
def test_a_mount_is_not_exported_to_what_is_kept_in_it(mounted, show):
    (mounted.mnt / "cipher").mkdir()
    view = show("gocryptfs", mounted.mnt / "cipher")
    assert "is kept in" in refusal("export", MOVE, mounted.mnt, view / "out")
    assert os.listdir(view) == []


@pytest.mark.root
def test_the_packs_of_a_mount_are_not_moved_into_it(store, source, tree, mount_other):
    bring_in(store, source)
    mount_other("--bind", store.path / "packs", source)
    assert "the store itself" in refusal("import", MOVE, source, store.mount().mnt)
    assert_same_tree(store.remount().mnt, tree)


@pytest.mark.root
def test_an_overlay_of_a_mount_is_no_copy_of_it(work, store, source, tree, out, mount_other):
    """With metacopy, a file that is given its attributes still has its bytes only below."""
    bring_in(store, source)
    for path in work / "upper", work / "scratch", out:
        path.mkdir()
    mount_other("-t", "overlay", "-o", f"metacopy=on,lowerdir={store.mount().mnt},"
                f"upperdir={work}/upper,workdir={work}/scratch", "overlay", out)
    assert "nothing was removed" in pleatfs("export", MOVE, store.mnt, out, status=1).stderr
    run("umount", out)
    assert_same_tree(store.mnt, tree)


def test_an_export_names_a_store_among_the_stores_own_files(work, store, new_store, source, tree,
                                                            out):
    inner = new_store("inner")
    bring_in(inner, source)
    (store.path / "home").mkdir()
    stray = shutil.move(inner.path, store.path / "home" / "bob")
    assert f"{stray} is a separate store" in reasons(take_out(store, out, MOVE, status=1))["/"]
    assert str(stray) in pleatfs("export", store.mount().mnt, out, status=1).stderr
    pleatfs("export", stray, out)
    assert_same_tree(out, tree)
