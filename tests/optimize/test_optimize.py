"""`optimize` makes a store smaller and changes nothing that a program can see."""
import concurrent.futures
import errno
import os
import pty
import random
import signal
import subprocess
import time

import pytest

from harness.calls import fails_with, opened
from harness.commands import BINARY, MIB, PAGE, ignoring, refusal, run, wait_for
from harness.trees import (assert_same_tree, long_prose, make_tree, noise, prose, snapshot,
                           stored, walk)

DAY = 24 * 3600


def solid_pages(store, path=None):
    return store.stats(path)["pages"]["zstd"]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


@pytest.mark.sanitize
@pytest.mark.parametrize("live", [True, False])
def test_files_and_times_stay_and_a_second_run_does_nothing(mounted, live):
    def state():
        return snapshot(mounted.mnt), [os.lstat(path).st_ctime_ns for path in walk(mounted.mnt)]

    make_tree(mounted.mnt)
    expected, before = state(), mounted.stats()["stored_bytes"]
    if not live:
        mounted.unmount()
    first, stats = mounted.optimize(), mounted.stats()
    saved = first["saved_bytes"]
    assert saved["sharing"] + saved["compressing"] == before - stats["stored_bytes"] > before / 10
    assert (first["files"], first["rewritten_pages"]) == (41, stats["pages"]["zstd"])
    assert stats["dead_bytes"] <= stats["stored_bytes"] / 100
    packs = snapshot(mounted.path / "packs")
    second = mounted.optimize()
    assert (second["rewritten_pages"], second["shared_pages"]) == (0, 0)
    assert snapshot(mounted.path / "packs") == packs
    mounted.remount() if live else mounted.mount()
    assert state() == expected


def test_identical_pages_are_shared_across_and_within_files(mounted):
    top, content = mounted.mnt, noise(300 * PAGE + 17)
    files = {"one": content, "two": content, "middle": noise(PAGE, 1) + content[PAGE:9 * PAGE],
             "repeats": noise(PAGE, 2) * 200}
    for name, data in files.items():
        (top / name).write_bytes(data)
    report = mounted.optimize()
    assert report["shared_pages"] == 301 + 8 + 199
    assert report["saved_bytes"]["sharing"] == len(content) + (8 + 199) * PAGE
    stats = mounted.stats()
    assert (stats["shared_bytes"], stats["exclusive_bytes"]) == (len(content) + PAGE, PAGE)
    assert sum(pack.stat().st_size for pack in mounted.packs()) < 1.02 * stats["stored_bytes"]
    (top / "one").unlink()
    del files["one"]
    assert {path.name: path.read_bytes() for path in mounted.remount().mnt.iterdir()} == files


def test_pages_too_small_to_share_stay_so_in_a_frame(mounted):
    (mounted.mnt / "f").write_bytes(b"".join(prose(PAGE, n) + b"x" * PAGE for n in range(32)))
    assert mounted.optimize()["rewritten_pages"] == 64
    assert mounted.optimize()["shared_pages"] == 0 and mounted.stats()["dead_bytes"] == 0


def test_equal_checksums_are_not_enough(mounted):
    page = noise(PAGE)
    polynomial = int.from_bytes(bytes.fromhex("f176ec0501") + bytes(PAGE - 5), "big")
    twin = (int.from_bytes(page, "big") ^ polynomial).to_bytes(PAGE, "big")
    assert crc32c(page) == crc32c(twin)
    # A tail's checksum covers it padded with zeros.
    files = {"page": page, "twin": twin, "tail": page[:99], "padded": page[:99] + bytes(9)}
    for name, data in files.items():
        (mounted.mnt / name).write_bytes(data)
    assert mounted.optimize()["shared_pages"] == 0
    assert {path.name: path.read_bytes() for path in mounted.remount().mnt.iterdir()} == files


