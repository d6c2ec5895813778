"""Finds the loader, the drivers and the headers, without loading anything."""

import os
from pathlib import Path

from xsched import XschedError
from xsched.build import library_paths

SONAME = "libOpenCL.so.1"
_INCLUDE_FOLDERS = ("/usr/local/include", "/usr/include")


def _folders(variable: str) -> list[Path]:
    return [Path(folder) for folder in os.environ.get(variable, "").split(":") if folder]


def _is_loader(path: Path) -> bool:
    """Tells it from a 32-bit copy, or from a file that is missing."""
    return os.access(path, os.R_OK) and path.is_file() and path.read_bytes()[:5] == b"\x7fELF\x02"


def chosen_loader() -> Path | None:
    chosen = os.environ.get("XSCHED_OPENCL_LIB")
    if chosen and not _is_loader(Path(chosen)):
        raise XschedError(f"XSCHED_OPENCL_LIB={chosen} is not a 64-bit library: mend or unset it")
    return Path(chosen).resolve() if chosen else None


def find_loader(program: Path | None = None) -> Path | None:
    found = chosen_loader() or next(filter(_is_loader, library_paths(SONAME, program)), None)
    return found and found.resolve()


def has_layers(loader: Path) -> bool:
    return b"OPENCL_LAYERS" in loader.read_bytes()


def _vendors() -> Path:
    return Path(
        os.environ.get("OCL_ICD_VENDORS")
        or os.environ.get("OPENCL_VENDOR_PATH")
        or "/etc/OpenCL/vendors"
    )


def _names_one_driver() -> bool:
    """OCL_ICD_VENDORS may name one in place of a folder. The loader then looks for it by itself."""
    return _vendors().suffix == ".icd" or ".so" in _vendors().suffixes


def check_drivers() -> None:
    vendors = _vendors()
    if _names_one_driver() or os.environ.get("OCL_ICD_FILENAMES") or chosen_loader():
        return
    if not any(vendors.glob("*.icd")):
        cure = "install your device's, or pocl-opencl-icd for the CPU"
        raise XschedError(f"there is no OpenCL driver in {vendors}: {cure}")


def _include_folders() -> list[Path]:
    return [*_folders("CPATH"), *_folders("C_INCLUDE_PATH"), *map(Path, _INCLUDE_FOLDERS)]


def find_headers() -> Path:
    """The folder that holds CL/."""
    for folder in _include_folders():
        if (folder / "CL/cl_icd.h").is_file():
            return folder.absolute()
    raise XschedError("the OpenCL headers are missing: install ocl-icd-opencl-dev, or set CPATH")


def inputs() -> list[Path | str]:
    """Lists what the functions above go by."""
    drivers = ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH", "OCL_ICD_FILENAMES"]
    files = [_vendors(), *_folders("XSCHED_OPENCL_LIB")]
    files += [folder / "CL" for folder in _include_folders()]
    return [*drivers, "CPATH", "C_INCLUDE_PATH", *files]
