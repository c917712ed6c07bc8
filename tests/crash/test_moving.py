"""An import or export that is killed, loses power, runs short of space or is raced."""
import errno
import json
import os
import random
import shutil
import signal
import subprocess

import pytest

from crash.faults import CHANGES
from harness.commands import MIB, ignoring, run, shell
from harness.moving import MOVE, bring_in, reasons, take_out
from harness.trees import assert_same_tree, make_tree, noise, prose, snapshot


@pytest.fixture
def source(work):
    (work / "source").mkdir()
    return make_tree(work / "source", files=8)


def command(store, *args, **options):
    """With so few descriptors that a small tree takes several batches."""
    return run("prlimit", "--nofile=32", store.binary, *args, **options)


def start_paused(faults, kinds, after, store, *args, ignored=()):
    faults.pause(kinds, after)
    child = subprocess.Popen([store.binary, *args], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                             text=True, **ignoring(*ignored))
    assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
    return child


def resume(child, status=1):
    child.send_signal(signal.SIGCONT)
    output = child.communicate(timeout=60)
    assert child.returncode == status, output
    return output


def test_a_move_that_is_killed_again_and_again_ends_whole(source, faulty_store, faults, work):
    store, out, before = faulty_store, work / "out", snapshot(source)
    for args in ["import", source, store.path], ["export", store.path, out]:
        kills = 0
        for step in range(0, 1000, 3):
            faults.die(CHANGES, step)
            status = command(store, *args, MOVE, status=None).returncode
            if status != -signal.SIGKILL:
                break
            kills += 1
        assert status == 0 and kills > 3
    faults.stop()
    assert_same_tree(out, before)
    assert os.listdir(source) == [] and store.stats()["files"] == 0


def test_a_move_killed_between_two_links_keeps_them_and_the_times(faulty_store, faults, work):
    source = work / "source"
    (source / "dir").mkdir(parents=True)
    (source / "dir" / "0").write_text("linked")
    for number in range(1, 20):
        os.link(source / "dir" / "0", source / "dir" / str(number))
    os.utime(source / "dir", (100, 100))
    before = snapshot(source)
    faults.only = b"source"
    faults.die(["remove"], 10)
    faulty_store.command("import", MOVE, source, faulty_store.path, status=-signal.SIGKILL)
    assert 0 < len(os.listdir(source / "dir")) < 20 and (source / "dir").stat().st_mtime != 100
    faults.stop()
    bring_in(faulty_store, source, MOVE)
    take_out(faulty_store, work / "out")
    assert_same_tree(work / "out", before)


def test_ctrl_c_leaves_no_half_file(faulty_store, faults, work):
    store, source, out = faulty_store, work / "source", work / "out"
    source.mkdir()
    (source / "a").write_text("small")
    (source / "large").write_bytes(noise(20 * MIB))
    faults.only = b"source/large"
    child = start_paused(faults, ["read"], 1, store, "import", source, store.path)
    child.send_signal(signal.SIGINT)
    assert "run this again" in resume(child)[1] and store.stats()["logical_bytes"] == 5
    assert bring_in(store, source)["copied_files"] == 1

    faults.only = b"draft"
    child = start_paused(faults, ["write"], 2, store, "export", store.path, out)
    child.send_signal(signal.SIGINT)
    assert "run this again" in resume(child)[1] and os.listdir(out) == ["a"]
    take_out(store, out)
    assert_same_tree(out, source)


def test_an_import_under_nohup_outlives_a_hangup(source, faulty_store, faults):
    faults.only = b"source"
    child = start_paused(faults, ["read"], 0, faulty_store, "import", source, faulty_store.path,
                         ignored=[signal.SIGHUP])
    child.send_signal(signal.SIGHUP)
    resume(child, status=0)
    assert bring_in(faulty_store, source)["copied_files"] == 0


def test_what_changes_after_its_copy_is_left_alone(faulty_store, faults, work):
    store, source = faulty_store, work / "source"
    source.mkdir()
    changed = ["appended", "disguised", "linked", "replaced"]
    for name in "a", *changed:
        (source / name).write_text("before")
        os.utime(source / name, (100, 100))
    faults.only = b"source"
    child = start_paused(faults, ["remove"], 0, store, "import", "--json", MOVE, source, store.path)
    shell("""echo more >>appended; printf after! >disguised; ln linked link; printf after! >new
             touch -d @100 disguised new; mv new replaced""", cwd=source)
    expected = snapshot(source)
    assert reasons(json.loads(resume(child)[0])) == {
        f"/{name}": "not moved: it changed meanwhile" for name in changed}
    assert sorted(os.listdir(source)) == sorted([*changed, "link"])
    bring_in(store, source, MOVE)
    take_out(store, work / "out")
    assert_same_tree(work / "out", expected)


