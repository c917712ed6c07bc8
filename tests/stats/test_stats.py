"""`stats` of files and subtrees, and the channel that it comes through."""
import contextlib
import errno
import fcntl
import json
import os
import struct

import pytest

from harness.calls import fails_with, opened
from harness.commands import PAGE, STRANGER, acting_as, refusal, run, wait_for
from harness.trees import make_tree, noise, prose

SUMS = ["files", "logical_bytes", "stored_bytes", "shared_bytes", "exclusive_bytes"]


def listing(store, depth, target=None, **popen):
    done = store.command("stats", "--json", "--depth", depth, target or store.target, **popen)
    return json.loads(done.stdout)


@pytest.mark.sanitize
def test_a_scan_agrees_with_the_counters(mounted):
    top = mounted.mnt / "all"
    top.mkdir()
    make_tree(top)
    run("cp", "-r", top / "docs", top / "copy")
    mounted.optimize(target=top / "docs" / "été 2")
    with opened(top / "scattered") as file:
        for page in range(0, 900, 3):
            os.pwrite(file, b"x", page * PAGE)
    whole, scanned = mounted.stats(), mounted.stats(top)
    for key in [*SUMS, "pages", "stored_bytes_by_codec"]:
        assert scanned[key] == whole[key], key
    assert whole["shared_bytes"] and whole["pages"]["zstd"] and whole["pages"]["zero"]
    assert "format" not in scanned and scanned["state"] == "read-write"
    assert mounted.stats(mounted.path)["state"] == "read-write"
    assert mounted.remount("ro").stats()["state"] == "read-only"
    mounted.unmount()
    assert set(whole) - set(mounted.stats()) == {"state", "errors", "encoded_by", "decoded_by"}


