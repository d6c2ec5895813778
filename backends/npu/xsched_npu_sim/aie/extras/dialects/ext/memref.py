"""Loads and stores, spelt as calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

__all__ = ["load", "store"]


def load(array: Any, indices: Sequence[Any]) -> Any:
    return array[tuple(indices)]


def store(value: Any, array: Any, indices: Sequence[Any]) -> None:
    array[tuple(indices)] = value
