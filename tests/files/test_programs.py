"""Real programs at work on a mount, each checked again after a remount."""
import mmap
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from harness.calls import opened
from harness.commands import MIB, PAGE, ROOT, run, shell, wait_for
from harness.trees import assert_same_tree, make_tree, noise, prose, snapshot

GIT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1",
       "GIT_AUTHOR_NAME": "test", "GIT_COMMITTER_NAME": "test", "EMAIL": "test@example.invalid"}


def before_and_after_remount(mounted):
    yield
    mounted.remount()
    yield


@pytest.mark.sanitize
def test_git(mounted, work):
    run("cp", "-r", ROOT / "fs", make_tree(work / "origin"))
    shell("""
        git init -q "$1"; cd "$1"; git add .; git commit -qm first
        git clone -q "file://$1" "$2"; cd "$2"
        git checkout -qb topic; git mv docs manual; echo more >>file0; git add .
        git commit -qm second; git checkout -q -; git merge -q topic; git gc -q --prune=now
    """, work / "origin", mounted.mnt / "clone", env=GIT)
    for _ in before_and_after_remount(mounted):
        report = shell("git fsck --strict; git status --porcelain; git log --format=%s",
                       cwd=mounted.mnt / "clone", env=GIT)
        assert report.stdout == "second\nfirst\n"


TELLER = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], timeout=90, isolation_level=None)
for n in range(40):
    db.execute("BEGIN IMMEDIATE")
    (total,) = db.execute("SELECT count(*) FROM entry").fetchone()
    db.execute("INSERT INTO entry VALUES (?, randomblob(3000))", (total,))
    db.execute("COMMIT")
    if n % 16 == 0:
        db.execute("PRAGMA wal_checkpoint")
"""


@pytest.mark.sanitize
def test_sqlite_in_wal_mode_from_several_processes(mounted):
    path = mounted.mnt / "db"
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA journal_mode=WAL").fetchone() == ("wal",)
        db.execute("CREATE TABLE entry (number INTEGER PRIMARY KEY, filler)")
    tellers = [subprocess.Popen([sys.executable, "-c", TELLER, path]) for _ in range(4)]
    assert [teller.wait() for teller in tellers] == [0] * 4
    for _ in before_and_after_remount(mounted):
        with closing(sqlite3.connect(path)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert db.execute("SELECT count(*), max(number) FROM entry").fetchone() == (160, 159)


def test_compiling_and_running_a_program(mounted):
    (mounted.mnt / "lib.c").write_text("int answer(void) { return 42; }\n")
    (mounted.mnt / "main.c").write_text("int answer(void); int main(void) { return answer(); }\n")
    shell("TMPDIR=$PWD; gcc -shared -fPIC -o libanswer.so lib.c;"
          "gcc -o main main.c -L. -lanswer -Wl,-rpath,$PWD", cwd=mounted.mnt)
    for _ in before_and_after_remount(mounted):
        run(mounted.mnt / "main", status=42)


def test_a_second_rsync_has_nothing_to_do(mounted, work):
    tree = make_tree(work / "tree")
    os.mkfifo(tree / "fifo")
    run("setfacl", "-m", "u:1:rw", tree / "sparse")
    run("setfacl", "-dm", "g:1:rx", tree / "docs")
    # rsync leaves a time alone if it is right to the second.
    run("find", tree, "-exec", "touch", "-hd", "@1000000.123456789", "{}", "+")
    rsync = ["rsync", "-aHAXi", f"{tree}/", mounted.mnt / "copy"]
    assert "sparse" in run(*rsync).stdout
    for _ in before_and_after_remount(mounted):
        assert run(*rsync, "--checksum").stdout == run(*rsync).stdout == ""
        assert_same_tree(mounted.mnt / "copy", tree)


@pytest.mark.parametrize("mapped", [False, True])
def test_sparse_copies_of_a_file_still_open_and_unsynced(mounted, mapped):
    content = bytearray(8 * MIB)
    (mounted.mnt / "untarred").mkdir()
    with opened(mounted.mnt / "f") as file:
        os.ftruncate(file, len(content))
        with mmap.mmap(file, 0) as mapping:
            for at in 3 * MIB + 5, 6 * MIB:
                content[at:at + PAGE] = noise(PAGE, at)
                if mapped:
                    mapping[at:at + PAGE] = noise(PAGE, at)
                else:
                    os.pwrite(file, noise(PAGE, at), at)
            shell("cp --sparse=always f always; cp f auto;"
                  "tar --sparse -cf - f | tar -xf - -C untarred", cwd=mounted.mnt)
    for _ in before_and_after_remount(mounted):
        for name in "always", "auto", "untarred/f":
            assert (mounted.mnt / name).read_bytes() == content, name
        assert (mounted.mnt / "always").stat().st_blocks * 512 < MIB


def test_tail_follows_a_writer(mounted, work):
    log, seen, written = mounted.mnt / "log", work / "seen", b""
    with opened(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT) as writer, seen.open("wb") as out:
        with subprocess.Popen(["tail", "-c+1", "-s0.02", "-f", log], stdout=out) as tail:
            try:
                for number in range(20):
                    line = prose(700, number) + b"\n"
                    written += line
                    os.write(writer, line)
                    wait_for(lambda: seen.stat().st_size >= len(written), "tail")
            finally:
                tail.terminate()
    assert seen.read_bytes() == written == (mounted.remount().mnt / "log").read_bytes()


@pytest.mark.root
def test_an_ext4_image_on_a_loop_device(mounted, mount_other, work):
    image, inner = mounted.mnt / "image", work / "inner"
    inner.mkdir()
    expected = snapshot(make_tree(work / "tree"))
    run("mkfs.ext4", "-q", image, "64M")
    mount_other("-o", "loop", image, inner)
    run("cp", "-a", work / "tree", inner)
    run("umount", inner)
    for _ in before_and_after_remount(mounted):
        run("e2fsck", "-fn", image)
        mount_other("-o", "loop,ro", image, inner)
        assert_same_tree(inner / "tree", expected)
        run("umount", inner)
        wait_for(lambda: not run("losetup", "-j", image).stdout, "the loop device to let go")


@pytest.mark.root
def test_overlayfs_with_both_layers_on_the_mount(mounted, mount_other, work):
    top, merged = mounted.mnt, work / "merged"
    for folder in top / "upper", top / "work", merged:
        folder.mkdir()
    lower = snapshot(make_tree(top / "lower"))
    run("cp", "-a", top / "lower", work / "expected")
    layers = f"lowerdir={top}/lower,upperdir={top}/upper,workdir={top}/work"
    edits = """
        echo new >new; echo more >>new; rm -r docs; mkdir docs; echo opaque >docs/only
        echo appended >>sparse; chmod 600 sparse; mv sparse renamed; rmdir empty
    """
    shell(edits, cwd=work / "expected")
    mount_other("-t", "overlay", "-o", layers, "overlay", merged)
    shell(edits, cwd=merged)
    run("umount", merged)
    for _ in before_and_after_remount(mounted):
        mount_other("-t", "overlay", "-o", layers, "overlay", merged)
        assert_same_tree(merged, work / "expected", times=False)
        run("umount", merged)
        assert_same_tree(top / "lower", lower)
