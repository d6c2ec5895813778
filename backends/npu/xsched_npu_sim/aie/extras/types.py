"""MLIR's spelling of types, which older designs use as `T.memref(48, T.i32())`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from xsched_npu_sim._compiler.source import dtype_name, integer
from xsched_npu_sim._design import DTYPES, INDEX, ArrayType

i8, i16, i32, i64 = (functools.partial(np.dtype, f"int{bits}") for bits in (8, 16, 32, 64))
ui8, ui16, ui32, ui64 = (functools.partial(np.dtype, f"uint{bits}") for bits in (8, 16, 32, 64))
f16, f32, f64 = (functools.partial(np.dtype, f"float{bits}") for bits in (16, 32, 64))
bf16 = functools.partial(DTYPES.__getitem__, "bfloat16")
index = functools.partial(np.dtype, INDEX)


def memref(*sizes: Any, element_type: Any = None) -> ArrayType:
    if element_type is None:
        sizes, element_type = sizes[:-1], sizes[-1]
    return ArrayType(tuple(integer(size, "a size") for size in sizes), dtype_name(element_type))
