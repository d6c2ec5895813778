"""Loops and branches that run on the core."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from xsched_npu_sim._compiler import builder, cores
from xsched_npu_sim._compiler.source import integer, mistake
from xsched_npu_sim._design import If
from xsched_npu_sim._errors import lacking

__all__ = ["else_", "for_", "if_", "yield_"]


def for_(
    start: Any, stop: Any = None, step: Any = 1, iter_args: Any = None, insert_yield: bool = True
) -> Iterator[Any]:
    """Like `range`, but the core runs the loop, and Python runs its body once to record it.

    In the runtime sequence it is `range` itself, since every bound is known there.
    """
    if iter_args:
        raise mistake(lacking("iter_args: keep a core's values in a buffer"))
    if stop is None:
        start, stop = 0, start
    if builder.current().in_sequence:
        return iter(range(*(integer(n, "a bound of the loop") for n in (start, stop, step or 1))))
    return cores.current().loop(start, stop, 1 if step is None else step)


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
