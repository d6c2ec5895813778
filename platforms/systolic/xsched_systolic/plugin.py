import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from xsched import Command, HwCommand, HwQueue, Meter, Platform, Shim, hookimpl


def _driver() -> Path:
    # Importing the back end to ask it would load NumPy in every `xsched run`.
    spec = find_spec("xsched_systolic_sim")
    return Path((spec and spec.origin) or "").parent / "native" / "libsystolic.so"


class SystolicPlatform(Platform):
    name = "systolic"
    max_level = 3
    simulated = True
    variables = (
        "XSCHED_SIM_DIR",
        "XSCHED_SIM_IDLE_S",
        "XSCHED_SIM_MEMORY_MIB",
        "XSCHED_SIM_PYTHON",
        "XSCHED_SIM_TOOLS",
    )
    libraries = ("libsystolic.so",)
    drivers = (("libsystolic.so", "systolic:?"),)

    def why_unavailable(self) -> str | None:
        return None if _driver().exists() else f"{_driver()} is missing: install xsched again"

    def inputs(self) -> Sequence[Path]:
        return [_driver()]

    def shims(self) -> Sequence[Shim]:
        from xsched.ports import build_shim

        shim = build_shim(
            name=self.name,
            header=_driver().with_name("systolic.h"),
            library=_driver(),
            prefix="systolic",
            port=Path(__file__).with_name("port.toml"),
        )
        return [Shim("XSCHED_SIM_TOOLS", shim.path)]  # which the driver loads by itself

    def probe(self) -> Sequence[str]:
        return [sys.executable, "-P", "-m", "xsched_systolic._probe"]

    def hw_classes(self) -> tuple[type[HwQueue], type[HwCommand]]:
        from xsched_systolic.hal import SystolicCommand, SystolicQueue

        return SystolicQueue, SystolicCommand

    def roofline(self) -> Meter:
        from xsched_systolic.roofline import SystolicMeter

        return SystolicMeter()

    def compile_flags(self) -> Sequence[str]:
        return [f"-I{_driver().parent}"]

    def link_flags(self) -> Sequence[str]:
        from xsched.ports import link_flags

        return link_flags(_driver())


@hookimpl
def xsched_platforms() -> list[Platform]:
    return [SystolicPlatform()]


@hookimpl
def xsched_commands() -> list[Command]:
    summary = "compile, run and estimate programs for the simulated systolic array"
    return [Command("systolic", summary, "xsched_systolic._command")]
