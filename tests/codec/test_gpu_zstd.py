"""Solid runs that the PTX kernels encode, which tests/gpusim executes."""
from pathlib import Path

import pytest

from harness.commands import PAGE, pleatfs
from harness.gpu import (check_on_cpu, check_that_it_writes_solid_runs, complaints,
                         launches, save, simulated)
from harness.trees import prose


def sources_and_a_library():
    files = {path.name: path.read_bytes()
             for path in sorted(Path("/usr/include/linux").glob("[ab]*.h"))[:40]}
    library = next(Path("/usr/lib").glob("*/liblz4.so.1"))
    return files | {"library": library.read_bytes()}


@pytest.mark.sanitize
def test_the_kernels_write_solid_runs(store):
    check_that_it_writes_solid_runs("cuda", store, env=simulated())


def test_a_mount_reaches_the_ratio_of_the_cpu(new_store):
    files, stats = sources_and_a_library(), {}
    for accel in "cuda", "cpu":
        store = new_store(accel).init("--compatible")
        store.mount(f"accel={accel}", "codec=zstd:3", env=simulated())
        # The simulator is slow, and the CPU would take over a large commit at its deadline.
        for number, (name, data) in enumerate(files.items()):
            if number % 20 == 0:
                save(store.mnt, {"mark": b""})
            (store.mnt / name).write_bytes(data)
        save(store.mnt, {"mark": b""})
        stats[accel] = store.stats()
        assert not complaints(store.log)
        check_on_cpu(store, files)
    encoded, pages = stats["cuda"]["encoded_by"], stats["cuda"]["pages"]
    assert encoded["cuda"] >= 0.9 * sum(encoded.values())
    assert pages["zstd"] >= 0.8 * sum(pages.values())
    assert 0.98 * stats["cuda"]["stored_bytes"] <= stats["cpu"]["stored_bytes"]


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
