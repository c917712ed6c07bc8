"""Environments that give the binary a simulated GPU, or none."""
import os

from harness.commands import BUILD

SIMULATOR = BUILD / "tests" / "gpusim"


def simulated(**settings):
    """With tests/gpusim's driver. FAULT="hang" sets GPUSIM_FAULT, and so on."""
    env = os.environ | {"LD_LIBRARY_PATH": str(SIMULATOR)}
    env.pop("CUDA_VISIBLE_DEVICES", None)
    return env | {f"GPUSIM_{name}": str(value) for name, value in settings.items()}


def without_gpu():
    """No NVIDIA GPU, even on a machine that has one."""
    return os.environ | {"CUDA_VISIBLE_DEVICES": ""}
