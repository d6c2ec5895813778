"""The parts of a type such as `np.ndarray[(48,), np.dtype[np.int32]]`."""

from __future__ import annotations

from typing import Any

from xsched_npu_sim._compiler.source import array_type
from xsched_npu_sim._design import DTYPES

__all__ = ["np_ndarray_type_get_dtype", "np_ndarray_type_get_shape"]


def np_ndarray_type_get_shape(ndarray_type: Any) -> tuple[int, ...]:
    return array_type(ndarray_type).shape


def np_ndarray_type_get_dtype(ndarray_type: Any) -> Any:
    return DTYPES[array_type(ndarray_type).dtype].type
