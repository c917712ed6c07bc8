"""Modes, owners, ACLs, and the rules of setuid, setgid and sticky."""
import contextlib
import ctypes
import errno
import itertools
import mmap
import os
import stat

import pytest

from harness.calls import KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE, fails_with, fallocate, opened
from harness.commands import OWNER, STRANGER, acting_as, run

pytestmark = pytest.mark.root

ACL_ENTRIES_MAX = 511
GROUP = 4242
MEMBER = OWNER | {"extra_groups": [GROUP]}


def mode(path):
    return stat.S_IMODE(os.lstat(path).st_mode)


def make(path, permissions, user=0, group=0):
    if not path.exists():
        path.write_text("content")
    os.chown(path, user, group)
    path.chmod(permissions)
    return path


def acl(path):
    return run("getfacl", "-cnE", path).stdout.split()


def test_modes_and_owners_are_kept_and_enforced(mounted):
    top = make(mounted.mnt, 0o777)
    with acting_as(OWNER):
        (top / "mine").write_text("private")
        (top / "mine").chmod(0o600)
    make(top / "far", 0o640, 4_000_000_000, 4_000_000_001)
    mounted.remount()
    assert [((top / name).stat().st_uid, (top / name).stat().st_gid) for name in ("mine", "far")] \
        == [(OWNER["user"], OWNER["group"]), (4_000_000_000, 4_000_000_001)]
    with acting_as(STRANGER):
        with fails_with(errno.EACCES):
            (top / "mine").read_text()
        with fails_with(errno.EACCES):
            os.truncate(top / "mine", 0)
        with fails_with(errno.EPERM):
            (top / "mine").chmod(0o666)
    with acting_as(OWNER), fails_with(errno.EPERM):
        os.chown(top / "mine", STRANGER["user"], -1)


def test_sticky_keeps_others_from_removing(mounted):
    top = make(mounted.mnt, 0o1777)
    path = make(top / "f", 0o666, OWNER["user"])
    with acting_as(STRANGER):
        with fails_with(errno.EPERM):
            path.unlink()
        with fails_with(errno.EPERM):
            path.rename(top / "g")
    with acting_as(OWNER):
        path.unlink()


def test_a_setgid_directory_hands_down_its_group(mounted):
    top = make(mounted.mnt, 0o2777, 0, GROUP)
    for name, who in ("outsider", OWNER), ("member", MEMBER):
        with acting_as(who):
            (top / f"{name}.d").mkdir()
            os.symlink("x", top / f"{name}.l")
            os.close(os.open(top / name, os.O_CREAT, 0o2755))
    mounted.remount()
    assert {path.lstat().st_gid for path in top.iterdir()} == {GROUP}
    assert [mode(top / name) for name in ("outsider.d", "outsider", "member")] \
        == [0o2755, 0o755, 0o2755]


def copy_page_to(file):
    source = os.path.join(os.path.dirname(os.readlink(f"/proc/self/fd/{file}")), "page")
    with opened(source, os.O_RDONLY) as page:
        os.copy_file_range(page, file, 4096)


CHANGES = {
    "write": (os.O_RDWR, lambda file: os.write(file, b"x")),
    "write-only": (os.O_WRONLY, lambda file: os.write(file, b"x")),
    "truncate": (os.O_WRONLY, lambda file: os.ftruncate(file, 1)),
    "open-truncate": (os.O_WRONLY | os.O_TRUNC, lambda file: None),
    "punch": (os.O_WRONLY, lambda file: fallocate(file, PUNCH_HOLE | KEEP_SIZE, 0, 1)),
    "direct": (os.O_RDWR | os.O_DIRECT, lambda file: os.write(file, mmap.mmap(-1, 4096))),
    "copy": (os.O_WRONLY, copy_page_to),
}


