"""Registers Vulkan, and builds the layer through which it gets into a program."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from xsched import HwCommand, HwQueue, Platform, Shim, XschedError, hookimpl, warn
from xsched_vulkan import _locate, _manifests

_HERE = Path(__file__).parent
_FLAGS = ("-D_GNU_SOURCE", "-Wno-missing-field-initializers", "-Wno-unused-parameter")
_OPENGL = "drew with OpenGL: with MESA_LOADER_DRIVER_OVERRIDE=zink, Zink brings that under Vulkan"


class Vulkan(Platform):
    name = "vulkan"
    max_level = 3
    variables = (
        "XSCHED_NO_VULKAN",
        "XSCHED_VULKAN_CUT",
        "XSCHED_VULKAN_LAYER",
        "XSCHED_VULKAN_SWAP",
    )
    drivers = (("libvulkan_lvp", "cpu"), ("libvk_swiftshader", "cpu"))
    is_layer = True
    libraries = ("libvulkan_*", "libvk_swiftshader*", "amdvlk*")
    way_round = (
        "a script that changes HOME or VK_ variables must call `xsched run` after that, "
        "and ncnn needs a colon after the file in VK_ICD_FILENAMES or VK_DRIVER_FILES"
    )
    other_apis = dict.fromkeys(("libEGL_*", "libGLX_*", "libOSMesa*", "*_dri.so"), _OPENGL)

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
        header, library = _locate.find_header(), f"./{_manifests.LIBRARY}"
        folder = ports.build_shim(
            name=self.name,
            header=header,
            include_dirs=[header.parents[1]],
            library=None,
            prefix="vk",
            port=_HERE / "port.toml",
            sources=sorted(_HERE.glob("shim/*.c")),
            flags=_FLAGS,
            files={_manifests.EXPLICIT_MANIFEST: _manifests.manifest(_manifests.EXPLICIT, library)},
        ).path
        if not Path(os.environ.get("NCNN_VULKAN_DRIVER", _locate.SONAME)).match("libvulkan.so*"):
            warn("with NCNN_VULKAN_DRIVER, ncnn is not scheduled: use VK_DRIVER_FILES instead")
        return _manifests.as_explicit(folder)

    def register(self, shims: Sequence[Shim], folder: Path) -> tuple[Sequence[Shim], list[Path]]:
        if _manifests.EXPLICIT_MANIFEST in os.environ.get(_manifests.CHOSEN, ""):
            return shims, []  # as after `xsched env`, or the program would get the layer twice
        return _manifests.as_implicit(shims[0].path.with_name(_manifests.LIBRARY), folder)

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
