"""Loads, stores and views, spelt as calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xsched_npu_sim._compiler import cores
from xsched_npu_sim._compiler.source import dtype_name, natural
from xsched_npu_sim.aie.extras.types import memref

__all__ = ["global_", "load", "store", "view"]


def global_(*_: Any, **__: Any) -> None:
    """Older designs declare the name of a shim_dma_allocation with this, which adds nothing."""


def load(array: Any, indices: Sequence[Any]) -> Any:
    return array[tuple(indices)]


def store(value: Any, array: Any, indices: Sequence[Any]) -> None:
    array[tuple(indices)] = value


def view(source: Any, shape: Sequence[int], dtype: Any = None, shift: int = 0) -> cores.Array:
    """Return a part of an array, for a kernel. `shift` counts the part's own elements."""
    whole = cores.current().array(source)
    type = memref(*shape, whole.type.dtype if dtype is None else dtype_name(dtype))
    return cores.current().view(whole, natural(shift, "a shift") * type.itemsize, type)
