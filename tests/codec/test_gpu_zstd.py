"""Solid runs that the PTX kernels encode, which tests/gpusim executes."""
import json
from pathlib import Path

import pytest

from golden.reader import FILTERED, SOLID, ZSTD, Reader
from harness.commands import PAGE, pleatfs, refusal, wait_for
from harness.gpu import (assert_holds, check_on_cpu, check_that_it_writes_solid_runs, complaints,
                         launches, save, simulated, without_gpu)
from harness.trees import prose, samples


def sources_and_a_library():
    files = {path.name: path.read_bytes()
             for path in sorted(Path("/usr/include/linux").glob("*.h"))}
    library = next(Path("/usr/lib").glob("*/libzstd.so.1"))
    return files | {"library": library.read_bytes()}


def runs_of(store, scratch):
    """The kind and the effort of each run, and the levels of all solid pages."""
    with Reader(store.path, scratch) as reader:
        runs = {tuple(row) for row in reader.db.execute("SELECT kind, effort FROM run")}
        return runs, {param for codec, param in reader.encodings() if codec == ZSTD}


def zstd_launches(log):
    """Those after the self-test, which launches each kernel twice."""
    return [name for name, _ in launches(log) if name == "zstd_frame"][2:]


@pytest.mark.sanitize
def test_the_kernels_write_solid_runs(store):
    check_that_it_writes_solid_runs("cuda", store, env=simulated())


def test_a_mount_reaches_the_ratio_of_the_cpu(new_store):
    """The files are written far faster than the device can encode them for one commit."""
    files = sources_and_a_library()

    def stats_after_writing(accel, turn=0):
        store = new_store(f"{accel}{turn}").init("--compatible")
        store.mount(f"accel={accel}", "codec=zstd:3", env=simulated(DELAY_US=5000))
        for name, data in files.items():
            (store.mnt / name).write_bytes(data)
        save(store.mnt, {"mark": b""})
        stats = store.stats()
        assert not complaints(store.log)
        check_on_cpu(store, files)
        return stats

    # When other work suddenly slows the simulator, the CPU rightly takes over a commit.
    for turn in range(3):
        stats = stats_after_writing("cuda", turn)
        share = stats["encoded_by"]["cuda"] / sum(stats["encoded_by"].values())
        if share >= 0.9:
            break
    assert share >= 0.9
    assert stats["pages"]["zstd"] >= 0.8 * sum(stats["pages"].values())
    assert 0.98 * stats["stored_bytes"] <= stats_after_writing("cpu")["stored_bytes"]


def test_a_run_records_its_level_and_is_improved_later(store, work):
    files = {"text": prose(8 * PAGE), "numbers": samples(4 * PAGE)}
    (work / "in").mkdir()

    def on_gpu(command, *args):
        log = work / "log"
        log.unlink(missing_ok=True)
        done = pleatfs(command, "--accel", "cuda", *args, env=simulated(LOG=log))
        assert not complaints(done.stderr)
        return len(zstd_launches(log))

    save(work / "in", {"text": files["text"]})
    assert on_gpu("import", "--codec", "zstd:1", work / "in", store.path) == 1
    assert runs_of(store, work / "1") == ({(SOLID, 3)}, {3})
    assert on_gpu("optimize", "--level", "3", store.path) == 0
    assert on_gpu("optimize", store.path) == 1
    assert {effort for _, effort in runs_of(store, work / "9")[0]} == {9}

    save(store.mount("accel=cpu").mnt, {"numbers": files["numbers"]})
    store.unmount()
    assert on_gpu("optimize", store.path) == 1
    assert (FILTERED, 9) in runs_of(store, work / "filtered")[0]
    assert on_gpu("optimize", "--level", "19", store.path) == 0
    assert {effort for _, effort in runs_of(store, work / "19")[0]} == {19}
    assert_holds(store.mount("accel=cpu").mnt, files)


def test_optimize_needs_the_device_that_it_is_told_to_use(store):
    assert "accel=cpu" in refusal("optimize", "--accel", "cuda", store.path, env=without_gpu())
    assert "use auto" in refusal("optimize", "--accel", "gpu", store.path, status=2)
    assert json.loads(pleatfs("optimize", "--json", "--a", store.path).stdout)["files"] == 0
    assert "accel= option" in refusal("optimize", "--accel", "cpu", store.mount().mnt)


def test_the_background_optimizer_uses_the_device(store, work):
    files = {"text": prose(8 * PAGE)}
    save(store.mount("accel=cuda", "optimize=1s", env=simulated(LOG=work / "log")).mnt, files)
    wait_for(lambda: store.stats()["pages"]["zstd"] == 8, "the optimizer", seconds=60)
    assert store.stats()["encoded_by"] == {"cpu": 0, "cuda": 16, "webgpu": 0}
    assert zstd_launches(work / "log")
    check_on_cpu(store, files)


@pytest.mark.long
def test_a_device_that_hangs_in_the_optimizer_does_not_hold_up_unmount(store, work):
    pleatfs("devices", "--accel", "cuda", env=simulated(LOG=work / "self-test"))
    launch = len(launches(work / "self-test")) + 1
    files = {"text": prose(64 * PAGE)}
    env = simulated(FAULT=f"hang@{launch}", LOG=work / "log")
    save(store.mount("accel=cpu", "optimize=off").mnt, files)
    store.unmount()
    store.mount("accel=cuda", "optimize=1s", env=env)
    wait_for(lambda: len(launches(work / "log")) == launch, "the optimizer", seconds=60)
    check_on_cpu(store, files)


@pytest.mark.parametrize("fault, kernel, words", [
    ("sticky", "zstd_link", "ILLEGAL_ADDRESS"),
    ("crash", "zstd_literals", "died"),
    ("wrong", "zstd_frame", "wrong result"),
    ("lost", "zstd_frame", "wrong result"),
])
def test_a_fault_sends_the_run_to_the_cpu(store, work, fault, kernel, words):
    pleatfs("devices", "--accel", "cuda", env=simulated(LOG=work / "log"))
    self_test = [name for name, _ in launches(work / "log")]
    launch = len(self_test) + 1 + self_test.index(kernel) - self_test.index("zstd_filter")
    files = {"text": prose(8 * PAGE)}
    store.mount("accel=cuda", "codec=zstd", env=simulated(FAULT=f"{fault}@{launch}"))
    save(store.mnt, files)
    stats = store.stats()
    assert stats["encoded_by"]["cpu"] == stats["pages"]["zstd"] == 8
    [line] = complaints(store.log)
    assert words in line
    check_on_cpu(store, files)
