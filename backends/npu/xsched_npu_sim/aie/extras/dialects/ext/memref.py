"""Loads and stores, spelt as calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

__all__ = ["global_", "load", "store"]


def global_(*_: Any, **__: Any) -> None:
    """Older designs declare the name of a shim_dma_allocation with this, which adds nothing."""


def load(array: Any, indices: Sequence[Any]) -> Any:
    return array[tuple(indices)]


def store(value: Any, array: Any, indices: Sequence[Any]) -> None:
    array[tuple(indices)] = value
