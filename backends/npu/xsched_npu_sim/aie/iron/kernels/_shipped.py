"""What the factories share: a kernel that the simulator ships, and the checks of its options."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from xsched_npu_sim._compiler import builder, gcc
from xsched_npu_sim._compiler.routines import Definition
from xsched_npu_sim._compiler.source import dtype_name, integer, mistake
from xsched_npu_sim._design import DTYPES
from xsched_npu_sim._library import DEFINITIONS
from xsched_npu_sim.aie.iron.kernel import ExternalFunction, Kernel

FIXED_TILE = 1024
"""mlir-aie's kernels on bfloat16 have this size built in."""
_C_TYPES = {"bfloat16": "bfloat16", "float32": "float"}


class Shipped(ExternalFunction):
    """A NumPy kernel, where mlir-aie would compile one of its own."""

    mac_dims: tuple[int, int, int]
    zero: Kernel

    def __init__(
        self, name: str, arg_types: Sequence[Any], definition: Definition | None = None
    ) -> None:
        super().__init__(name, source_string="", arg_types=arg_types)
        self._own_definition = definition

    def _object_file(self, design: builder.Builder, link_with: str) -> None:
        return None

    def _definition(self) -> Definition:
        bound = DEFINITIONS.get(self.name)
        is_the_users = bound is not None and bound.own
        return (None if is_the_users else self._own_definition) or super()._definition()


def on_the_cascade(name: str, arg_types: Sequence[Any], **macros: Any) -> Any:
    """Return a kernel of cxx/library/cascade.cc. A macro that is a dtype names its type in C."""
    flags = [f"-D{macro}={_in_c(value)}" for macro, value in macros.items()]
    path = gcc.CXX_FOLDER / "library" / "cascade.cc"
    return ExternalFunction(name, source_file=path, arg_types=arg_types, compile_flags=flags)


def _in_c(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return _C_TYPES.get(value.name, f"{value.name}_t")
    return value


def array(size: Any, dtype: Any) -> Any:
    element = DTYPES[dtype_name(dtype)].type
    return np.ndarray[(integer(size, "a size"),), np.dtype[element]]  # type: ignore[misc, valid-type]


def integers(count: int) -> list[Any]:
    return [np.int32] * count


def one_of(dtype: Any, names: Collection[str]) -> str:
    """Return the dtype's name, if the kernel exists for it."""
    if (name := dtype_name(dtype)) not in names:
        raise mistake(f"this kernel takes {' or '.join(names)}, and not {name}")
    return name


def fixed_tile(tile_size: int) -> Any:
    if tile_size != FIXED_TILE:
        raise mistake(f"this kernel's tile_size is {FIXED_TILE}, and not {tile_size}")
    return array(FIXED_TILE, "bfloat16")


def unit(vectorized: bool) -> str:
    return "vector" if vectorized else "scalar"
