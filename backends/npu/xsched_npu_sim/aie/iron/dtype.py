"""The short names of element types, as in a kernel's name."""

from __future__ import annotations

from typing import Any

from xsched_npu_sim._compiler.source import dtype_name, mistake
from xsched_npu_sim._design import DTYPES

__all__ = ["dtype_to_str", "str_to_dtype"]

_NAMES = {"i8": "int8", "i16": "int16", "i32": "int32", "bf16": "bfloat16", "f32": "float32"}


def str_to_dtype(dtype_str: str) -> Any:
    if dtype_str not in _NAMES:
        raise mistake(f"{dtype_str!r} is none of {', '.join(_NAMES)}")
    return DTYPES[_NAMES[dtype_str]].type


def dtype_to_str(dtype: Any) -> str:
    for short, name in _NAMES.items():
        if name == dtype_name(dtype):
            return short
    raise mistake(f"{dtype_name(dtype)} has no short name")
