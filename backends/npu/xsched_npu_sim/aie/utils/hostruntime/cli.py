"""The main function of a design script."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from typing import Any

from xsched_npu_sim._errors import NpuError
from xsched_npu_sim.aie.iron.device import from_name
from xsched_npu_sim.aie.utils.hostruntime import get_current_device, set_current_device

__all__ = ["run_design_cli"]

Step = Callable[[Namespace], Any]


def run_design_cli(
    design: Any,
    opts: Namespace,
    *,
    compile_kwargs: Any,
    run_and_verify: Step | None = None,
    device: Any = None,
    emit_mlir: Step | None = None,
    validate: Step | None = None,
) -> None:
    """Print the design, write its files or run it, as the options of `add_compile_args` say.

    `compile_kwargs` and `device` may each be a function of the options.
    """
    paths = {
        name: getattr(opts, name, None)
        for name in ("xclbin_path", "elf_path", "full_elf_path", "pdi_path")
    }
    if paths["xclbin_path"] and not getattr(opts, "insts_path", None):
        raise NpuError("--xclbin-path needs --insts-path too")
    set_current_device(_device(device, opts))
    if validate:
        validate(opts)

    def specialized() -> Any:
        values = compile_kwargs(opts) if callable(compile_kwargs) else compile_kwargs
        return design.specialize(**values)

    if getattr(opts, "emit_mlir", False):
        if emit_mlir:
            emit_mlir(opts)
        else:
            print(specialized().as_mlir())
    elif paths["xclbin_path"] or paths["full_elf_path"]:
        specialized().compile(inst_path=getattr(opts, "insts_path", None), **paths)
    elif run_and_verify:
        run_and_verify(opts)
    else:
        raise NpuError("this script cannot run its design: give --xclbin-path and --insts-path")


def _device(given: Any, opts: Namespace) -> Any:
    if given is not None and not callable(given):
        return given
    if getattr(opts, "dev", None) is None:
        opts.dev = "npu2" if get_current_device().generation == "npu2" else "npu"
    return given(opts) if given else from_name(opts.dev)
