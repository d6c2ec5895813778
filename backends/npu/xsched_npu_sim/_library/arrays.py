"""Steps that several of the shipped kernels take."""

from __future__ import annotations

from typing import Any

import numpy as np


def first(array: Any, count: Any) -> Any:
    """Return a flat view of an object's first elements."""
    if isinstance(count, int) and count > array.size:
        raise ValueError(f"it is asked for {count} elements, and the object has {array.size}")
    return array.reshape(-1)[:count]


def store(out: Any, values: Any) -> None:
    """Write results as a core does in its first modes: integers wrap, and bfloat16 rounds down."""
    if out.dtype.name == "bfloat16":
        bits = values.astype(np.float32).view(np.uint32)
        below_zero = values < 0
        values = ((bits + below_zero * np.uint32(0xFFFF)) & np.uint32(0xFFFF0000)).view(np.float32)
    out[...] = values


def widened(array: Any) -> Any:
    """Return the values at an accumulator's width."""
    return array.astype(np.int64 if array.dtype.kind in "iu" else np.float32)


def saturated(values: Any, dtype: Any) -> Any:
    return values.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)


def product(left: Any, right: Any) -> Any:
    """Multiply at an accumulator's width. Doubles are exact for 16 bits, and far faster."""
    if left.dtype.kind not in "iu":
        return left.astype(np.float32) @ right.astype(np.float32)
    wide = np.float64 if max(left.itemsize, right.itemsize) <= 2 else np.int64
    return (left.astype(wide) @ right.astype(wide)).astype(np.int64)
