"""Finds the driver and its header, without loading anything."""

import contextlib
import os
import re
import sys
from pathlib import Path

from xsched import XschedError
from xsched.build import library_paths

SONAME = "libcuda.so.1"
NVML_SONAME = "libnvidia-ml.so.1"
_ELF_64 = b"\x7fELF\x02"
_OLDEST_HEADER = 12000
_TOOLKITS = ("/usr/local/cuda", "/opt/cuda", "/usr")
# Where NVIDIA's packages on PyPI put it, for CUDA 13 and for 12.
_IN_PACKAGES = ("nvidia/cu13/include", "nvidia/cuda_runtime/include")


def _head(path: Path) -> bytes:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(1 << 18)
    return b""


def find_library(soname: str, program: Path | None) -> Path | None:
    paths = library_paths(soname, program)
    return next((path.absolute() for path in paths if _head(path).startswith(_ELF_64)), None)


def find_driver(program: Path | None = None) -> Path:
    if not (driver := find_library(SONAME, program)):
        raise XschedError(f"{SONAME} is missing: install NVIDIA's driver")
    return driver


def _version(header: Path) -> int:
    found = re.search(rb"#define CUDA_VERSION (\d+)", _head(header))
    return int(found[1]) if found else 0


def _headers() -> list[Path]:
    toolkits = [*filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH"))), *_TOOLKITS]
    folders = [Path(toolkit, "include") for toolkit in toolkits]
    folders += [Path(folder) for folder in os.environ.get("CPATH", "").split(":") if folder]
    folders += [Path(site, inside) for site in sys.path if site for inside in _IN_PACKAGES]
    return [folder / "cuda.h" for folder in folders]


def inputs() -> list[Path | str]:
    """Lists what `find_header` goes by."""
    return ["CUDA_HOME", "CUDA_PATH", "CPATH", *_headers()]


def find_header() -> Path:
    """The newest, since a function that it does not declare is not scheduled."""
    if chosen := os.environ.get("XSCHED_CUDA_HEADER"):
        if _version(Path(chosen)) < _OLDEST_HEADER:
            cause = f"XSCHED_CUDA_HEADER={chosen} is not the cuda.h of CUDA 12 or later"
            raise XschedError(f"{cause}: mend or unset it")
        return Path(chosen).absolute()
    header = max(_headers(), key=_version)
    if _version(header) < _OLDEST_HEADER:
        cure = "pip install nvidia-cuda-runtime, or set CUDA_HOME"
        raise XschedError(f"the cuda.h of CUDA 12 or later is missing: {cure}")
    return header.absolute()
