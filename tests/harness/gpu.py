"""A simulated GPU or none, the helper process, and files that give every kernel work."""
import contextlib
import os
import signal
import time
from pathlib import Path

from harness.commands import BUILD, MIB, PAGE, wait_for
from harness.store import holders
from harness.trees import noise, prose, samples, stored

SIMULATOR = BUILD / "tests" / "gpusim"


def simulated(**settings):
    """With tests/gpusim's driver. FAULT="hang" sets GPUSIM_FAULT, and so on."""
    env = os.environ | {"LD_LIBRARY_PATH": str(SIMULATOR)}
    for name in "CUDA_VISIBLE_DEVICES", "PLEATFS_GPU_DEBUG":
        env.pop(name, None)
    return env | {f"GPUSIM_{name}": str(value) for name, value in settings.items()}


def launches(log):
    """The kernel and the number of blocks of each launch in the simulator's log."""
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [(words[2], int(words[3])) for words in map(str.split, lines) if words[1] == "launch"]


def without_gpu():
    """No NVIDIA GPU, even on a machine that has one."""
    return os.environ | {"CUDA_VISIBLE_DEVICES": ""}


def gpu_helpers(store):
    """The /proc directories of the helper processes of a store's daemon."""
    daemons = holders(store.path / "lock")
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            name, fields = (process / "stat").read_text(errors="replace").rsplit(")", 1)
            if name.endswith("(pleatfs-gpu") and int(fields.split()[1]) in daemons:
                found.append(process)
    return found


def is_running(process):
    with contextlib.suppress(OSError):
        return (process / "stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    return False


@contextlib.contextmanager
def stopped_helper(store):
    [helper] = gpu_helpers(store)
    handle = os.pidfd_open(int(helper.name))
    signal.pidfd_send_signal(handle, signal.SIGSTOP)
    try:
        yield helper
    finally:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        os.close(handle)


def complaints(log):
    """The lines that say that the CPU took over."""
    return [line for line in log.splitlines() if "using the CPU" in line]


def real_files():
    """Headers, a program of more than one read-ahead, and a file that each other codec wins."""
    files = {path.name: path.read_bytes()
             for path in sorted(Path("/usr/include/linux").glob("a*.h"))[:12]}
    return files | {
        "program": Path("/bin/bash").read_bytes()[:70 * PAGE + 1],
        "counts": b"".join((n * n).to_bytes(4, "little") for n in range(5000)),
        "sparse": b"".join(noise(4, n) + bytes(28) for n in range(500)),
        "noise": noise(9000),
    }


def pages_of(files):
    """Those that are not holes."""
    return sum(any(data[at:at + PAGE]) for data in files.values()
               for at in range(0, len(data), PAGE))


def save(folder, files):
    for name, data in files.items():
        with open(folder / name, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())


def assert_holds(folder, files):
    for name, data in files.items():
        assert stored(folder / name) == data, name


def check_on_cpu(store, files):
    store.remount("accel=cpu")
    assert_holds(store.mnt, files)
    assert store.verify()["damaged"] == []


def check_that_the_cpu_reads(accel, store, **popen):
    """The device encodes every page of real files, with each codec."""
    files = real_files()
    store.mount(f"accel={accel}", **popen)
    # A software device is slow, and the CPU would take over a large commit at its deadline.
    for name, data in files.items():
        with open(store.mnt / name, "wb", buffering=0) as file:
            for at in range(0, len(data), 8 * PAGE):
                file.write(data[at:at + 8 * PAGE])
                os.fsync(file.fileno())
    stats = store.stats()
    assert stats["encoded_by"][accel] >= pages_of(files) and stats["encoded_by"]["cpu"] == 0
    assert all(stats["pages"][codec] for codec in ("lz4", "rze", "numeric", "raw"))
    assert not complaints(store.log)
    check_on_cpu(store, files)


def check_that_it_writes_solid_runs(accel, store, **popen):
    """The device makes a frame as data is written, and then a better one and a filtered one."""
    files = {"header": Path("/usr/include/linux/bpf.h").read_bytes()[:9 * PAGE]}
    save(store.mount(f"accel={accel}", "codec=zstd:3", "optimize=off", **popen).mnt, files)
    assert store.stats()["pages"]["zstd"] == 9
    assert store.optimize()["rewritten_pages"] == 9

    numbers = {"numbers": samples(5 * PAGE + 3)}
    save(store.mnt, numbers)
    store.optimize()
    stats = store.stats()
    assert stats["pages"]["zstd"] == 9 + 6
    assert stats["encoded_by"][accel] >= 2 * (9 + 6) and stats["encoded_by"]["cpu"] == 0
    assert not complaints(store.log)
    check_on_cpu(store, files | numbers)


def check_that_a_stall_stops_no_commit(accel, store, **popen):
    """What is older than the promised five seconds survives a kill, and the helper does not."""
    files = {"file": prose(MIB) * 6}
    with stopped_helper(store.mount(f"accel={accel}", **popen)) as helper:
        (store.mnt / "file").write_bytes(files["file"])
        time.sleep(6)
        store.kill()
        assert_holds(store.mount("accel=cpu").mnt, files)
        wait_for(lambda: not is_running(helper), "the helper's end", seconds=10)


def check_that_it_reads_the_cpu(accel, store, **popen):
    """The device decodes all of the CPU's pages for verify, and some for large reads."""
    files = real_files()
    save(store.mount("accel=cpu").mnt, files)
    store.unmount()
    store.mount(f"accel={accel}", **popen)
    assert store.verify()["damaged"] == []
    verified = store.stats()["decoded_by"]
    assert verified[accel] == pages_of(files) and verified["cpu"] == 0
    assert_holds(store.mnt, files)
    assert store.stats()["decoded_by"][accel] > verified[accel]
    assert not complaints(store.log)
