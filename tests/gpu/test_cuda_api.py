"""gpu/cuda_api.h against the toolkit's cuda.h."""
import os
from pathlib import Path

import pytest

from harness.commands import ROOT, run

CHECK = """
#include <cuda.h>
#include "gpu/cuda_api.h"

#define SAME_VALUE(ours, theirs, value) _Static_assert((int)ours == (int)theirs, #theirs);
CUDA_CONSTANTS(SAME_VALUE)

#define SAME_TYPE(ours, symbol, ...) _Static_assert(__builtin_types_compatible_p( \\
    __typeof__(((struct cuda_api *)0)->ours), __typeof__(&symbol)), #symbol);
CUDA_FUNCTIONS(SAME_TYPE)

/* cuda.h renames a function when its meaning changes. # sees our name, and NAME() theirs. */
#define NAME(symbol) #symbol
#define SAME_NAME(ours, symbol, ...) _Static_assert(!__builtin_strcmp(#symbol, NAME(symbol)) \\
    || !__builtin_strcmp(#symbol, "cuEventElapsedTime" /* _v2 needs a 12.8 driver */), #symbol);
CUDA_FUNCTIONS(SAME_NAME)
"""


@pytest.fixture
def compile_check(tmp_path):
    # Not found from ptxas: the one on PATH may be a wrapper, far from the toolkit.
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")).resolve()

    def compile_c(source):
        return run("cc", "-fsyntax-only", "-D_GNU_SOURCE", "-I", tmp_path, "-I", ROOT,
                   "-I", toolkit / "include", "-xc", "-", input=source, status=None, cwd=tmp_path)

    if compile_c("#include <cuda.h>").returncode:
        pytest.skip(f"needs cuda.h from the CUDA toolkit, not found in {toolkit}; set CUDA_HOME")

    def check(header):
        (tmp_path / "gpu").mkdir()
        (tmp_path / "gpu" / "cuda_api.h").write_text(header)
        return compile_c(CHECK)
    return check


HEADER = (ROOT / "gpu" / "cuda_api.h").read_text()


def test_prototypes_and_constants_match(compile_check):
    done = compile_check(HEADER)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("right, wrong, named", [
    ("COMPUTE_MODE, 20", "COMPUTE_MODE, 21", "CU_DEVICE_ATTRIBUTE_COMPUTE_MODE"),
    ("cuMemAlloc_v2, cuda_address *, size_t", "cuMemAlloc_v2, cuda_address *, int",
     "cuMemAlloc_v2"),
    ("cuMemFree_v2", "cuMemFree", "cuMemFree"),
])
def test_a_planted_mistake_is_caught(compile_check, right, wrong, named):
    assert f'"{named}"' in compile_check(HEADER.replace(right, wrong)).stderr
