"""NVIDIA's assembler accepts the kernels, and enough warps of each fit a multiprocessor."""

import re
import shutil
import subprocess

import pytest

from harness.commands import BUILD

MODULE = BUILD / "ptxgen" / "kernels.ptx"
BLOCK_WARPS = 4

pytestmark = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs the CUDA toolkit's ptxas")


def round_up(value, unit):
    return -(-value // unit) * unit


def h100_warps(registers, shared_bytes):
    """Four partitions of 16 Ki registers, 228 KiB with 1 KiB kept for each block, 64 warps."""
    by_registers = 4 * (16384 // round_up(registers * 32, 256)) // BLOCK_WARPS
    by_shared = 228 * 1024 // round_up(shared_bytes + 1024, 128)
    return min(64, BLOCK_WARPS * min(by_registers, by_shared))


def number(pattern, report):
    return int(re.search(pattern, report)[1])


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_kernels_assemble_without_spills(arch, tmp_path):
    command = ["ptxas", "-v", "--warning-as-error", f"-arch={arch}", MODULE, "-o", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    parts = re.split(r"Compiling entry function '(\w+)'", done.stderr)
    reports = dict(zip(parts[1::2], parts[2::2]))
    assert "lz4_compress_warp" in reports
    assert set(reports) == set(re.findall(r"\.entry (\w+)", MODULE.read_text()))

    for name, report in reports.items():
        assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report, name
        if arch == "sm_90":
            registers = number(r"Used (\d+) registers", report)
            shared = number(r"(\d+) bytes smem", report) if "smem" in report else 0
            warps = h100_warps(registers, shared)
            print(f"{name}: {registers} registers, {shared} shared bytes a block, {warps} warps")
            assert warps >= 24, name
