"""Finds the loader, the drivers and the headers, without loading anything."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from xsched import XschedError
from xsched.build import library_paths

SONAME = "libOpenCL.so.1"
_BYTES_BEFORE_LIBRARY_NAMES = 4 << 20
_INCLUDE_FOLDERS = ("/usr/local/include", "/usr/include")


def _folders(variable: str) -> list[Path]:
    return [Path(folder) for folder in os.environ.get(variable, "").split(":") if folder]


def _is_loader(path: Path) -> bool:
    """Not a 32-bit copy, nor a shim."""
    if not os.access(path, os.R_OK) or path.is_dir():
        return False
    content = path.read_bytes()
    return content.startswith(b"\x7fELF\x02") and b"libxsched.so" not in content


def _loader_of(program: Path) -> Iterator[Path]:
    """A program may bring a loader of its own, by its run path."""
    if not os.access(program, os.R_OK):
        return
    with program.open("rb") as file:  # asking ldd about every program would take too long
        if b"libOpenCL.so" not in file.read(_BYTES_BEFORE_LIBRARY_NAMES):
            return
    import subprocess

    with_plain_libraries = {k: v for k, v in os.environ.items() if k != "LD_PRELOAD"}
    listing = subprocess.run(["ldd", program], capture_output=True, env=with_plain_libraries).stdout
    for path in re.findall(rb"libOpenCL\.so[.\d]* => (.+) \(0x", listing):
        yield Path(os.fsdecode(path))


def chosen_loader() -> Path | None:
    chosen = os.environ.get("XSCHED_OPENCL_LIB")
    if chosen and not _is_loader(Path(chosen)):
        raise XschedError(f"XSCHED_OPENCL_LIB={chosen} is not a 64-bit library: mend or unset it")
    return Path(chosen).resolve() if chosen else None


def find_loader(program: Path | None = None) -> Path | None:
    candidates = [*(_loader_of(program) if program else ()), *library_paths(SONAME)]
    found = chosen_loader() or next(filter(_is_loader, candidates), None)
    return found and found.resolve()


def has_layers(loader: Path) -> bool:
    return b"OPENCL_LAYERS" in loader.read_bytes()


def check_drivers() -> None:
    vendors = Path(
        os.environ.get("OCL_ICD_VENDORS")
        or os.environ.get("OPENCL_VENDOR_PATH")
        or "/etc/OpenCL/vendors"
    )
    # OCL_ICD_VENDORS may also name one driver, which the loader then looks for by itself.
    names_one = vendors.suffix == ".icd" or ".so" in vendors.suffixes
    if names_one or os.environ.get("OCL_ICD_FILENAMES") or chosen_loader():
        return
    if not any(vendors.glob("*.icd")):
        cure = "install your device's, or pocl-opencl-icd for the CPU"
        raise XschedError(f"there is no OpenCL driver in {vendors}: {cure}")


def find_headers() -> Path:
    """The folder that holds CL/."""
    for folder in (*_folders("CPATH"), *_folders("C_INCLUDE_PATH"), *map(Path, _INCLUDE_FOLDERS)):
        if (folder / "CL/cl_icd.h").is_file():
            return folder.absolute()
    raise XschedError("the OpenCL headers are missing: install ocl-icd-opencl-dev, or set CPATH")
