"""Stores whose pages go through the PTX kernels, which tests/gpusim executes."""
import errno
import json
import os
import signal

import pytest

from harness.commands import BINARY, MIB, PAGE, pleatfs, refusal, wait_for
from harness.gpu import (SIMULATOR, assert_holds, check_on_cpu, check_that_a_stall_stops_no_commit,
                         check_that_it_reads_the_cpu, check_that_the_cpu_reads, complaints,
                         gpu_helpers, is_running, launches, save, simulated, stopped_helper,
                         without_gpu)
from harness.trees import noise, prose

BLOCK_PAGES = 4
BATCH_PAGES = 1024


@pytest.fixture(scope="module")
def self_test(tmp_path_factory):
    """The launches that every helper begins with."""
    log = tmp_path_factory.mktemp("gpusim") / "log"
    pleatfs("devices", "--accel", "cuda", env=simulated(LOG=log))
    return launches(log)


@pytest.mark.sanitize
def test_the_kernels_write_what_the_cpu_reads(store):
    check_that_the_cpu_reads("cuda", store, env=simulated())


@pytest.mark.sanitize
def test_the_kernels_read_what_the_cpu_wrote(store):
    check_that_it_reads_the_cpu("cuda", store, env=simulated())


def test_a_named_gpu_gets_every_batch_with_no_mount(store, work, self_test):
    pages = BATCH_PAGES + 40
    files = {"file": b"".join(noise(8, n) * (PAGE // 8) for n in range(pages))}
    (work / "in").mkdir()
    save(work / "in", files)

    def pages_through(kernel, command, *args):
        log = work / f"{command}.log"
        done = pleatfs(command, "--accel", "cuda", *args, env=simulated(LOG=log))
        assert not complaints(done.stderr)
        return BLOCK_PAGES * sum(blocks for name, blocks in launches(log)[len(self_test):]
                                 if name == kernel)
    assert pages_through("lz4_compress_warp", "import", work / "in", store.path) >= pages
    assert pages_through("lz4_decompress_warp", "verify", store.path) >= pages
    assert pages_through("lz4_decompress_warp", "export", store.path, work / "out") >= pages
    assert_holds(work / "out", files)


def test_damage_costs_its_page_and_is_not_blamed_on_the_gpu(store):
    data = prose(10 * PAGE) + noise(PAGE) + prose(60 * PAGE)
    save(store.mount("accel=cpu").mnt, {"file": data})
    store.unmount()
    store.flip(noise(PAGE)[100:164])
    store.mount("accel=cuda", env=simulated())

    [damage] = store.verify(status=4)["damaged"]
    assert (damage["path"], damage["offset"], damage["length"]) == ("/file", 10 * PAGE, PAGE)
    with open(store.mnt / "file", "rb", buffering=0) as file:
        assert file.read(10 * PAGE) == data[:10 * PAGE]
        with pytest.raises(OSError) as caught:
            file.read(PAGE)
        assert caught.value.errno == errno.EIO
        assert os.pread(file.fileno(), len(data), 11 * PAGE) == data[11 * PAGE:]
    assert store.stats()["decoded_by"]["cuda"] >= 70 and not complaints(store.log)


@pytest.mark.parametrize("fault, launch, words", [
    ("sticky", 1, "ILLEGAL_ADDRESS"),
    pytest.param("crash", 2, "died", marks=pytest.mark.sanitize),
    ("hang", 1, "stopped answering"),
    ("wrong", 6, "wrong result"),
    ("lost", 1, "wrong result"),
])
def test_a_fault_loses_nothing(store, work, self_test, fault, launch, words):
    env = simulated(FAULT=f"{fault}@{len(self_test) + launch}", FAULT_ONCE=work / "once")
    files = {"first": prose(2 * PAGE + 5)}
    save(store.mount("accel=cuda", env=env).mnt, files)
    assert store.stats()["encoded_by"]["cpu"] > 0

    later = {"later": prose(PAGE, 1)}

    def back_on_the_gpu():
        save(store.mnt, later)
        return store.stats()["encoded_by"]["cuda"]
    wait_for(back_on_the_gpu, "a restart")
    [line] = complaints(store.log)
    assert words in line
    check_on_cpu(store, files | later)


@pytest.mark.parametrize("fault", ["sticky", "wrong", "lost"])
def test_a_fault_in_verify_is_not_called_damage(store, self_test, fault):
    save(store.mount("accel=cpu").mnt, {"file": prose(5 * PAGE)})
    store.unmount()
    done = pleatfs("verify", "--json", "--accel", "cuda", store.path,
                   env=simulated(FAULT=f"{fault}@{len(self_test) + 1}"))
    assert json.loads(done.stdout)["damaged"] == [] and len(complaints(done.stderr)) == 1


def test_the_helper_holds_nothing_of_the_callers(store, work):
    """Not even its stdout, for whose end run() waits. The driver is named by a relative path."""
    env = simulated() | {"LD_LIBRARY_PATH": SIMULATOR.name}
    with open(work / "inherited", "w") as inherited:
        store.command("mount", "-o", "accel=cuda", store.path, store.mnt, env=env,
                      cwd=SIMULATOR.parent, pass_fds=[inherited.fileno()])
    save(store.mnt, {"file": prose(PAGE)})
    [helper] = gpu_helpers(store)
    held = {os.readlink(fd).split(":")[0] for fd in (helper / "fd").iterdir()}
    assert held == {"/dev/null", "socket", "/memfd"}
    assert os.readlink(helper / "cwd") == "/"
    assert store.stats()["encoded_by"]["cuda"] == 1


def test_the_helper_dies_with_the_daemon(store):
    [helper] = gpu_helpers(store.mount("accel=cuda", env=simulated()))
    store.kill()
    wait_for(lambda: not is_running(helper), "the helper's end")


def test_a_stopped_helper_dies_with_the_daemon(store):
    with stopped_helper(store.mount("accel=cuda", env=simulated())) as helper:
        store.kill()
        wait_for(lambda: not is_running(helper), "the helper's end", seconds=10)


def test_a_stopped_helper_stops_no_commit(store):
    check_that_a_stall_stops_no_commit("cuda", store, env=simulated())


def test_a_stopped_helper_holds_up_neither_a_small_read_nor_unmount(store):
    files = {"file": prose(3 * PAGE)}
    save(store.mount("accel=cpu").mnt, files)
    store.unmount()
    [helper] = gpu_helpers(store.mount("accel=cuda", env=simulated()))
    os.kill(int(helper.name), signal.SIGSTOP)
    assert_holds(store.mnt, files)
    store.unmount()
    # Whatever had waited would have met the watchdog.
    assert not complaints(store.log) and not is_running(helper)


def test_an_idle_mount_lets_go_and_survives_an_upgrade(store, public_binary):
    store.binary = public_binary
    store.mount("accel=cuda", env=simulated())
    store.binary = BINARY
    os.unlink(public_binary)
    assert gpu_helpers(store)
    wait_for(lambda: not gpu_helpers(store), "the GPU's release")

    files = {"file": prose(3 * PAGE)}

    def back_on_the_gpu():
        save(store.mnt, files)
        return store.stats()["encoded_by"]["cuda"]
    wait_for(back_on_the_gpu, "a restart")
    assert not complaints(store.log)
    check_on_cpu(store, files)


def test_a_hidden_gpu_is_one_line_and_changes_nothing(store):
    before = store.contents()
    for env in without_gpu(), simulated() | {"CUDA_VISIBLE_DEVICES": ""}:
        line = refusal("mount", "-o", "accel=cuda", store.path, store.mnt, env=env)
        assert "NVIDIA" in line and "accel=cpu" in line
    assert not store.is_mounted and store.contents() == before


def write_until(store, condition, what):
    """Bulk work, which is what makes `auto` look for a GPU."""
    large = {"large": prose(MIB) * 32}

    def written():
        save(store.mnt, large)
        return condition()
    wait_for(written, what, seconds=90)
    return large


def test_auto_never_waits_for_a_gpu_that_hangs_as_it_starts(store, work):
    log = work / "driver.log"
    small = {"small": prose(MIB)}
    save(store.mount(env=simulated(LOG=log, FAULT="hang")).mnt, small)
    assert not log.exists()

    large = write_until(store, lambda: launches(log), "a look at the GPU")
    [helper] = gpu_helpers(store)
    save(store.mnt, small)
    assert_holds(store.mnt, small | large)
    assert store.stats()["decoded_by"]["cpu"] > 0 and is_running(helper)
    store.unmount()
    assert not complaints(store.log) and not is_running(helper)


def test_auto_redoes_a_batch_that_the_gpu_sits_on(store, work, self_test):
    log = work / "driver.log"
    store.mount(env=simulated(LOG=log, FAULT=f"hang@{len(self_test) + 1}+"))
    large = write_until(store, lambda: len(launches(log)) > len(self_test), "a trial")
    assert store.stats()["encoded_by"]["cuda"] == 0
    check_on_cpu(store, large)