def test_a_new_copy_takes_the_pages_that_are_already_solid(mounted):
    top, content = mounted.mnt, prose(100 * PAGE)
    (top / "first").touch()
    (top / "second").write_bytes(content)
    mounted.optimize()
    (top / "first").write_bytes(content)
    report = mounted.optimize()
    assert (report["shared_pages"], report["rewritten_pages"]) == (100, 0)


def test_small_neighbours_share_a_frame(mounted):
    common = noise(1000)
    for number in range(64):
        (mounted.mnt / str(number)).write_bytes(common + b"%d" % number)
    mounted.optimize()
    assert mounted.stats()["stored_bytes"] < 3 * len(common)


def test_what_does_not_shrink_is_kept_and_not_tried_again(mounted):
    (mounted.mnt / "f").write_bytes(noise(100 * PAGE))

    def decoded(*flags):
        before = sum(mounted.stats()["decoded_by"].values())
        assert mounted.optimize(*flags)["rewritten_pages"] == 0
        return sum(mounted.stats()["decoded_by"].values()) - before

    assert [decoded(), decoded(), decoded("--level", 3), decoded("--level", 12)] == [100, 0, 0, 100]


def test_a_higher_level_goes_further_and_no_solid_goes_back(mounted):
    content = prose(96 * PAGE)
    (mounted.mnt / "f").write_bytes(content)
    sizes = [mounted.stats()["stored_bytes"]]
    for flags, pages in (["--level=1"], 96), (["--level", "19"], 96), (["--no-solid"], 0):
        assert mounted.optimize(*flags)["rewritten_pages"] == 96
        assert solid_pages(mounted) == pages
        sizes.append(mounted.stats()["stored_bytes"])
    assert sizes[2] < sizes[1] < sizes[0] == sizes[3]
    assert (mounted.remount().mnt / "f").read_bytes() == content


def test_a_write_to_an_optimized_file_is_one_page(mounted):
    content = bytearray(prose(64 * PAGE))
    (mounted.mnt / "f").write_bytes(content)
    mounted.optimize()
    with opened(mounted.mnt / "f") as file:
        os.pwrite(file, b"changed", 5 * PAGE + 9)
    content[5 * PAGE + 9:5 * PAGE + 16] = b"changed"
    pages = mounted.stats()["pages"]
    assert (pages["zstd"], sum(pages.values())) == (63, 64)
    assert (mounted.remount().mnt / "f").read_bytes() == content


NAMES = ["a.img", "été b.txt", "vm/disk", "vm/sub/disk", "src/vm/c.img", "src/d.txt"]


@pytest.fixture
def named(mounted):
    """Files of NAMES. solid() says which of them are now in solid runs."""
    for seed, name in enumerate(NAMES):
        (mounted.mnt / name).parent.mkdir(parents=True, exist_ok=True)
        (mounted.mnt / name).write_bytes(prose(4 * PAGE, seed))
    mounted.solid = lambda: {name for name in NAMES if solid_pages(mounted, mounted.mnt / name)}
    return mounted


def test_exclude(named, work):
    top_vm = {"vm/disk", "vm/sub/disk"}
    for patterns, skipped in [
            (["*.img"], {"a.img", "src/vm/c.img"}),
            (["vm/"], top_vm | {"src/vm/c.img"}),
            (["sub//disk", "été *"], {"vm/sub/disk", "été b.txt"}),
            (["/vm"], top_vm), (["./vm"], top_vm), ([f"{named.mnt}/vm/"], top_vm),
            ([f"{named.mnt.name}/vm/*"], top_vm), ([f"../w/{named.mnt.name}/vm"], top_vm),
            (["isk", "\udcff"], set())]:
        flags = [f"--exclude={pattern}" for pattern in patterns]
        report = named.optimize(*flags, target=f"{named.mnt.name}/", cwd=work)
        assert (named.solid(), report["skipped_files"]) == (set(NAMES) - skipped, len(skipped))
        named.optimize("--no-solid")