def test_what_appears_during_a_move_is_reported(source, faulty_store, faults):
    faults.only = b"source"
    child = start_paused(faults, ["remove"], 0, faulty_store, "import", MOVE, source,
                         faulty_store.path)
    (source / "docs" / "late").touch()
    assert "/docs: not moved" in resume(child)[1]
    assert list(snapshot(source)) == ["docs", "docs/late"]


def test_a_copy_that_reads_back_wrong_costs_nothing(faulty_store, faults, work):
    store, source, out = faulty_store, work / "source", work / "out"
    source.mkdir()
    (source / "f").write_bytes(noise(5000))
    before = snapshot(source)
    faults.only = b"source/f"
    child = start_paused(faults, ["read"], 1, store, "import", MOVE, source, store.path)
    store.flip(noise(5000)[:100])
    assert "/f: not moved: Input/output error" in resume(child)[1]
    bring_in(store, source, MOVE)

    faults.only = b"out/f"
    child = start_paused(faults, ["read"], 0, store, "export", MOVE, store.path, out)
    (out / "f").write_bytes(noise(5000, seed=1))
    assert "did not read back the same" in resume(child)[1]
    (out / "f").unlink()
    take_out(store, out, MOVE)
    assert_same_tree(out, before)


def test_nothing_is_removed_after_a_failed_sync(source, faulty_store, faults):
    before = snapshot(source)
    faults.only = b"packs/"
    faults.fail(["sync"], 0, errno.EIO)
    assert bring_in(faulty_store, source, MOVE, status=1)["removed_files"] == 0
    assert_same_tree(source, before)


@pytest.mark.root
def test_the_destination_loses_power_and_the_source_does_not(source, store_on_disk, faults, work):
    """That is the worst case: every removal lasts, and of the copies only what was synced."""
    store, before = store_on_disk(100 * MIB), snapshot(source)
    disk, out, rng = store.disk, store.disk.top / "out", random.Random(0)

    def move_with_cuts(kinds, after, *args):
        for cuts in range(100):
            faults.die(kinds, after + cuts % 3)
            status = command(store, *args, MOVE, status=None).returncode
            disk.write_back_some(rng)
            disk.cut_power()
            disk.restart()
            if status != -signal.SIGKILL:
                break
        faults.stop()
        assert status == 0 and cuts > 1

    faults.only = b"source"
    move_with_cuts(["remove"], 2, "import", source, store.path)
    store.path = shutil.move(store.path, work / "moved")
    faults.only = b"draft"
    move_with_cuts(["write"], 1, "export", store.path, out)
    assert_same_tree(out, before)


@pytest.mark.root
def test_an_export_that_lost_power_is_mended_by_the_next(store_on_disk, faults, work):
    store, source = store_on_disk(100 * MIB), work / "source"
    disk, out = store.disk, store.disk.top / "out"
    source.mkdir()
    for number in range(200):
        (source / f"{number:03}").write_bytes(noise(90_000, number).ljust(100_000, b"\0")
                                              if number % 2 else noise(100_000, number))
    store.path = shutil.move(store.path, work / "moved")
    bring_in(store, source)
    faults.only = b"draft"
    faults.die(["write"], 100)
    store.command("export", store.path, out, status=-signal.SIGKILL)
    faults.stop()
    # Syncing any other file commits the journal, with the names and without the bytes.
    shell("touch ballast; sync ballast", cwd=disk.top)
    disk.cut_power()
    disk.restart()
    assert any(path.read_bytes() == bytes(100_000) for path in out.iterdir())
    take_out(store, out)
    assert_same_tree(out, source)


@pytest.mark.root
def test_a_move_on_a_disk_that_is_nearly_full(store_on_disk):
    store = store_on_disk(200 * MIB)
    disk, source, text = store.disk, store.disk.top / "source", prose(MIB // 4)
    (source / "twins").mkdir(parents=True)
    # The first does not fit until others have made room.
    (source / "a large one").write_bytes(noise(20 * MIB))
    for number in range(1000):
        if disk.free < 10 * MIB:
            break
        (source / f"file{number}").write_bytes(text + b"-" * MIB)
        os.link(source / f"file{number}", source / "twins" / str(number))
    before = snapshot(source)
    assert "No space left" in store.command("import", source, store.path, status=1).stderr
    bring_in(store, source, MOVE)
    assert os.listdir(source) == []
    take_out(store, source, MOVE)
    assert_same_tree(source, before)
