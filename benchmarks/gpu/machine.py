"""What this machine has, and the variables that make up for what it lacks."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

from xsched_cuda._locate import SONAME, find_library

from benchmarks.gpu.report import check
from benchmarks.gpu.rig import ROOT, XSCHED, Rig

KIT = ROOT / "build" / "gpu-kit"
# Where containers have NVIDIA's driver mounted, no loader looks for its manifests.
NVIDIAS_MANIFESTS = {
    "VK_DRIVER_FILES": "share/vulkan/icd.d/nvidia_icd.json",
    "__EGL_VENDOR_LIBRARY_FILENAMES": "share/glvnd/egl_vendor.d/10_nvidia.json",
}
CLIENTS_PYTHON = os.environ.get("CUDA_PYTHON", sys.executable)  # with PyTorch, JAX and CuPy
LIST_CLIENTS = """
import importlib.metadata, re
names = (f"{each.name} {each.version}" for each in importlib.metadata.distributions())
print(*sorted(filter(re.compile("torch |triton |jax |cupy").match, names)), sep=", ")
"""
NVIDIAS_OPENCL = "libnvidia-opencl.so.1"


def describe(rig: Rig) -> Iterator[str]:
    yield f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    gpus = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv,noheader"]
    for command in gpus, [XSCHED, "--version"], [CLIENTS_PYTHON, "-c", LIST_CLIENTS]:
        yield check("", lambda words: rig.run(*words, limit_s=10).stdout.strip(), command).text


def appended(variable: str, folder: Path) -> dict[str, str]:
    return {variable: ":".join(filter(None, [os.environ.get(variable), str(folder)]))}


def _from_kit(folder: Path) -> dict[str, str]:
    """Only the libraries that the machine lacks are loaded from the kit."""
    (missing := folder / "lib").mkdir()
    for library in KIT.glob("lib/*.so.*"):
        if not find_library(library.name, None):
            (missing / library.name).symlink_to(library)
    places = {"PATH": KIT / "bin", "CPATH": KIT / "include", "LIBRARY_PATH": KIT / "lib"}
    variables = appended("LD_LIBRARY_PATH", missing)
    for name, place in places.items():
        variables |= appended(name, place)
    return variables


def _for_nvidia(driver: Path, folder: Path) -> dict[str, str]:
    found = {name: driver.parents[1] / path for name, path in NVIDIAS_MANIFESTS.items()}
    if driver.with_name(NVIDIAS_OPENCL).exists():
        (vendors := folder / "vendors").mkdir()
        (vendors / "nvidia.icd").write_text(f"{driver.with_name(NVIDIAS_OPENCL)}\n")
        found["OCL_ICD_VENDORS"] = vendors
    return {name: os.environ.get(name, str(path)) for name, path in found.items() if path.exists()}


def loader_variables(folder: Path) -> dict[str, str]:
    """Gives what Vulkan's and OpenCL's parts need. CUDA's clients never see any of it."""
    variables = {"XDG_RUNTIME_DIR": os.environ.get("XDG_RUNTIME_DIR", str(folder))}
    variables |= {"XDG_DATA_HOME": str(folder / "data")}  # for the manifest of our layer
    if KIT.exists():
        variables |= _from_kit(folder)
    if driver := find_library(SONAME, None):
        variables |= _for_nvidia(driver, folder)
    return variables
