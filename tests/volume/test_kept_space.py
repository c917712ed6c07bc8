"""Through root's mount, users stop where they would on the host."""
import errno
import itertools
import mmap
import os

import pytest

from crash.damage import sync
from crash.filling import BLOCK, fill_through, holds_blocks
from crash.watching import sampling
from harness.calls import fails_with, opened
from harness.commands import MIB, OWNER, PAGE, acting_as, refusal, run
from harness.trees import noise

pytestmark = pytest.mark.root

KEPT = 20 * MIB


def free(path):
    """For root, and for users."""
    space = os.statvfs(path)
    return space.f_bfree * space.f_frsize, space.f_bavail * space.f_frsize


@pytest.fixture
def shared(store_on_disk):
    """Root's mount of a store on an ext4 that keeps KEPT bytes for root."""
    store = store_on_disk(96 * MIB, "ext4")
    store.disk.unmount()
    run("/sbin/tune2fs", "-r", KEPT // PAGE, store.disk.image)
    store.disk.mount()
    store.mount("allow_other").mnt.chmod(0o1777)
    for_root, for_users = free(store.disk.top)
    store.line = for_root - for_users
    assert store.line >= KEPT
    return store


def host_samples(store):
    return sampling(lambda: free(store.disk.top)[0])


def data(top):
    fill_through(top / "f")


def attributes(top):
    with fails_with(errno.ENOSPC):
        for number in itertools.count():
            (top / str(number)).touch()
            os.setxattr(top / str(number), "user.a", noise(60_000, number))


def allocations(top):
    with opened(top / "f") as file:
        with fails_with(errno.ENOSPC):
            for size in itertools.count(0, MIB):
                os.posix_fallocate(file, size, MIB)
        for _ in range(size // MIB):
            assert os.write(file, BLOCK) == MIB


def mappings(top):
    with fails_with(errno.ENOSPC), opened(top / "f") as file:
        os.ftruncate(file, 60 * MIB)
        with mmap.mmap(file, 0) as mapping:
            mapping[:] = BLOCK * 60
            mapping.flush()


@pytest.mark.parametrize("fill", [data, allocations, mappings,
                                  pytest.param(attributes, marks=pytest.mark.long)])
def test_a_user_leaves_roots_blocks_alone(shared, fill):
    with host_samples(shared) as samples, acting_as(OWNER):
        fill(shared.mnt)
        sync(shared.mnt)
    assert shared.line - MIB < min(samples) < shared.line + 4 * MIB
    if fill is mappings:
        shared.kill()


@pytest.mark.sanitize
def test_root_goes_on_and_df_is_true_for_both(shared):
    _, promised = free(shared.mnt)
    with acting_as(OWNER):
        size = fill_through(shared.mnt / "user's")
    assert size == pytest.approx(promised, abs=MIB)
    for_root, for_users = free(shared.mnt)
    assert for_users < MIB / 2 and for_root > KEPT

    with opened(shared.mnt / "log") as file:
        os.ftruncate(file, MIB)
        with mmap.mmap(file, 0) as mapping:
            mapping[:] = BLOCK
            mapping.flush()
    with acting_as(OWNER):
        assert fill_through(shared.mnt / "user's") == size
        (shared.mnt / "user's").rename(shared.mnt / "moved")
    assert fill_through(shared.mnt / "log") > KEPT - MIB
    with acting_as(OWNER):
        assert holds_blocks(shared.mnt / "moved", size)
        (shared.mnt / "moved").unlink()
        assert fill_through(shared.mnt / "again") == pytest.approx(size - KEPT, abs=4 * MIB)


def test_reclaim_draws_on_the_reserve_and_not_on_roots_blocks(shared):
    with host_samples(shared) as samples, acting_as(OWNER):
        with fails_with(errno.ENOSPC):
            for count in itertools.count():
                (shared.mnt / str(count)).write_bytes(BLOCK)
        for number in range(0, count, 4):
            (shared.mnt / str(number)).unlink()
        assert fill_through(shared.mnt / "after") > (count // 4 - 1) * MIB
    assert min(samples) > shared.line - MIB


def test_an_option_keeps_more_free(shared):
    _, before = free(shared.mnt)
    assert free(shared.remount("allow_other,keep_free=16M").mnt)[1] == pytest.approx(
        before - 16 * MIB, abs=MIB)
    with acting_as(OWNER):
        fill_through(shared.mnt / "f")
    assert 16 * MIB < free(shared.disk.top)[1] < 18 * MIB
    (shared.mnt / "root's").write_bytes(BLOCK * 4)
    assert "needs a size" in refusal("mount", "-o", "keep_free=5%", shared.path, shared.mnt,
                                     status=2)


def test_it_holds_on_a_users_own_mount_even_if_less_is_free(users_store):
    store = users_store.mount()
    run("dd", "if=/dev/urandom", f"of={store.mnt}/f", "bs=1M", "count=8", **OWNER)
    store.remount("keep_free=1000T")
    assert "No space left" in run("touch", store.mnt / "new", status=1, **OWNER).stderr
    run("mv", store.mnt / "f", store.mnt / "g", **OWNER)
    run("rm", store.mnt / "g", **OWNER)
    store.unmount()
    assert store.packs() == []