@contextlib.contextmanager
def without_fsetid():
    """Root as many containers have it. Capabilities belong to the calling thread."""
    libc, fsetid = ctypes.CDLL(None), 1 << 4
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, sets) == 0 and sets[0] & fsetid
    sets[0] ^= fsetid
    assert libc.capset(header, sets) == 0
    try:
        yield
    finally:
        sets[0] ^= fsetid
        assert libc.capset(header, sets) == 0


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_content_drops_privileges(mounted, change):
    flags, apply = CHANGES[change]
    by_user, by_root, by_weak_root, capable = (make(mounted.mnt / name, 0o6777) for name in "abcd")
    (mounted.mnt / "page").write_bytes(b"p" * 4096)
    run("setcap", "cap_net_raw+ep", capable)
    with acting_as(OWNER), opened(by_user, flags) as file:
        apply(file)
    with without_fsetid(), opened(by_weak_root, flags) as file:
        apply(file)
    for path in by_root, capable:
        with opened(path, flags) as file:
            apply(file)
    for _ in range(2):
        assert (mode(by_user), mode(by_weak_root), mode(by_root)) == (0o777, 0o777, 0o6777)
        assert os.listxattr(capable) == []
        mounted.remount()


@pytest.mark.kernel
def test_a_change_from_outside_the_group_drops_setgid_that_the_group_cannot_execute(mounted):
    writers = {"outsider": lambda: acting_as(OWNER), "member": lambda: acting_as(MEMBER),
               "primary": lambda: acting_as(OWNER | {"group": GROUP}),
               "root": contextlib.nullcontext, "weak root": without_fsetid}
    changes = CHANGES | {"allocate": (os.O_WRONLY, lambda file: fallocate(file, 0, 0, 8192)),
                         "zero": (os.O_WRONLY, lambda file: fallocate(file, ZERO_RANGE, 0, 1))}
    (mounted.mnt / "page").write_bytes(b"p" * 4096)
    expected = {}
    for who, change, bits in itertools.product(writers, changes, (0o2666, 0o6766)):
        path = make(mounted.mnt / f"{who} {change} {bits:o}", bits, STRANGER["user"], GROUP)
        flags, apply = changes[change]
        with writers[who](), opened(path, flags) as file:
            apply(file)
        kept = {"root": 0o6777, "member": 0o2777, "primary": 0o2777}.get(who, 0o777)
        expected[path] = bits & kept
    for _ in range(2):
        assert {path: mode(path) for path in expected} == expected
        mounted.remount()


@pytest.mark.kernel
@pytest.mark.parametrize("group", [-1, OWNER["group"]])
def test_chown_from_outside_the_group_drops_setgid(mounted, group):
    for who, expected in (OWNER, 0o644), (MEMBER, 0o2644):
        path = make(mounted.mnt / "f", 0o2644, OWNER["user"], GROUP)
        with acting_as(who):
            os.chown(path, -1, group)
        assert mode(path) == expected
    with acting_as(STRANGER), fails_with(errno.EPERM):
        os.chown(path, -1, -1)


@pytest.mark.parametrize("access", [os.O_WRONLY, os.O_RDWR])
def test_setuid_given_to_a_file_being_written_is_dropped_by_the_next_write(mounted, access):
    path = make(mounted.mnt / "f", 0o777, OWNER["user"])
    with acting_as(OWNER), opened(path, access) as file:
        os.write(file, b"x")
        os.fchmod(file, 0o4777)
        os.write(file, b"x")
        assert mode(path) == 0o777


def test_a_capability_given_to_a_file_being_written_is_dropped_by_the_next_write(mounted):
    path = make(mounted.mnt / "f", 0o777)
    with opened(path, os.O_RDWR) as file:
        os.write(file, b"x")
        run("setcap", "cap_net_raw+ep", path)
        os.write(file, b"x")
    assert os.listxattr(path) == []


@pytest.mark.parametrize("owners", [(OWNER["user"], GROUP), (-1, GROUP), (-1, -1)])
def test_chown_drops_privileges_of_files_only(mounted, owners):
    (mounted.mnt / "d").mkdir()
    paths = [make(mounted.mnt / "f", 0o6755), make(mounted.mnt / "d", 0o6755),
             make(mounted.mnt / "not-executable", 0o2644)]
    run("setcap", "cap_net_raw+ep", paths[0])
    for path in paths:
        os.chown(path, *owners)
    mounted.remount()
    assert [mode(path) for path in paths] == [0o755, 0o6755, 0o2644]
    assert os.listxattr(paths[0]) == []


