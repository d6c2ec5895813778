"""Functions that cores call. Each is traced again at every call, as if inlined."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xsched_npu_sim.aie.dialects.aie import call

__all__ = ["call", "func"]


def func(function: Callable[..., Any] | None = None, *, emit: bool = False) -> Any:
    return func if function is None else function
