"""Loops over the rows of an image, for a Worker's function.

`do_kernel` gets the objects and then the weights, which are None unless `of_wts` brings them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from xsched_npu_sim.aie.iron.controlflow import range_

Step = Callable[..., Any]


@contextlib.contextmanager
def _holding(*ends: Any) -> Iterator[list[Any]]:
    yield [end and end.acquire(1) for end in ends]
    for end in filter(None, ends):
        end.release(1)


def _each_object(ends: list[Any], count: int, do_kernel: Step, of_wts: Any) -> None:
    with _holding(of_wts) as weights:
        for _ in range_(count):
            with _holding(*ends) as objects:
                do_kernel(*objects, *weights)


def row_at_a_time(
    of_in: Any, of_out: Any, *, n_rows: int, do_kernel: Step, of_wts: Any = None
) -> None:
    _each_object([of_in, of_out], n_rows, do_kernel, of_wts)


def row_at_a_time_with_skip(
    of_in: Any, of_out: Any, of_skip: Any, *, n_rows: int, do_kernel: Step, of_wts: Any = None
) -> None:
    _each_object([of_in, of_out, of_skip], n_rows, do_kernel, of_wts)


def row_at_a_time_tiled(
    of_in: Any,
    of_out: Any,
    *,
    n_rows: int,
    n_tiles_per_row: int,
    do_kernel: Step,
    of_wts: Any = None,
) -> None:
    _each_object([of_in, of_out], n_rows * n_tiles_per_row, do_kernel, of_wts)


def sliding_3row(
    of_in: Any, of_out: Any, *, n_out_rows: int, do_kernel: Step, of_wts: Any = None
) -> None:
    """Give `do_kernel` three rows, and last 0, 1 or 2 for the top, the inside or the bottom.

    At the top and the bottom, the row itself stands in for the neighbour that it lacks.
    """
    with _holding(of_wts) as weights:

        def make_row(edge: int, window: tuple[int, int, int], finished: int) -> None:
            rows = of_in.acquire(window[-1] + 1)
            with _holding(of_out) as out:
                do_kernel(*(rows[place] for place in window), *out, *weights, edge)
                if finished:
                    of_in.release(finished)

        make_row(0, (0, 0, 1), finished=0)
        for _ in range_(n_out_rows - 2):
            make_row(1, (0, 1, 2), finished=1)
        make_row(2, (0, 1, 1), finished=2)
