"""Registers OpenCL, and chooses how its shim gets into a program."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from xsched import Command, HwCommand, HwQueue, Meter, Platform, Shim, XschedError, hookimpl
from xsched_opencl import _locate


class OpenCL(Platform):
    name = "opencl"
    max_level = 3
    include_folder = Path(__file__).with_name("include")
    variables = ("XSCHED_OPENCL_HOLD", "XSCHED_OPENCL_LIB", "XSCHED_OPENCL_SLICE")
    drivers = (("libpocl", "cpu"), ("libRusticlOpenCL", "cpu"), ("libintelocl", "cpu"))
    is_layer = True
    # The drivers, since many a program is linked to the loader and never calls it.
    libraries = (
        *("libpocl*", "libRusticlOpenCL*", "libMesaOpenCL*", "libintelocl*", "libigdrcl*"),
        *("libamdocl*", "libnvidia-opencl*"),
    )
    way_round = "if it brings a loader that takes no layers, set XSCHED_OPENCL_LIB to that file"

    def why_unavailable(self) -> str | None:
        try:
            _locate.check_drivers()
            _locate.find_headers()
        except XschedError as error:
            return str(error)
        return None

    def inputs(self) -> Iterable[Path | str]:
        return _locate.inputs()

    def shims(self) -> Sequence[Shim]:
        return self.shims_for(None)

    def shims_for(self, program: Path | None) -> Sequence[Shim]:
        from xsched_opencl._shim import build_shim

        # Always the layer, for the loaders that programs carry with them, as PyOpenCL does.
        layer = build_shim()
        shims = [Shim("OPENCL_LAYERS", layer)]
        loader = _locate.find_loader(program)
        if chosen := _locate.chosen_loader():
            shims.append(Shim("LD_PRELOAD", chosen))
        if loader and not _locate.has_layers(loader):
            shims.append(Shim("LD_PRELOAD", layer.with_name("libxsched_opencl_attach.so")))
        return shims

    def probe(self) -> Sequence[str]:
        return [sys.executable, "-P", "-m", "xsched_opencl._tenant", "probe"]

    def hw_classes(self) -> tuple[type[HwQueue], type[HwCommand]]:
        from xsched_opencl.hal import Kernel, OpenCLQueue

        return OpenCLQueue, Kernel

    def roofline(self) -> Meter:
        from xsched_opencl.roofline import OpenCLMeter

        return OpenCLMeter()

    def link_flags(self) -> Sequence[str]:
        return ["-lOpenCL"]


@hookimpl
def xsched_platforms() -> Iterable[Platform]:
    return [OpenCL()]


@hookimpl
def xsched_commands() -> Iterable[Command]:
    return [Command("demo", "see what priority does for an urgent program", "xsched_opencl._demo")]