def test_older_than(named):
    for name, age in ("a.img", 3 * DAY), ("vm/disk", 20 * DAY):
        os.utime(named.mnt / name, (0, time.time() - age))
    for duration, solid in (("1 Year", set()), ("2w", {"vm/disk"}), ("3d1h", {"vm/disk"}),
                            ("2.5 days", {"vm/disk", "a.img"}), ("0", set(NAMES))):
        named.optimize("--older-than", duration)
        assert named.solid() == solid


def test_a_subtree_or_a_file(named):
    assert named.optimize(target=named.mnt / "src")["files"] == 2
    assert named.optimize(target=named.mnt / "a.img")["files"] == 1
    assert named.solid() == {"a.img", "src/vm/c.img", "src/d.txt"}


@pytest.mark.sanitize
def test_every_sharer_follows_unless_one_is_excluded(mounted):
    top, content = mounted.mnt, prose(200 * PAGE + 5)
    (top / "d").mkdir()
    (top / "d" / "f").write_bytes(content)
    os.link(top / "d" / "f", top / "link")
    copies = [top / f"copy{number}" for number in range(40)]
    for copy in copies:
        run("cp", top / "d" / "f", copy)
    for name in "copy39", "link":
        assert mounted.optimize("--exclude", name)["rewritten_pages"] == 0
    assert mounted.optimize(target=top / "d")["rewritten_pages"] == 201
    stats = mounted.stats()
    assert (stats["pages"]["zstd"], stats["exclusive_bytes"]) == (201, 0)
    assert sum(stats["pages"].values()) == 201
    mounted.remount()
    assert all(stored(copy) == content for copy in copies)


@pytest.mark.sanitize
def test_files_change_meanwhile(mounted):
    top, rng = mounted.mnt, random.Random(1)
    model = {str(n): bytearray(prose(150 * PAGE, n % 3)) for n in range(8)}
    for name, content in model.items():
        (top / name).write_bytes(content)

    def change():
        name, other = rng.sample(sorted(model), 2)
        at, kind = rng.randrange(len(model[name])), rng.randrange(10)
        if kind == 0:
            run("cp", top / other, top / name)
            model[name] = bytearray(model[other])
        elif kind == 1:
            (top / name).unlink()
            (top / name).write_bytes(model[name])
        else:
            patch = prose(rng.choice([10, 3 * PAGE]), at)
            with opened(top / name) as file:
                os.pwrite(file, patch, at)
            model[name][at:at + len(patch)] = patch
        assert stored(top / other) == model[other]

    def rewrite():
        """A page that changes is left alone, so the scheduler decides how many rounds it takes."""
        pages = 0
        for number, flag in enumerate(["--level=12", "--no-solid"] * 50, 1):
            pages += mounted.optimize(flag)["rewritten_pages"]
            if number >= 8 and pages > 1000:
                break
        return pages

    with concurrent.futures.ThreadPoolExecutor() as pool:
        rewritten = pool.submit(rewrite)
        while not rewritten.done():
            change()
    assert rewritten.result() > 1000
    assert {path.name: path.read_bytes() for path in mounted.remount().mnt.iterdir()} == model


def start_slowly(store, **popen):
    """Begins an optimize that takes many seconds."""
    return subprocess.Popen([BINARY, "optimize", "--level=22", store.target], **ignoring(), **popen)


@pytest.mark.parametrize("ending", ["interrupt", "kill the command", "kill the daemon"])
def test_it_can_be_stopped_and_goes_on_from_there(mounted, ending):
    (mounted.mnt / "f").write_bytes(long_prose(48 * MIB))
    expected = snapshot(mounted.mnt)
    with start_slowly(mounted, stderr=subprocess.PIPE, text=True) as command:
        wait_for(lambda: solid_pages(mounted), "the first solid run")
        assert "already running" in refusal("optimize", mounted.mnt)
        if ending == "kill the daemon":
            mounted.kill()
            assert "daemon" in command.stderr.read() and command.wait() == 1
            mounted.mount()
        elif ending == "interrupt":
            command.send_signal(signal.SIGINT)
            assert "interrupted" in command.stderr.read() and command.wait() == 1
        else:
            command.kill()
    assert 0 < mounted.optimize("--level=1")["rewritten_pages"] < 48 * MIB // PAGE
    assert solid_pages(mounted) == 48 * MIB // PAGE
    assert_same_tree(mounted.remount().mnt, expected)


