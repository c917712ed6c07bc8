"""NVIDIA's assembler accepts the kernels, and enough warps of each fit a multiprocessor."""

import re
import shutil
import subprocess
from collections import namedtuple

import pytest

from harness.commands import BUILD

MODULE = BUILD / "ptxgen" / "kernels.ptx"
BLOCK_WARPS = 4

# A multiprocessor's shared memory, what it keeps of that for each block, the unit in which it
# hands it out, and its most warps. Then the warps that we require of any kernel, and of zstd_link,
# whose hash table is large and which needs only one warp for each run.
Chip = namedtuple("Chip", "shared_bytes kept_bytes unit warps wanted wanted_of_link")
CHIPS = {
    "sm_75": Chip(64 * 1024, 0, 256, 32, wanted=4, wanted_of_link=4),
    "sm_90": Chip(228 * 1024, 1024, 128, 64, wanted=24, wanted_of_link=16),
}

pytestmark = pytest.mark.skipif(not shutil.which("ptxas"), reason="needs the CUDA toolkit's ptxas")


def round_up(value, unit):
    return -(-value // unit) * unit


def resident_warps(chip, registers, shared_bytes):
    """Both chips have four partitions of 16 Ki registers."""
    by_registers = 4 * (16384 // round_up(registers * 32, 256)) // BLOCK_WARPS
    by_shared = chip.shared_bytes // round_up(max(1, shared_bytes + chip.kept_bytes), chip.unit)
    return min(chip.warps, BLOCK_WARPS * min(by_registers, by_shared))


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
        if chip := CHIPS.get(arch):
            registers = number(r"Used (\d+) registers", report)
            shared = number(r"(\d+) bytes smem", report) if "smem" in report else 0
            warps = resident_warps(chip, registers, shared)
            print(f"{arch} {name}: {registers} registers, {shared} bytes a block, {warps} warps")
            assert warps >= (chip.wanted_of_link if name == "zstd_link" else chip.wanted), name
