"""Registers Vulkan, and builds the implicit layer through which it gets into a program."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from xsched import HwCommand, HwQueue, Platform, Shim, XschedError, hookimpl, warn
from xsched_vulkan import _locate

_HERE = Path(__file__).parent
_FLAGS = ("-D_GNU_SOURCE", "-Wno-missing-field-initializers", "-Wno-unused-parameter")
_LOADER = "libvulkan.so"
_MANIFEST = "vulkan/implicit_layer.d/xsched.json"
_LAYER = {
    "name": _locate.LAYER,
    "type": "GLOBAL",
    "description": "xsched: priorities, shares and deadlines",
    "library_path": "../../libxsched_vulkan.so",
    # An old loader skips a layer whose version is below the program's. We pass on what is newer.
    "api_version": "1.4.0",
    "implementation_version": "1",
    "disable_environment": {"XSCHED_NO_VULKAN": "1"},
}


class Vulkan(Platform):
    name = "vulkan"
    max_level = 3
    variables = ("XSCHED_NO_VULKAN", "XSCHED_VULKAN_CUT")
    drivers = (("libvulkan_lvp", "cpu"), ("libvk_swiftshader", "cpu"))

    def why_unavailable(self) -> str | None:
        try:
            _locate.check_drivers()
            _locate.find_header()
        except XschedError as error:
            return str(error)
        return None

    def inputs(self) -> Iterable[Path | str]:
        return _locate.inputs()

    def shims(self) -> Sequence[Shim]:
        from xsched import ports

        _locate.check_layers_are_allowed()
        header = _locate.find_header()
        folder = ports.build_shim(
            name=self.name,
            header=header,
            include_dirs=[header.parents[1]],
            library=None,
            prefix="vk",
            port=_HERE / "port.toml",
            sources=sorted(_HERE.glob("shim/*.c")),
            flags=_FLAGS,
            files={_MANIFEST: json.dumps({"file_format_version": "1.1.2", "layer": _LAYER})},
        ).path
        return [Shim("XDG_CONFIG_DIRS", folder)]

    def shims_for(self, program: Path | None) -> Sequence[Shim]:
        shims = [*self.shims()]
        folder = shims[0].path
        if not program:  # for `xsched env`, whose lines would replace these variables
            return shims
        if os.environ.get("VK_IMPLICIT_LAYER_PATH"):  # with which a new loader looks nowhere else
            shims.append(Shim("VK_IMPLICIT_LAYER_PATH", folder / _MANIFEST))
        # ncnn goes round the loader if one of these is a single file. Our folder makes it a list.
        named = filter(os.environ.get, ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"))
        shims += [Shim(variable, folder) for variable in named]
        if not Path(os.environ.get("NCNN_VULKAN_DRIVER", _LOADER)).name.startswith(_LOADER):
            warn("with NCNN_VULKAN_DRIVER, ncnn is not scheduled: use VK_DRIVER_FILES instead")
        return shims

    def probe(self) -> Sequence[str]:
        return [sys.executable, "-P", "-m", "xsched_vulkan._probe"]

    def hw_classes(self) -> tuple[type[HwQueue], type[HwCommand]]:
        from xsched_vulkan.hal import Submit, VulkanQueue

        return VulkanQueue, Submit

    def link_flags(self) -> Sequence[str]:
        return ["-lvulkan"]


@hookimpl
def xsched_platforms() -> Iterable[Platform]:
    return [Vulkan()]