@pytest.mark.parametrize("live", [True, False])
def test_a_terminal_gets_a_bar(mounted, live):
    (mounted.mnt / "f").write_bytes(long_prose(48 * MIB))
    if not live:
        mounted.unmount()
    ours, theirs = pty.openpty()
    with start_slowly(mounted, stderr=theirs) as command, open(ours, "rb", buffering=0) as screen:
        os.close(theirs)
        shown = b""
        while b"left" not in shown.partition(b"compressing [")[2]:
            shown += screen.read(1000)
        command.terminate()
        assert command.wait() == 1
    assert b"% of 48.0 MiB" in shown and b"iB/s" in shown
    assert mounted.command("optimize", "--level=1", mounted.target).stderr == ""


def test_damage_is_left_as_damage(store):
    content = prose(20 * PAGE) + noise(PAGE) + prose(20 * PAGE, 1)
    for name in "damaged", "sound":
        (store.mount().mnt / name).write_bytes(content)
        store.unmount()
        if name == "damaged":
            store.flip(noise(PAGE))
    done = store.command("optimize", store.path, status=1)
    assert "1 damaged page" in done.stderr
    (damage,) = store.verify(status=4)["damaged"]
    assert (damage["path"], damage["offset"], damage["length"]) == ("/damaged", 20 * PAGE, PAGE)
    assert (store.mount().mnt / "sound").read_bytes() == content


def test_damage_to_a_solid_run_costs_that_run(store):
    content = prose(96 * PAGE)
    (store.mount().mnt / "f").write_bytes(content)
    store.unmount()
    store.optimize()
    (pack,) = store.packs()
    store.flip(pack.read_bytes()[:64])
    (damage,) = store.verify(status=4)["damaged"]
    start, end = damage["offset"], damage["offset"] + damage["length"]
    assert end - start == 32 * PAGE
    with opened(store.mount().mnt / "f") as file:
        assert (os.pread(file, start, 0), os.pread(file, MIB, end)) == (
            content[:start], content[end:])
        with fails_with(errno.EIO):
            os.pread(file, 1, start)


@pytest.mark.root
def test_it_needs_little_free_disk(new_store, mount_other, work):
    (work / "disk").mkdir()
    disk = mount_other("-t", "tmpfs", "-o", "size=200m", "tmpfs", work / "disk")
    store, content = new_store(path=disk / "store").init(), long_prose(128 * MIB)
    (store.mount().mnt / "f").write_bytes(content)
    store.unmount()
    space = os.statvfs(disk)
    run("fallocate", "-l", space.f_bavail * space.f_frsize - 12 * MIB, disk / "filler")
    assert store.optimize("--level=1")["after_bytes"] > 2 * 12 * MIB
    assert solid_pages(store) == len(content) // PAGE
    assert (store.mount().mnt / "f").read_bytes() == content
    store.unmount()


def test_bad_use(store):
    for flag in ["--level=0", "--level=23", "--level=9x", "--older-than=7", "--older-than=-1d",
                 "--older-than=1e3d", "--older-than=", "--older-than=3 fortnights",
                 "--older-than=99999y", "--older-than=1M", "--exclude=", "--exclude=/"]:
        assert flag.partition("=")[0] in refusal("optimize", flag, store.path, status=2)
    assert "--no-solid" in refusal("optimize", "--no-solid", "--level=3", store.path, status=2)
    store.mount()
    assert "too long" in refusal("optimize", "--exclude", "x" * 20000, store.mnt)
    store.remount("ro")
    for target in store.mnt, store.path:
        assert "read-only" in refusal("optimize", target)