@pytest.mark.sanitize
def test_depth_lists_each_directory_as_it_is_alone_largest_first(mounted):
    top = mounted.mnt
    for name in "a/deep/deeper", "b", "c\x1b", "empty":
        (top / name).mkdir(parents=True)
    (top / "a/deep/deeper/f").write_bytes(noise(30 * PAGE))
    (top / "a/g").write_bytes(noise(10 * PAGE, 1))
    os.link(top / "a/g", top / "a/h")
    os.link(top / "a/g", top / "c\x1b/link")
    for name in "b/one", "b/two":
        run("cp", top / "a/deep/deeper/f", top / name)
    decoded = mounted.stats()["decoded_by"]
    stats = listing(mounted, 2)
    rows = stats["directories"]
    assert [(row["path"], row["stored_bytes"] // PAGE, row["files"]) for row in rows] == [
        ("a", 40, 2), ("a/deep", 30, 1), ("b", 30, 2), ("c\\x1b", 10, 1), ("empty", 0, 0)]
    assert stats["stored_bytes"] == 40 * PAGE
    for row in rows[:3]:
        alone = mounted.stats(top / row["path"])
        assert [row[key] for key in SUMS] == [alone[key] for key in SUMS]
    assert [row["path"] for row in listing(mounted, 9, top / "a")["directories"]] == [
        "deep", "deep/deeper"]
    assert listing(mounted, 0)["directories"] == []
    assert listing(mounted, 1, top / "a/g")["directories"] == []
    assert mounted.stats()["decoded_by"] == decoded
    mounted.unmount()
    assert listing(mounted, 2)["directories"] == rows
    table = mounted.command("stats", "-d1", mounted.path).stdout
    lines = [line.split() for line in table.splitlines()]
    assert ["120", "KiB", "240", "KiB", "2.00x", "#" * 15 + "." * 5, "b"] in lines
    assert ["Stored", "160", "KiB", "2.50x"] in lines


def test_an_answer_longer_than_one_message(mounted):
    names = sorted(f"{number:03}" + "é" * 100 for number in range(300))
    for name in names:
        (mounted.mnt / name).mkdir()
    assert [row["path"] for row in listing(mounted, 1)["directories"]] == names


def test_a_store_inside_a_mount_is_a_store(mounted):
    (mounted.mnt / "f").touch()
    mounted.command("init", mounted.mnt / "inner")
    stats = mounted.stats(mounted.mnt / "inner")
    assert (stats["files"], "state" in stats) == (0, False)


def test_bad_targets(store):
    top = store.mount().mnt
    os.mkfifo(top / "fifo")
    assert "regular file" in refusal("stats", top / "fifo")
    assert "No such file" in refusal("stats", top / "missing")
    for depth in "-1", "101", "two", "":
        assert "--depth" in refusal("stats", f"--depth={depth}", top, status=2)
    run("sync", top)
    store.daemon.kill()
    store.wait(None)
    try:
        assert "pleatfs unmount" in refusal("stats", top)
        assert "state" not in store.stats(store.path)
    finally:
        store.detach()


@pytest.mark.root
def test_another_user_counts_exactly_what_the_kernel_lets_them_read(mounted, public_binary):
    top, who = mounted.mnt, STRANGER | {"extra_groups": [77]}
    rules = ["chmod 644", "chmod 600", "chown 1; chmod 400", "chown 1; chmod 044",
             "chgrp 1; chmod 640", "chgrp 77; chmod 640", "chgrp 77; chmod 604",
             "chmod 600; setfacl -m u:1:r", "setfacl -m u:1:-", "chmod 600; setfacl -m g:77:r",
             "setfacl -m g:77:-", "chmod 600; setfacl -m u:1:r,m:w", "setfacl -m g:77:-,g:1:r",
             "chmod 600; setfacl -m u:2:r", "setfacl -m u:1:r,m:-", "setfacl -m g:77:r,m:-"]
    paths = [top / str(number) for number in range(len(rules))]
    for mode in 0o755, 0o700, 0o744:
        (top / oct(mode)).mkdir(mode)
        paths.append(top / oct(mode) / "f")
    for bit, (path, rule) in enumerate(zip(paths, rules + ["true"] * 3)):
        run("truncate", "--size", 1 << bit, path)
        for step in rule.split(";"):
            run(*step.split(), path)
    with acting_as(who):
        readable = [path for path in paths if os.access(path, os.R_OK, effective_ids=True)]
    mounted.binary = public_binary
    stats = listing(mounted, 1, **who)
    assert bin(stats["logical_bytes"]) == bin(sum(path.stat().st_size for path in readable))
    assert 5 < len(readable) == len(paths) - stats["unreadable"] < 15
    assert [row["path"] for row in stats["directories"]] == ["0o755"]
    assert set(stats) == {"files", "logical_bytes", "stored_bytes", "stored_bytes_by_codec",
                          "pages", "unreadable", "directories"}


TEXT = 15 * 1024
START, POLL = struct.Struct(f"16si{TEXT}s"), struct.Struct(f"4Q2IiI32s{TEXT}s")


def ask(file, number, message):
    answer = bytearray(message)
    fcntl.ioctl(file, 3 << 30 | len(message) << 16 | 0xB9 << 8 | number, answer)
    return answer


def start(file, job=b"stats", request=b"{}"):
    return -START.unpack(ask(file, 0x71, START.pack(job, 0, request)))[1]


def outcome(file, cursor=0):
    """The errno and the text of the job, once it has finished."""
    def poll():
        fields = POLL.unpack(ask(file, 0x72, POLL.pack(cursor, *[0] * 7, b"", b"")))
        return fields[5] and (-fields[6], fields[9][:fields[7]])

    return wait_for(poll, "the job")


@pytest.mark.sanitize
def test_malformed_requests_are_refused(mounted):
    (mounted.mnt / "f").write_bytes(prose(PAGE))
    with opened(mounted.mnt / "f") as file:
        with fails_with(errno.ESRCH):
            outcome(file)
        for number, size in (0x71, 8), (0x7F, START.size):
            with fails_with(errno.ENOTTY):
                ask(file, number, bytes(size))
        assert start(file, b"x" * 16) == errno.EOPNOTSUPP
        for request in b"", b"[]", b"[" * TEXT, b"\xff":
            assert start(file, request=request) == errno.EINVAL
        for job, request in [(b"stats", {"depth": -1}), (b"stats", {"depth": 1 << 40}),
                             (b"stats", {"depth": "1"}), (b"optimize", {"level": 99}),
                             (b"optimize", {"excludes": [r"\Mx"]}),
                             (b"optimize", {"excludes": [1]}), (b"optimize", {"older_than_s": -1}),
                             (b"snapshot", {"dest": "a"})]:
            assert start(file, job, json.dumps(request).encode()) == 0
            assert outcome(file)[0] == errno.EINVAL
        assert start(file) == 0
        assert json.loads(outcome(file)[1])["logical_bytes"] == PAGE
        assert outcome(file, cursor=1 << 63) == (0, b"")


def test_the_command_of_an_earlier_release_still_gets_its_rows(mounted):
    (mounted.mnt / "a" / "b").mkdir(parents=True)
    with opened(mounted.mnt, os.O_RDONLY) as file:
        assert start(file, request=b'{"depth": 2}') == 0
        assert json.loads(outcome(file)[1]) == listing(mounted, 2)


def test_even_the_owners_jobs_are_limited(mounted):
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(opened(mounted.mnt, os.O_RDONLY)) for _ in range(33)]
        assert [start(file) for file in files] == [0] * 32 + [errno.EBUSY]


@pytest.mark.root
def test_a_job_is_its_users_own_and_strangers_cannot_crowd_out_the_owner(mounted):
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(opened(mounted.mnt, os.O_RDONLY)) for _ in range(21)]
        assert start(files[0]) == outcome(files[0])[0] == 0
        with acting_as(STRANGER):
            with fails_with(errno.ESRCH):
                outcome(files[0])
            assert start(files[0]) == errno.EBUSY
            assert start(files[1], b"optimize") == errno.EPERM
        started = []
        for number, file in enumerate(files[1:]):
            with acting_as(STRANGER | {"user": 100 + number // 4}):
                started.append(start(file) == 0)
        assert started == [True, True, False, False] * 4 + [False] * 4
        assert mounted.stats()["files"] == 0
    with opened(mounted.mnt, os.O_RDONLY) as file, acting_as(STRANGER):
        wait_for(lambda: start(file) == 0, "the places of closed files")
