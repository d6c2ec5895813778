"""A core's calls of external kernels, which are compiled C++ or else NumPy stand-ins."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Sequence
from typing import Any

from xsched_npu_sim import _design
from xsched_npu_sim._compiler import builder, cores, search, source
from xsched_npu_sim._compiler.routines import Definition, Parameter, trace_routine
from xsched_npu_sim._compiler.source import mistake, where
from xsched_npu_sim._errors import warn
from xsched_npu_sim._library import DEFINITIONS


class external_func:
    """`link_with` names its object file. In older designs the core names it."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[Any],
        outputs: Any = None,
        visibility: str = "private",
        link_with: str | None = None,
        link_with_mode: str | None = None,
    ) -> None:
        source.refuse_options("external_func", {"outputs": outputs})
        if len(inputs) > _design.MAX_KERNEL_ARGUMENTS:
            raise mistake(f"a kernel takes at most {_design.MAX_KERNEL_ARGUMENTS} arguments")
        self.name = name
        self.link_with = link_with
        self._inputs = [
            source.array_type(item) if source.is_array_type(item) else source.dtype_name(item)
            for item in inputs
        ]

    def __call__(self, *arguments: Any) -> None:
        core, design = cores.current(), builder.current()
        if len(arguments) != len(self._inputs):
            raise mistake(f"{self.name} takes {len(self._inputs)} arguments, not {len(arguments)}")
        bound = [self._bind(core, *pair) for pair in zip(self._inputs, arguments, strict=True)]
        registers = [register for register, _ in bound]
        if object_file := self._object_file(design, self.link_with or core.link_with):
            parameters = tuple(item if isinstance(item, str) else None for item in self._inputs)
            kernel, kernels = (
                _design.Kernel(self.name, object_file, parameters),
                design.design.kernels,
            )
            if kernel not in kernels:
                kernels.append(kernel)
            core.add(_design.Invoke(kernels.index(kernel), registers, where()))
        else:
            routine = self._routine(design, [parameter for _, parameter in bound])
            core.add(_design.Call(routine, registers, where()))

    def _object_file(self, design: builder.Builder, link_with: str) -> str | None:
        """None if NumPy stands in."""
        if self.name in DEFINITIONS and DEFINITIONS[self.name].own:
            return None
        if given := search.current().object_named(link_with):
            return str(given)
        if builder.Module.for_aiecc and link_with:
            return link_with
        key = (self.name, link_with)
        if key not in design.kernel_objects:
            found = search.current().find(self.name, link_with, design.design.generation)
            design.kernel_objects[key] = found.name if found else None
            if found:
                design.objects[found.name] = found.content
            elif self.name in DEFINITIONS:
                warn(
                    f"no C++ source was found for {self.name!r}, so the simulator's NumPy function "
                    "of that name stands in, and may compute something else: give --source, or "
                    "use `xsched npu make`"
                )
        return design.kernel_objects[key]

    def _definition(self) -> Definition:
        if self.name not in DEFINITIONS:
            near = difflib.get_close_matches(self.name, DEFINITIONS, 1)
            raise mistake(
                "there is no C++ source, and no NumPy function is bound to the kernel "
                + repr(self.name)
                + (f" (the nearest is {near[0]!r})" if near else "")
                + ": give --source FILE.cc or --kernels FILE.py, or use `xsched npu make`"
            )
        return DEFINITIONS[self.name]

    def _routine(self, design: builder.Builder, parameters: list[Parameter]) -> int:
        definition = self._definition()
        key = (self.name, definition, *map(repr, parameters))
        if key not in design.routine_numbers:
            design.routine_numbers[key] = len(design.design.routines)
            design.design.routines.append(trace_routine(self.name, definition, parameters))
        return design.routine_numbers[key]

    def _bind(
        self, core: cores.CoreTracer, declared: _design.ArrayType | _design.DtypeName, argument: Any
    ) -> tuple[int, Parameter]:
        if isinstance(declared, str):
            value = core.value(argument, declared)
            return value.register, declared if value.constant is None else value.constant
        if not (hasattr(argument, "number") or isinstance(argument, cores.Array)):
            raise mistake(f"{self.name} takes a {declared} here, not {type(argument).__name__}")
        array = core.array(argument)
        if (array.type.size, array.type.dtype) != (declared.size, declared.dtype):
            raise mistake(f"{self.name} is declared with a {declared}, and given a {array.type}")
        return array.register, array.type


def call(function: Callable[..., Any], arguments: Sequence[Any] = ()) -> Any:
    return function(*arguments)
