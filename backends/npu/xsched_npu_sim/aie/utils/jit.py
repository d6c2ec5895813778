"""iron.jit: a call of a design's function builds the design, and runs it on the tensors given."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from xsched_npu_sim._compiler import module_text
from xsched_npu_sim._compiler.builder import Module
from xsched_npu_sim._compiler.source import mistake
from xsched_npu_sim._design import BLOCK_BYTES
from xsched_npu_sim.aie.utils.compile.jit import OPTIONS, CompilableDesign, scratch_folder
from xsched_npu_sim.aie.utils.hostruntime import (
    DefaultNPURuntime,
    KernelHandle,
    KernelResult,
    get_current_device,
)
from xsched_npu_sim.aie.utils.tensors import Tensor
from xsched_npu_sim.aie.utils.trace.config import TraceConfig

__all__ = ["CallableDesign", "jit"]


class CallableDesign:
    """A design that runs when it is called.

    If its tensors are marked In, Out or InOut, it is described once for each set of its other
    arguments. A function with no marks gets the tensors themselves, and is called every time.
    """

    def __init__(
        self,
        mlir_generator: Callable[..., Any] | CompilableDesign,
        *,
        trace_config: TraceConfig | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(mlir_generator, CompilableDesign):
            mlir_generator = CompilableDesign(mlir_generator, **options)
        self.compilable = mlir_generator
        self.trace_config = trace_config
        self._kernel_cache: dict[Hashable, tuple[Module, KernelHandle]] = {}
        functools.update_wrapper(self, self.compilable.mlir_generator, updated=())

    def __call__(self, *arguments: Any, **keywords: Any) -> tuple[KernelHandle, KernelResult]:
        design = self.compilable
        if self.trace_config and "trace_size" in design.compile_params:
            keywords = (
                {"trace_size": self.trace_config.trace_size} | design.compile_kwargs | keywords
            )
        given = design.bind(*arguments, **keywords).arguments
        key = self._key({k: v for k, v in given.items() if k not in design.tensor_params})
        if key not in self._kernel_cache or key is None:
            module = design.generate_mlir(*arguments, **keywords)
            built = module.built
            assert built
            self._kernel_cache[key] = module, KernelHandle(*built)
        module, handle = self._kernel_cache[key]
        if design.tensor_params:
            tensors = self._marked_tensors(given, module)
        else:
            tensors = [item for item in arguments if isinstance(item, Tensor)]
        if trace := self.trace_config or (design.compile_kwargs | keywords).get("trace_config"):
            trace.physical_mlir_path = str(
                module_text.save_in_project(module.text, scratch_folder())
            )
        return handle, DefaultNPURuntime.run_traced(handle, tensors, trace)

    def _key(self, values: dict[str, Any]) -> Hashable:
        """Return what tells this design from the function's others, or None if nothing can."""
        if not (self.compilable.use_cache and self.compilable.tensor_params):
            return None
        key = (get_current_device().kind, _frozen(list(values.items())))
        try:
            hash(key)
        except TypeError:
            return None
        return key

    def _marked_tensors(self, given: dict[str, Any], module: Module) -> list[Tensor]:
        names = [name for name in self.compilable.tensor_params if name in given]
        for name, type in zip(names, module.host_types, strict=False):
            tensor = given[name]
            counted = isinstance(tensor, Tensor) and type.dtype not in BLOCK_BYTES
            if counted and tensor.size != type.size:
                raise mistake(f"{name} has {tensor.size} elements, and the design takes a {type}")
        return [given[name] for name in names]

    def specialize(self, **overrides: Any) -> CallableDesign:
        """Return the design with more of its parameters, or of its options, given."""
        trace = overrides.get("trace_config", self.trace_config)
        if "trace_config" not in self.compilable.signature.parameters:
            overrides.pop("trace_config", None)
        return CallableDesign(self.compilable.specialize(**overrides), trace_config=trace)

    def compile(self, *paths: Any, **named_paths: Any) -> tuple[Path, Path]:
        return self.compilable.compile(*paths, **named_paths)

    def as_mlir(self, *arguments: Any, **keywords: Any) -> str:
        """Return the module as it prints, which is not as MLIR."""
        return str(self.compilable.generate_mlir(*arguments, **keywords))


def _frozen(value: Any) -> Any:
    """Return a value with its type, since 1 and 1.0 may make different designs."""
    return type(value), tuple(map(_frozen, value)) if type(value) in (list, tuple) else value


def jit(
    mlir_generator: Callable[..., Any] | None = None, is_placed: bool | None = None, **keywords: Any
) -> Any:
    """Make a function a CallableDesign. Keywords are its options, or values for its parameters.

    The function may use either level of the API, whatever `is_placed` says.
    """
    if mlir_generator is None:
        return functools.partial(jit, **keywords)
    options = {name: keywords.pop(name) for name in (*OPTIONS, "trace_config") if name in keywords}
    return CallableDesign(mlir_generator, compile_kwargs=keywords, **options)
