"""Running import and export, and a tree that has one of everything."""
import json
import os
import socket
import stat

from harness.commands import MIB, run
from harness.trees import make_tree, noise, prose

MOVE = "--remove-source-files"


def bring_in(store, source, *flags, **options):
    return json.loads(store.command("import", "--json", *flags, source, store.path,
                                    **options).stdout)


def take_out(store, dest, *flags, **options):
    return json.loads(store.command("export", "--json", *flags, store.path, dest,
                                    **options).stdout)


def reasons(report):
    return {problem["path"]: problem["reason"] for problem in report["problems"]}


def make_rich_tree(top):
    top.mkdir()
    make_tree(top)
    (top / "big").write_bytes(prose(MIB // 2) * 3 + bytes(MIB) + noise(MIB + 5))
    (top / os.fsdecode(b"odd \xff\n\x1b[2J'\"%s")).write_text("odd")
    (top / ("n" * 255)).write_text("long")
    os.symlink("/no/such/" + "x" * 3000, top / "dangling")
    os.mkfifo(top / "fifo", 0o640)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(os.fspath(top / "socket"))
    for name in "dangling", "fifo", "big":
        os.link(top / name, top / "docs" / f"{name} too", follow_symlinks=False)

    shared = top / "shared"
    (shared / "inner").mkdir(parents=True)
    (shared / "inner" / "without acl").write_text("private")
    shared.chmod(0o3775)
    run("setfacl", "-m", "u:1:rwx,d:u:1:rwx", shared)
    (shared / "with acl").write_text("inherited")
    os.setxattr(shared, "user.empty", b"")
    os.utime(shared / "with acl", ns=(5, -1_000_000_007))
    os.utime(top / "empty", ns=(5, 4_000_000_000_000_000_001))
    if os.geteuid() == 0:
        os.mknod(top / "device", stat.S_IFCHR | 0o600, os.makedev(1, 3))
        (top / "tool").write_text("#!/bin/sh\n")
        for name in "tool", "dangling", "docs":
            os.chown(top / name, 1234, 5678, follow_symlinks=False)
        (top / "tool").chmod(0o6755)
        run("/sbin/setcap", "cap_net_raw+p", top / "tool")
        os.setxattr(top / "dangling", "trusted.note", b"x", follow_symlinks=False)
    return top
