"""An array's parameters, and what work costs on it."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsched_systolic_sim._errors import SystolicError

Words = NDArray[np.integer[Any]]

# These agree with native/driver.c.
MAX_WORDS = 1 << 26
MAX_INSTRUCTIONS = 1 << 26
LINK_BYTES_PER_CYCLE = 16
LINK_LATENCY_CYCLES = 1000

MAX_BUFFER_WORDS = 1 << 22


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


@dataclass(frozen=True)
class Counters:
    """What some work cost. Counters can be added and subtracted."""

    cycles: int = 0
    instructions: int = 0
    operations: int = 0
    """A multiplication and an addition count as two. Those on padding count too."""
    dram_read_bytes: int = 0
    dram_write_bytes: int = 0
    link_bytes: int = 0
    link_cycles: int = 0
    """The time of the host's reads and writes, which is no part of `cycles`."""

    def __add__(self, other: Counters) -> Counters:
        return Counters(*(getattr(self, name) + getattr(other, name) for name in _COUNTER_NAMES))

    def __sub__(self, other: Counters) -> Counters:
        return Counters(*(getattr(self, name) - getattr(other, name) for name in _COUNTER_NAMES))


_COUNTER_NAMES = [field.name for field in dataclasses.fields(Counters)]


class Peaks(NamedTuple):
    """Rates that no program exceeds: the roofs of a roofline."""

    operations_per_cycle: int
    dram_bytes_per_cycle: float
    link_bytes_per_cycle: int


class PerUnit(NamedTuple):
    """A number for each kind of instruction, in the order of native/array.h."""

    load_input: int
    load_weight: int
    gemm: int
    drain: int
    store: int


@dataclass(frozen=True)
class Array:
    """An output-stationary array of rows x cols cells, whose input buffers are `depth` deep."""

    rows: int = 32
    cols: int = 32
    depth: int = 32
    data_bits: int = 32

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
                raise SystolicError(f"{name} must be a positive integer, not {value!r:.40}")
            object.__setattr__(self, name, int(value))
        if self.data_bits not in (16, 32):
            raise SystolicError(f"data_bits must be 16 or 32, not {self.data_bits}")
        if max(self.rows * self.cols, max(self.rows, self.cols) * self.depth) > MAX_BUFFER_WORDS:
            raise SystolicError(
                f"a {self.rows} x {self.cols} array of depth {self.depth} is too large: "
                f"each buffer holds at most {MAX_BUFFER_WORDS} words"
            )

    @property
    def dtype(self) -> np.dtype[np.signedinteger[Any]]:
        return np.dtype(f"int{self.data_bits}")

    @property
    def instruction_cycles(self) -> PerUnit:
        load, drain = self.depth + self.rows + 3, self.rows + self.cols + 2
        return PerUnit(load, load, gemm=drain + self.depth, drain=drain, store=12)

    @property
    def switch_cycles(self) -> int:
        """The time to save the buffers, and again to restore them.

        Moving the input or the weight buffer takes as long as a LOAD, the output buffer a STORE,
        and the accumulators a DRAIN and a STORE.
        """
        cycles = self.instruction_cycles
        return cycles.load_input + cycles.load_weight + cycles.drain + 2 * cycles.store

    @property
    def peaks(self) -> Peaks:
        cycles = self.instruction_cycles
        words_per_cycle = max(
            max(self.rows, self.cols) * self.depth / cycles.load_input,
            self.rows * self.cols / cycles.store,
        )
        dram_rate = words_per_cycle * self.dtype.itemsize
        return Peaks(2 * self.rows * self.cols, dram_rate, LINK_BYTES_PER_CYCLE)

    def pad(self, m: int, n: int, k: int) -> tuple[int, int, int]:
        return round_up(m, self.rows), round_up(n, self.cols), round_up(k, self.depth)

    def cost(self, m: int, n: int, k: int) -> Counters:
        """What an (m x k) by (k x n) product costs, with each matrix crossing the link once."""
        m_pad, n_pad, k_pad = self.pad(m, n, k)
        tiles = m_pad // self.rows * (n_pad // self.cols)
        steps = tiles * (k_pad // self.depth)
        transfers = map(self._transfer, (m_pad * k_pad, n_pad * k_pad, m_pad * n_pad))
        return sum(transfers, count(self, PerUnit(steps, steps, steps, tiles, tiles)))

    def _transfer(self, words: int) -> Counters:
        size = words * self.dtype.itemsize
        cycles = LINK_LATENCY_CYCLES + -(-size // LINK_BYTES_PER_CYCLE)
        return Counters(link_bytes=size, link_cycles=cycles)


def count(array: Array, executed: PerUnit) -> Counters:
    """The cost of that many instructions of each kind."""
    cells, word_bytes = array.rows * array.cols, array.data_bits // 8
    lines = executed.load_input * array.rows + executed.load_weight * array.cols
    return Counters(
        cycles=sum(n * each for n, each in zip(executed, array.instruction_cycles, strict=True)),
        instructions=sum(executed),
        operations=executed.gemm * 2 * cells * array.depth,
        dram_read_bytes=lines * array.depth * word_bytes,
        dram_write_bytes=executed.store * cells * word_bytes,
    )
