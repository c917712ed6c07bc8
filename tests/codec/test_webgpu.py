"""accel=webgpu, on whichever adapter there is: lavapipe where there is no GPU."""
import json
import os
import signal

import pytest

from harness.commands import PAGE, pleatfs, refusal
from harness.gpu import (check_on_cpu, check_that_a_stall_stops_no_commit,
                         check_that_it_reads_the_cpu, check_that_it_writes_solid_runs,
                         check_that_the_cpu_reads, complaints, gpu_helpers, real_files, save)
from harness.trees import prose

# The first use of lavapipe compiles the shaders.
PATIENCE = 330
pytestmark = pytest.mark.timeout(PATIENCE + 60)

NO_ADAPTER = {"VK_ICD_FILENAMES": "/nonexistent", "VK_DRIVER_FILES": "/nonexistent"}


def listed(**options):
    report = pleatfs("devices", "--json", "--accel", "webgpu", timeout=PATIENCE, **options)
    (device,) = [device for device in json.loads(report.stdout)["devices"]
                 if device["accel"] == "webgpu"]
    return device


@pytest.fixture(scope="module", autouse=True)
def adapter():
    """An adapter that is present but gives wrong answers is a failure, not a reason to skip."""
    device = listed()
    if device["name"] is None and device["error"].startswith(
            ("built without", "no library", "no Vulkan adapter")):
        pytest.skip(device["error"])
    assert device["works"], device["error"]
    return device


def test_the_shaders_write_what_the_cpu_reads(store):
    check_that_the_cpu_reads("webgpu", store)


def test_the_shaders_write_solid_runs(store):
    check_that_it_writes_solid_runs("webgpu", store)


def test_the_shaders_read_what_the_cpu_wrote(store):
    check_that_it_reads_the_cpu("webgpu", store)


def test_the_cpu_takes_over_from_a_dead_helper(store):
    files = {"file": prose(5 * PAGE)}
    [helper] = gpu_helpers(store.mount("accel=webgpu"))
    os.kill(int(helper.name), signal.SIGKILL)
    save(store.mnt, files)
    assert store.stats()["encoded_by"]["cpu"] > 0
    [line] = complaints(store.log)
    assert "webgpu" in line and "died" in line
    check_on_cpu(store, files)


@pytest.mark.long
def test_a_stopped_helper_stops_no_commit(store):
    check_that_a_stall_stops_no_commit("webgpu", store)


def test_a_missing_adapter_is_named(store):
    env = os.environ | NO_ADAPTER
    before = store.contents()
    assert "Vulkan" in refusal("mount", "-o", "accel=webgpu", store.path, store.mnt, env=env)
    assert not store.is_mounted and store.contents() == before
    assert "Vulkan" in listed(env=env)["error"]


def test_auto_passes_over_software(adapter):
    assert adapter["software"] == ("llvmpipe" in adapter["name"])
    assert adapter["software"] == ("software" in (adapter["passed_over"] or ""))


def test_bench_includes_the_adapter(adapter, work):
    (work / "counts").write_bytes(real_files()["counts"])
    report = pleatfs("bench", "--json", "--accel", "webgpu", work / "counts", timeout=PATIENCE)
    rows = [row for row in json.loads(report.stdout)["results"] if row["accel"] == "webgpu"]
    assert {(row["codec"], row["scope"]) for row in rows} == {
        (codec, scope) for codec in ("lz4", "rze", "numeric", "auto", "zstd:3", "zstd:9")
        for scope in ("host", "kernel")}
    assert {row["name"] for row in rows} == {adapter["name"]}
    assert all(row["ratio"] > 1.5 for row in rows if row["codec"] == "numeric")
