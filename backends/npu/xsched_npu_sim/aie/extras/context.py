"""The context in which a placed design is written."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from xsched_npu_sim._compiler.builder import Module, module_in_use

__all__ = ["mlir_mod_ctx"]


class _Context(NamedTuple):
    module: Module


@contextlib.contextmanager
def mlir_mod_ctx() -> Iterator[_Context]:
    context = _Context(Module())
    token = module_in_use.set(context.module)
    try:
        yield context
    finally:
        module_in_use.reset(token)
