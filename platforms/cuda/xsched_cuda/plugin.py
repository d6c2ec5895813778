"""Registers CUDA, and builds the shims for its driver and for NVML."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from xsched import HwCommand, HwQueue, Platform, Shim, XschedError, hookimpl
from xsched_cuda import _locate

_HERE = Path(__file__).parent


class Cuda(Platform):
    name = "cuda"
    opt_in = "it has met only a stand-in driver"
    include_folder = _HERE / "include"
    libraries = ("libcuda.so*",)
    is_loaded_unused = True  # by every process that imports PyTorch
    way_round = "keep xsched's entries in LD_PRELOAD"
    variables = ("XSCHED_CUDA_HEADER",)

    def why_unavailable(self) -> str | None:
        missing = []
        for find in (_locate.find_driver, _locate.find_header):
            try:
                find()
            except XschedError as error:
                missing.append(str(error))
        return "; ".join(missing) or None

    def inputs(self) -> Iterable[Path | str]:
        return _locate.inputs()

    def shims(self) -> Sequence[Shim]:
        return self.shims_for(None)

    def shims_for(self, program: Path | None) -> Sequence[Shim]:
        from xsched.ports import build_shim

        shim = build_shim(
            name=self.name,
            header=_locate.find_header(),
            library=_locate.find_driver(program),
            prefix="cu",
            port=_HERE / "port.toml",
            sources=sorted(_HERE.glob("shim/*.c")),
            defines=["__CUDA_API_VERSION_INTERNAL"],  # declares every variant of each function
            flags=["-O1"],  # -O2 is slow to compile 700 wrappers, and -Og slows each launch
        )
        if not (nvml := _locate.find_library(_locate.NVML_SONAME, program)):
            return [shim]
        header, source = _HERE / "nvml" / "api.h", _HERE / "nvml" / "sizes.c"
        sizes = build_shim(
            name="nvml", header=header, library=nvml, prefix="nvml", sources=[source]
        )
        return [shim, sizes]

    def probe(self) -> Sequence[str]:
        return [sys.executable, "-P", "-m", "xsched_cuda._probe"]

    def hw_classes(self) -> tuple[type[HwQueue], type[HwCommand]]:
        from xsched_cuda.hal import CudaQueue, Kernel

        return CudaQueue, Kernel

    def compile_flags(self) -> Sequence[str]:
        return [f"-I{_locate.find_header().parent}"]

    def link_flags(self) -> Sequence[str]:
        return [f"-L{_locate.find_driver().parent}", f"-l:{_locate.SONAME}"]


@hookimpl
def xsched_platforms() -> Iterable[Platform]:
    return [Cuda()]
