"""A store with a size behaves as a disk of that size."""
import contextlib
import errno
import itertools
import json
import os
import random
import shutil
import time

import pytest

from crash.accounts import remove_all
from crash.damage import sync
from crash.filling import BLOCK, fill_through, holds_blocks
from crash.watching import at_most, sampling, taken
from harness import variants
from harness.calls import fails_with, opened
from harness.commands import KIB, MIB, OWNER, PAGE, refusal, run
from harness.trees import long_prose, noise, stored

CAP = 40 * MIB
# What is left of it beside the reserve, the metadata and the packs' headroom.
ROOM = CAP - 26 * MIB


def df(store):
    figures = run("df", "-B1", "--output=size,used,avail", store.mnt).stdout.split()[3:]
    return [int(figure) for figure in figures]


def size_of(store, *flags):
    found = json.loads(store.command("policy", "--json", *flags, store.target).stdout)
    return found["size_bytes"], found["sources"]["size"]


@pytest.mark.sanitize
def test_writes_stop_at_the_cap_until_something_is_deleted(store):
    path = store.mount("size=100M").mnt / "f"
    size, used, available = df(store)
    assert size == 100 * MIB and used + available == size
    assert store.du() <= used < store.du() + MIB
    with at_most(store, 100 * MIB):
        done = run("dd", "if=/dev/urandom", f"of={path}", "bs=1M", "count=150", status=1)
        assert "No space left on device" in done.stderr
        assert available - 2 * MIB < path.stat().st_size <= available
        assert df(store)[2] < 2 * MIB
        path.unlink()
        size = fill_through(path)
        assert size > available - 2 * MIB
        assert holds_blocks(store.remount().mnt / "f", size)
    assert store.verify()["damaged"] == []


def small_files(top):
    for number in itertools.count():
        (top / f"{number:0200}").write_bytes(noise(6000, number))


def attributes(top):
    for number in itertools.count():
        (top / str(number)).touch()
        os.setxattr(top / str(number), "user.a", noise(60_000, number))


def overwrites(top):
    rng = random.Random(1)
    with opened(top / "f") as file:
        for turn in itertools.count():
            os.pwrite(file, BLOCK, turn * MIB)
            for _ in range(20):
                os.pwrite(file, BLOCK[:64 * KIB], rng.randrange(turn * 256 + 1) * PAGE)
            os.fsync(file)


def allocations(top):
    with opened(top / "f") as file:
        for at in itertools.count(0, 2 * MIB):
            os.posix_fallocate(file, at, 2 * MIB)
            os.pwrite(file, BLOCK, at)


def text(top):
    for number in itertools.count():
        (top / str(number)).write_bytes(long_prose(MIB, number))
        sync(top)


def text_at_rest(top):
    """The optimizer takes only files that are a second old."""
    for number in itertools.count():
        (top / str(number)).write_bytes(long_prose(MIB, number))
        sync(top)
        time.sleep(0.15)


@pytest.mark.parametrize("fill, variant", [
    (small_files, "plain"), (attributes, "plain"), (overwrites, "plain"), (allocations, "plain"),
    pytest.param(text, "zstd", marks=pytest.mark.long),
    pytest.param(text_at_rest, "optimizer", marks=pytest.mark.long)])
def test_nothing_takes_the_store_past_its_cap(faulty_store, fill, variant):
    store = variants.apply(faulty_store, variant).mount("size=40M")
    with sampling(lambda: taken(store.path)) as samples:
        with fails_with(errno.ENOSPC):
            fill(store.mnt)
        sync(store.mnt)
        variants.check_took_effect(store, variant)
        remove_all(store.mnt)
        assert fill_through(store.mnt / "after") > ROOM
        store.unmount()
    assert CAP - 2 * MIB < max(samples) <= CAP
    assert store.verify()["damaged"] == []


@pytest.mark.root
@pytest.mark.long
@pytest.mark.parametrize("host", ["xfs", "btrfs"])
def test_the_metadata_stays_under_it_on_other_hosts(store_on_disk, host):
    store = store_on_disk(400 * MIB, host).mount("size=48M")
    with at_most(store, 48 * MIB), fails_with(errno.ENOSPC):
        attributes(store.mnt)


def test_fallocate_counts_against_it(store):
    with opened(store.mount("size=40M").mnt / "f") as file:
        with fails_with(errno.ENOSPC):
            os.posix_fallocate(file, 0, 20 * MIB)
        os.posix_fallocate(file, 0, 8 * MIB)
        assert fill_through(store.mnt / "other") < ROOM - 8 * MIB
        assert os.write(file, BLOCK * 8) == 8 * MIB
    assert holds_blocks(store.remount().mnt / "f", 8 * MIB)


def fill_with_pieces(store, count):
    with contextlib.suppress(OSError):
        for number in range(count):
            (store.mnt / str(number)).write_bytes(noise(MIB, number))
    sync(store.mnt)


