"""Loops and branches that run on the core."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from xsched_npu_sim._compiler import cores
from xsched_npu_sim._compiler.source import mistake
from xsched_npu_sim._design import If

__all__ = ["else_", "for_", "if_", "yield_"]


def for_(start: Any, stop: Any = None, step: Any = 1) -> Iterator[cores.Value]:
    """Like `range`, but the core runs the loop, and Python runs its body once to record it."""
    if stop is None:
        start, stop = 0, start
    return cores.current().loop(start, stop, step)


def yield_(results: Sequence[Any] = ()) -> None:
    """Older designs end each loop body with this."""
    if results:
        raise mistake("a loop cannot carry values: keep them in a buffer")


@contextlib.contextmanager
def if_(condition: Any, hasElse: bool = True) -> Iterator[If]:
    core = cores.current()
    branch = If(core.value(condition, "bool").register, [], [])
    core.add(branch)
    with core.branch(branch.body):
        yield branch


def else_(branch: If) -> contextlib.AbstractContextManager[None]:
    return cores.current().branch(branch.otherwise)
