"""iron.jit: a call of a design's function builds the design, and runs it on the tensors given."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from xsched_npu_sim._compiler.builder import Module
from xsched_npu_sim._compiler.source import mistake
from xsched_npu_sim.aie.extras.context import mlir_mod_ctx
from xsched_npu_sim.aie.utils.hostruntime import DefaultNPURuntime, KernelHandle
from xsched_npu_sim.aie.utils.tensors import Tensor


def jit(
    function: Callable[..., Any] | None = None, is_placed: bool = True, use_cache: bool = True
) -> Any:
    """Every call describes the design again, but compiles and loads only what has changed."""
    if function is None:
        return functools.partial(jit, is_placed=is_placed, use_cache=use_cache)

    @functools.wraps(function)
    def build_and_run(*arguments: Any, **keywords: Any) -> None:
        with mlir_mod_ctx() as context:
            returned = function(*arguments, **keywords)
        module = context.module if is_placed else returned
        if not (built := isinstance(module, Module) and module.built):
            wanted = "use @device" if is_placed else "return what resolve_program gives"
            raise mistake(f"with is_placed={is_placed}, {function.__name__} must {wanted}")
        tensors = [item for item in arguments if isinstance(item, Tensor)]
        handle = KernelHandle(built.xclbin, built.instructions)
        DefaultNPURuntime.run_traced(handle, tensors, keywords.get("trace_config"))

    return build_and_run
