"""The parts of a type such as `np.ndarray[(48,), np.dtype[np.int32]]`."""

from __future__ import annotations

from typing import Any

from xsched_npu_sim._compiler.source import array_type, dtype_name
from xsched_npu_sim._design import DTYPES

__all__ = [
    "np_dtype_to_mlir_type",
    "np_ndarray_type_get_dtype",
    "np_ndarray_type_get_shape",
    "v8bfp16ebs8",
    "v16bfp16ebs16",
]


class v8bfp16ebs8:
    """A block of 8 values that share an exponent."""


class v16bfp16ebs16:
    """A block of 16 values that share an exponent."""


def np_dtype_to_mlir_type(np_dtype: Any) -> Any:
    return DTYPES[dtype_name(np_dtype)]


def np_ndarray_type_get_shape(ndarray_type: Any) -> tuple[int, ...]:
    return array_type(ndarray_type).shape


def np_ndarray_type_get_dtype(ndarray_type: Any) -> Any:
    name = array_type(ndarray_type).dtype
    return {"v8bfp16ebs8": v8bfp16ebs8, "v16bfp16ebs16": v16bfp16ebs16}.get(name, DTYPES[name].type)
