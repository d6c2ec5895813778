"""A network's layer as a matrix product, and SCALE-Sim's count of its compute cycles."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._text import quote

DATAFLOWS = {"os": "output-stationary", "ws": "weight-stationary", "is": "input-stationary"}
MAX_LAYERS = 1_000_000
MAX_SIZE = 2**40


class Axis(NamedTuple):
    """How a filter slides along one axis of a convolution's input. `size` includes any padding."""

    size: int
    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def overlaps(self) -> bool:
        return self.outputs > 1 and self.span > self.stride

    @property
    def taps_beyond(self) -> int:
        """The last window's taps that lie beyond the input, as SCALE-Sim's rounding allows."""
        within = -(-(self.size - (self.outputs - 1) * self.stride) // self.dilation)
        return self.taps - min(max(within, 0), self.taps)


@dataclass(frozen=True)
class Product:
    """A layer, as `count` products of an (m x k) matrix and a (k x n) one."""

    name: str
    m: int
    n: int
    k: int
    _: KW_ONLY
    count: int = 1
    axes: tuple[Axis, ...] = field(default=(), repr=False, compare=False)
    """A convolution's input, with the channels last. It tells which of the m x k words are one."""

    def __iter__(self) -> Iterator[Any]:
        """Unpack as the name, m, n and k."""
        return iter((self.name, self.m, self.n, self.k))

    @classmethod
    def of_convolution(
        cls, name: str, axes: Sequence[Axis], channels: int, filters: int, count: int = 1
    ) -> Product:
        """Make the product of a convolution's unrolled input and its filters."""
        m = math.prod(axis.outputs for axis in axes)
        k = math.prod(axis.taps for axis in axes) * channels
        is_matrix = not any(axis.overlaps or axis.taps_beyond for axis in axes)
        unrolled = () if is_matrix else (*axes, Axis(channels, outputs=1, taps=channels))
        return cls(name, m, filters, k, count=count, axes=unrolled)

    def folds(self, rows: int, cols: int, dataflow: str = "os") -> tuple[int, int]:
        """Return how often one product fills the array, and the cycles that it takes each time."""
        # An operand that stays in the array first takes `rows` cycles to enter.
        match dataflow:
            case "os":
                height, width, steps = self.m, self.n, self.k
            case "ws":
                height, width, steps = self.k, self.n, rows + self.m
            case "is":
                height, width, steps = self.k, self.m, rows + self.n
            case _:
                raise SystolicError(f"the dataflow is os, ws or is, not {quote(dataflow)}")
        return -(-height // rows) * -(-width // cols), steps + rows + cols - 2

    def compute_cycles(self, rows: int, cols: int, dataflow: str = "os") -> int:
        """Return SCALE-Sim's count, which has no time for loads and stores."""
        return self.count * (math.prod(self.folds(rows, cols, dataflow)) - 1)

    def utilization(self, rows: int, cols: int, dataflow: str = "os") -> float:
        """Return the share of the cells' time, from cycle 0 to `compute_cycles`, that is useful."""
        cycles = math.prod(self.folds(rows, cols, dataflow))
        return self.m * self.n * self.k / (rows * cols * cycles)
