"""Promise 1, when a sync tool replaces or deletes the files of a mounted store."""
import errno
import os
import shutil
import signal

import pytest

from harness.calls import fails_with, opened
from harness.commands import wait_for
from harness.trees import noise

KEPT, LATER = noise(10_000), noise(10_000, 1)


def sync(directory):
    with opened(directory, os.O_RDONLY) as descriptor:
        os.fsync(descriptor)


def save(store, name, content):
    (store.mnt / name).write_bytes(content)
    sync(store.mnt)


def replace(path):
    """By an identical copy, as rsync and Syncthing do it."""
    draft = path.with_name(f".{path.name}.tmp")
    if path.is_dir():
        shutil.copytree(path, draft)
        path.rename(path.with_name(f"{path.name}.old"))
    else:
        shutil.copy(path, draft)
    draft.rename(path)


def replace_every_file(top):
    for path in [path for path in top.rglob("*") if path.is_file()]:
        replace(path)


def delete(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def path_of(store, name):
    return store.packs()[-1] if name == "pack" else store.path / name


def check_fails_loudly(store):
    with fails_with(errno.EIO):
        sync(store.mnt)
    assert "replaced or deleted by another program" in store.log
    assert store.stats()["errors"] > 0
    assert "not saved" in store.command("unmount", store.mnt, status=1).stderr
    store.wait(status=1)


def check_holds(store, files):
    assert {path.name: path.read_bytes() for path in store.mount().mnt.iterdir()} == files
    store.unmount()
    assert store.verify()["problems"] == []


@pytest.mark.parametrize("harm, name", [
    (replace_every_file, ""),
    *((replace, name) for name in ("", "meta.db", "meta.db-wal", "packs", "pack")),
    *((delete, name) for name in ("", "meta.db", "meta.db-wal", "packs", "pack", "superblock"))])
def test_no_commit_is_acknowledged_to_files_that_are_not_the_stores(store, harm, name):
    save(store.mount(), "kept", KEPT)
    harm(path_of(store, name))
    (store.mnt / "later").write_bytes(LATER)
    check_fails_loudly(store)
    if harm is not delete:
        check_holds(store, {"kept": KEPT})


def test_a_wal_that_is_replaced_during_a_commit_fails_it(faulty_store, faults):
    store = faulty_store.mount()
    save(store, "kept", KEPT)
    faults.only = b"meta.db-wal"
    faults.pause(["write"], 0)
    (store.mnt / "later").write_bytes(LATER)
    wait_for(lambda: faults.fired, "the commit")
    os.waitpid(store.daemon.pid, os.WUNTRACED)
    replace(store.path / "meta.db-wal")
    store.daemon.send_signal(signal.SIGCONT)
    check_fails_loudly(store)
    check_holds(store, {"kept": KEPT})


def test_no_checkpoint_empties_the_wal_into_a_replaced_database(store):
    save(store.mount(), "kept", KEPT)
    replace(store.path / "meta.db")
    wait_for(lambda: store.stats()["errors"], "the checkpoint of an idle store")
    store.kill()
    check_holds(store, {"kept": KEPT})


@pytest.mark.parametrize("name", ["superblock", "meta.copy", "lock", "reserve", "sealed"])
def test_replacing_what_holds_no_new_data_loses_nothing(store, name):
    save(store.mount(), "kept", KEPT)
    (sealed,) = store.remount().packs()
    replace(sealed if name == "sealed" else store.path / name)
    save(store, "later", LATER)
    # The daemon's last word goes to the old lock file, so `unmount` cannot vouch for it.
    store.command("unmount", store.mnt, status=int(name == "lock"))
    store.wait()
    assert store.verify()["problems"] == []
    check_holds(store, {"kept": KEPT, "later": LATER})


@pytest.mark.parametrize("leave_link", [False, True])
def test_a_mounted_store_may_be_renamed(store, leave_link):
    old, new = store.mount().path, store.path.with_name("new name")
    store.path = old.rename(new)
    if leave_link:
        old.symlink_to(new)
    save(store, "later", LATER)
    store.unmount()
    check_holds(store, {"later": LATER})