@pytest.mark.parametrize("is_linked", [False, True])
def test_deleting_a_part_of_each_pack_makes_room(store, new_store, is_linked):
    store.mount("size=64M")
    with at_most(store, 64 * MIB):
        fill_with_pieces(store, 64)
        if is_linked:
            store.command("snapshot", store.mnt, new_store("copy").path)
        for number in range(0, 36, 3):
            (store.mnt / str(number)).unlink()
        assert fill_through(store.mnt / "after") > 11 * MIB
    assert stored(store.mnt / "1") == noise(MIB, 1)


@pytest.mark.sanitize
def test_a_store_over_its_cap_can_be_read_and_emptied(store):
    fill_with_pieces(store.mount(), 36)
    store.unmount()
    before = store.du()
    with sampling(lambda: taken(store.path)) as samples:
        store.mount("size=40M")
        assert df(store) == [CAP, CAP, 0]
        for kept in 2, 4:
            for change in (store.mnt / "new").touch, lambda: fill_through(store.mnt / "new"):
                with fails_with(errno.ENOSPC):
                    change()
            for path in store.mnt.iterdir():
                assert stored(path) == noise(MIB, int(path.name))
                if int(path.name) % kept:
                    path.unlink()
        (store.mnt / "new").touch()
    assert max(samples) < before + MIB
    with at_most(store, CAP):
        assert fill_through(store.mnt / "new") > ROOM - 9 * MIB
    assert store.verify()["damaged"] == []


def test_policy_keeps_it_and_a_mount_option_overrides_it(store):
    assert size_of(store) == (None, "default")
    assert size_of(store, "--size", "40 MiB") == (CAP, "store")
    assert size_of(store, "--reset") == (CAP, "store")
    assert "Size   40.0 MiB" in store.command("policy", store.path).stdout
    assert df(store.mount("ro"))[0] == CAP
    assert df(store.remount("SIZE=1g"))[0] == 1024 * MIB
    assert size_of(store) == (1024 * MIB, "mount")
    assert df(store.remount("size=off"))[0] == shutil.disk_usage(store.path).total
    assert size_of(store) == (None, "mount")


def test_policy_changes_it_on_a_full_mount(store):
    path = store.mount().mnt / "f"
    path.write_bytes(BLOCK * 4)
    size_of(store, "--size", "40M")
    with at_most(store, CAP):
        size = fill_through(path)
    size_of(store, "--size", "32M")
    assert fill_through(path) == size
    size_of(store, "--size", "48M")
    with at_most(store, 48 * MIB):
        assert size + 7 * MIB < fill_through(path)
    store.kill()
    assert size_of(store) == (48 * MIB, "store")
    assert size_of(store.mount(), "--size", "Default") == (None, "default")
    (store.mnt / "more").write_bytes(BLOCK * 4)


@pytest.mark.root
def test_a_remount_changes_it_and_keeps_it(store):
    store.mount("size=1G")
    for options in "size=40M", "ro", "rw":
        store.command("mount", "-o", f"remount,{options}", store.mnt)
        assert df(store)[0] == CAP
    with at_most(store, CAP):
        fill_through(store.mnt / "f")


def test_commands_on_an_unmounted_store_obey_it(store, work):
    (work / "tree").mkdir()
    for number in range(20):
        (work / "tree" / str(number)).write_bytes(noise(MIB, number))
    size_of(store, "--size", "40M")
    with at_most(store, CAP):
        done = store.command("import", work / "tree", store.path, status=1)
        assert "space" in done.stderr
        store.command("optimize", store.path, status=None)
    assert store.verify()["damaged"] == []


def test_a_repair_keeps_it(store):
    size_of(store, "--size", "40M")
    (store.path / "meta.db").unlink()
    store.command("verify", "--repair", store.path, status=1)
    assert size_of(store) == (CAP, "store")


@pytest.mark.parametrize("size, cause", [("31M", "at least 32M"), ("0", "choose off"),
                                         ("100", "too small"), ("50%", "bad size"),
                                         ("", "bad size"), ("-1G", "bad size")])
def test_a_size_that_cannot_work_is_refused(store, size, cause):
    assert cause in refusal("mount", "-o", f"size={size}", store.path, store.mnt, status=2)
    assert cause in refusal("policy", "--size", size, store.path, status=2)


@pytest.mark.root
def test_only_the_stores_owner_sets_it_and_only_on_the_store(mounted, public_binary):
    (mounted.mnt / "folder").mkdir()
    assert "whole store" in refusal("policy", "--size", "1G", mounted.mnt / "folder")
    os.chown(mounted.mnt, OWNER["user"], OWNER["group"])
    assert "permission denied" in refusal("policy", "--size", "1G", mounted.mnt,
                                          binary=public_binary, **OWNER)
    assert size_of(mounted) == (None, "default")