@pytest.mark.kernel
@pytest.mark.parametrize("permissions", [0o4755, 0o2755, 0o6777])
def test_only_the_owners_chown_to_nobody_drops_privileges(mounted, permissions):
    path = make(mounted.mnt / "f", permissions, OWNER["user"], OWNER["group"])
    mounted.remount()
    with acting_as(STRANGER), fails_with(errno.EPERM):
        os.chown(path, -1, -1)
    with opened(path), acting_as(STRANGER), contextlib.suppress(PermissionError):
        os.chown(path, -1, -1)
    assert mode(mounted.remount().mnt / "f") == permissions
    with acting_as(OWNER):
        os.chown(path, -1, -1)
    assert mode(path) == permissions & 0o777
    with acting_as(STRANGER):
        os.chown(path, -1, -1)


def test_a_setuid_program_runs_as_its_owner(mounted):
    run("cp", "/usr/bin/id", mounted.mnt)
    program = make(mounted.mnt / "id", 0o4755, STRANGER["user"])
    mounted.remount()
    assert int(run(program, "-u", **OWNER).stdout) == STRANGER["user"]


@pytest.mark.sanitize
def test_an_acl_grants_and_follows_chmod(mounted):
    path = make(mounted.mnt / "f", 0o600)
    run("setfacl", "-m", f"u:{OWNER['user']}:rw", path)
    assert mode(path) == 0o660
    mounted.remount()
    with acting_as(OWNER):
        path.write_text("allowed")
    with acting_as(STRANGER), fails_with(errno.EACCES):
        path.read_text()
    path.chmod(0o740)
    assert acl(path) == ["user::rwx", f"user:{OWNER['user']}:rw-", "group::---", "mask::r--",
                         "other::---"]
    with acting_as(OWNER), fails_with(errno.EACCES):
        path.write_text("masked")
    run("setfacl", "-b", path)
    assert (mode(path), os.listxattr(path)) == (0o700, [])


def test_an_acl_that_says_no_more_than_a_mode_becomes_one(mounted):
    path = make(mounted.mnt / "f", 0o600)
    run("setfacl", "--set", "u::rwx,g::rx,o::r", path)
    assert (mode(path), os.listxattr(path)) == (0o754, [])


@pytest.mark.parametrize("who, expected", [(OWNER, 0o775), (MEMBER, 0o2775)])
def test_an_acl_set_from_outside_the_group_drops_setgid(mounted, who, expected):
    path = make(mounted.mnt / "f", 0o2755, OWNER["user"], GROUP)
    run("setfacl", "-m", f"u:{STRANGER['user']}:rwx", path, **who)
    assert mode(path) == expected


def test_the_largest_acl(mounted):
    path = make(mounted.mnt / "f", 0o600)
    run("setfacl", "-m", ",".join(f"u:{user}:r" for user in range(1, ACL_ENTRIES_MAX - 3)), path)
    refused = run("setfacl", "-m", "g:1:r", path, status=1, env={})
    assert os.strerror(errno.E2BIG) in refused.stderr
    mounted.remount()
    assert len(acl(path)) == ACL_ENTRIES_MAX


def test_default_acls_are_inherited_and_overrule_the_umask(mounted):
    top, named = mounted.mnt / "shared", f"user:{OWNER['user']}:rwx"
    (mounted.mnt / "plain").touch(0o666)
    top.mkdir()
    run("setfacl", "-d", "--set", f"u::rwx,{named},g::rx,m::rwx,o::-", top)
    mounted.remount()
    (top / "file").touch(0o666)
    os.mkfifo(top / "fifo", 0o640)
    (top / "folder").mkdir(0o777)
    (top / "link").symlink_to("file")
    mounted.remount()
    inherited = ["user::rwx", named, "group::r-x", "mask::rwx", "other::---"]
    assert mode(mounted.mnt / "plain") == 0o644
    assert [mode(top / name) for name in ("file", "fifo", "folder", "link")] \
        == [0o660, 0o640, 0o770, 0o777]
    assert acl(top / "file") == ["user::rw-", named, "group::r-x", "mask::rw-", "other::---"]
    assert acl(top / "folder") == inherited + [f"default:{entry}" for entry in inherited]
    assert os.listxattr(top / "link", follow_symlinks=False) == []
    run("setfacl", "-k", top)
    (top / "later").touch(0o666)
    assert mode(top / "later") == 0o644
