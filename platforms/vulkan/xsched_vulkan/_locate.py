"""Finds the drivers and the headers, without loading anything."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from xsched import XschedError
from xsched_vulkan._manifests import IMPLICIT

SONAME = "libvulkan.so.1"
# Where the loader looks for manifests: each variable, and what it stands for when it is not set.
_SEARCHED = {
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_CONFIG_DIRS": "/etc/xdg",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_DATA_DIRS": "/usr/local/share:/usr/share",
}


def _paths(variable: str, default: str = "") -> list[Path]:
    text = os.environ.get(variable) or default
    return [Path(os.path.expanduser(item)) for item in text.split(":") if item]


def _driver_folders() -> list[Path]:
    folders = [Path("/etc"), *(path for item in _SEARCHED.items() for path in _paths(*item))]
    return [folder / "vulkan/icd.d" for folder in folders]


def check_drivers() -> None:
    if named := _paths("VK_DRIVER_FILES") or _paths("VK_ICD_FILENAMES"):
        # The loader looks for a bare name in its own folders.
        if any(path.exists() or not path.is_absolute() for path in named):
            return
        raise XschedError(f"the Vulkan driver {named[0]} is missing: mend VK_DRIVER_FILES")
    has_driver = any(any(folder.glob("*.json")) for folder in _driver_folders())
    if not has_driver and not _paths("VK_ADD_DRIVER_FILES"):
        raise XschedError("there is no Vulkan driver: install your GPU's, or mesa-vulkan-drivers")


def check_layers_are_allowed() -> None:
    def names_us(variable: str) -> bool:
        patterns = os.environ.get(variable, "").lower().split(",")
        groups = ("~all~", "~implicit~")
        return any(item in groups or fnmatchcase(f"{IMPLICIT}_".lower(), item) for item in patterns)

    if "XSCHED_NO_VULKAN" in os.environ:
        raise XschedError("XSCHED_NO_VULKAN turns our layer off: unset it")
    if names_us("VK_LOADER_LAYERS_DISABLE") and not names_us("VK_LOADER_LAYERS_ALLOW"):
        cure = f"unset it, or add {IMPLICIT}* to VK_LOADER_LAYERS_ALLOW"
        raise XschedError(f"VK_LOADER_LAYERS_DISABLE turns our layer off: {cure}")


def _headers() -> list[Path]:
    folders = [*_paths("CPATH"), *_paths("C_INCLUDE_PATH")]
    folders += [sdk / "include" for sdk in _paths("VULKAN_SDK")]
    folders += [Path("/usr/local/include"), Path("/usr/include")]
    return [folder / "vulkan/vulkan_core.h" for folder in folders]


def find_header() -> Path:
    for header in _headers():
        if header.is_file() and b"#define VK_VERSION_1_3 " in header.read_bytes():
            return header.absolute()
    raise XschedError("the headers of Vulkan 1.3 are missing: install libvulkan-dev, or set CPATH")


def inputs() -> list[Path | str]:
    """Lists what the plugin goes by."""
    drivers = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES", "NCNN_VULKAN_DRIVER"]
    layers = ["VK_LOADER_LAYERS_DISABLE", "VK_LOADER_LAYERS_ALLOW", "VK_IMPLICIT_LAYER_PATH"]
    files = [*_driver_folders(), *_paths("VK_DRIVER_FILES"), *_paths("VK_ICD_FILENAMES")]
    headers: list[Path | str] = ["CPATH", "C_INCLUDE_PATH", "VULKAN_SDK", *_headers()]
    return [*_SEARCHED, *drivers, *layers, *files, *headers]
