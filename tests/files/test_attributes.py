"""Times and extended attributes."""
import errno
import os
import time

import pytest

from harness.calls import KEEP_SIZE, PUNCH_HOLE, fails_with, fallocate, opened
from harness.commands import KIB, OWNER, acting_as
from harness.trees import noise


@pytest.mark.parametrize("time_ns", [
    0, 1_234_567_890_123_456_789, -86_400_000_000_001, 15_000_000_000_999_999_999])
def test_times_keep_their_nanoseconds(mounted, time_ns):
    (mounted.mnt / "f").write_text("x")
    os.utime(mounted.mnt / "f", ns=(time_ns - 1, time_ns))
    status = (mounted.remount().mnt / "f").stat()
    assert (status.st_atime_ns, status.st_mtime_ns) == (time_ns - 1, time_ns)


@pytest.mark.kernel
def test_times_on_the_mount_and_on_the_host_are_in_the_order_of_the_changes(mounted, work):
    """Since Linux 6.13, a change that follows a stat() makes the kernel use a finer clock."""
    times = []
    with opened(work / "host") as host, opened(mounted.mnt / "f") as ours:
        for turn in range(200):
            for file in (host, host, ours) if turn % 2 else (host, ours):
                os.utime(file) if turn % 3 else os.write(file, b"x")
                times.append(os.fstat(file).st_mtime_ns)
    assert times == sorted(times)


@pytest.mark.kernel
def test_no_write_leaves_ctime_as_it_was(mounted):
    with opened(mounted.mnt / "f") as file:
        times = [os.write(file, b"x") and os.fstat(file).st_ctime_ns for _ in range(200)]
    assert times == sorted(set(times))


def test_each_change_stamps_the_times_it_should(mounted):
    top, path = mounted.mnt, mounted.mnt / "f"

    def stamps(target, change):
        os.utime(target, (1, 1))
        before = target.stat()
        time.sleep(0.012)
        change()
        after = target.stat()
        return "m" * (after.st_mtime > 1) + "c" * (after.st_ctime_ns > before.st_ctime_ns)

    with opened(path) as file:
        assert stamps(path, lambda: os.write(file, b"data")) == "mc"
        assert stamps(path, lambda: os.ftruncate(file, 2)) == "mc"
        assert stamps(path, lambda: os.truncate(path, 3)) == "mc"
        assert stamps(path, lambda: fallocate(file, PUNCH_HOLE | KEEP_SIZE, 0, 1)) == "mc"
        assert stamps(path, lambda: os.fsync(file)) == ""
    assert stamps(path, lambda: path.chmod(0o600)) == "c"
    assert stamps(path, lambda: os.setxattr(path, "user.a", b"")) == "c"
    assert stamps(path, lambda: os.removexattr(path, "user.a")) == "c"
    assert stamps(path, lambda: os.link(path, top / "g")) == "c"
    assert stamps(path, lambda: os.rename(top / "g", top / "h")) == "c"
    assert stamps(path, (top / "h").unlink) == "c"
    assert stamps(top, (top / "d").mkdir) == "mc"
    assert stamps(top, lambda: os.rename(top / "d", top / "e")) == "mc"
    assert stamps(top, (top / "e").rmdir) == "mc"


@pytest.mark.sanitize
def test_extended_attributes(mounted):
    path = mounted.mnt / "f"
    path.touch()
    expected = {"user.empty": b"", "user.bytes": bytes(range(256)), "user.\udcff é": b"1",
                "user." + "n" * 250: b"longest name", "user.replaced": b"old", "user.gone": b"x"}
    for name, value in expected.items():
        os.setxattr(path, name, value, os.XATTR_CREATE)
    mounted.remount()
    with fails_with(errno.EEXIST):
        os.setxattr(path, "user.empty", b"x", os.XATTR_CREATE)
    with fails_with(errno.ENODATA):
        os.setxattr(path, "user.missing", b"x", os.XATTR_REPLACE)
    with fails_with(errno.EOPNOTSUPP):
        os.setxattr(path, "unknown.namespace", b"x")
    expected["user.replaced"] = b"a longer value"
    os.setxattr(path, "user.replaced", expected["user.replaced"], os.XATTR_REPLACE)
    del expected["user.gone"]
    os.removexattr(path, "user.gone")
    for call in os.getxattr, os.removexattr:
        with fails_with(errno.ENODATA):
            call(path, "user.gone")
    mounted.remount()
    assert {name: os.getxattr(path, name) for name in os.listxattr(path)} == expected


def test_the_largest_extended_attributes(mounted):
    path = mounted.mnt / "f"
    path.touch()
    os.setxattr(path, "user.first", noise(64 * KIB))
    os.setxattr(path, "user.second", noise(60 * KIB))
    with fails_with(errno.E2BIG):
        os.setxattr(path, "user.first", noise(64 * KIB + 1))
    with fails_with(errno.ENOSPC):
        os.setxattr(path, "user.third", noise(5 * KIB))
    with fails_with(errno.ERANGE):
        os.setxattr(path, "user." + "n" * 251, b"")
    os.setxattr(path, "user.first", noise(64 * KIB, 1))
    mounted.remount()
    assert sorted(os.listxattr(path)) == ["user.first", "user.second"]
    assert os.getxattr(path, "user.first") == noise(64 * KIB, 1)


@pytest.mark.root
def test_trusted_attributes_are_for_root_alone(mounted):
    path = mounted.mnt / "f"
    path.touch()
    os.setxattr(path, "trusted.secret", b"x")
    os.setxattr(path, "user.open", b"x")
    assert sorted(os.listxattr(path)) == ["trusted.secret", "user.open"]
    with acting_as(OWNER):
        assert os.listxattr(path) == ["user.open"]
        with fails_with(errno.ENODATA):
            os.getxattr(path, "trusted.secret")
