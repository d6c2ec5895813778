from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from xsched_npu_sim import NATIVE_FOLDER

from xsched import Command, HwCommand, HwQueue, Meter, Platform, Shim, hookimpl

_LIBRARY = NATIVE_FOLDER / "libnpu.so"


class NpuPlatform(Platform):
    name = "npu"
    max_level = 3
    simulated = True
    variables = ("XSCHED_SIM_DIR", "XSCHED_SIM_IDLE_S", "XSCHED_SIM_PYTHON", "XSCHED_SIM_TOOLS")
    libraries = ("libnpu.so",)
    drivers = (("libnpu.so", "npu:?"),)

    def why_unavailable(self) -> str | None:
        return None if _LIBRARY.exists() else f"{_LIBRARY} is missing: install xsched again"

    def inputs(self) -> Sequence[Path]:
        return [_LIBRARY]

    def shims(self) -> Sequence[Shim]:
        from xsched.ports import build_shim

        header, port = NATIVE_FOLDER / "npu.h", Path(__file__).with_name("port.toml")
        shim = build_shim(name="npu", header=header, library=_LIBRARY, prefix="npu_", port=port)
        return [Shim("XSCHED_SIM_TOOLS", shim.path)]  # which the driver loads by itself

    def probe(self) -> Sequence[str]:
        return [sys.executable, "-P", "-m", "xsched_npu._probe"]

    def hw_classes(self) -> tuple[type[HwQueue], type[HwCommand]]:
        from xsched_npu.hal import NpuCommand, NpuQueue

        return NpuQueue, NpuCommand

    def roofline(self) -> Meter:
        from xsched_npu.roofline import NpuMeter

        return NpuMeter()

    def compile_flags(self) -> Sequence[str]:
        return [f"-I{NATIVE_FOLDER}"]

    def link_flags(self) -> Sequence[str]:
        from xsched.ports import link_flags

        return link_flags(_LIBRARY)


@hookimpl
def xsched_platforms() -> list[Platform]:
    return [NpuPlatform()]


@hookimpl
def xsched_commands() -> list[Command]:
    summary = "build, run and trace IRON designs on a simulated XDNA NPU"
    return [Command("npu", summary, "xsched_npu._command")]
