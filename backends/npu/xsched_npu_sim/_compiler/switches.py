"""Follows stream switches that were connected by hand, to find the flows that they make."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xsched_npu_sim._design import DmaPort, Flow
from xsched_npu_sim._errors import DesignError
from xsched_npu_sim._hardware import Tile

MUX_ROW = -1
"""A shim's multiplexer counts as a switch of its own, south of the shim's."""

_ACROSS = {
    "North": (0, 1, "South"),
    "South": (0, -1, "North"),
    "East": (1, 0, "West"),
    "West": (-1, 0, "East"),
}


class SwitchPort(NamedTuple):
    col: int
    row: int
    bundle: str
    channel: int

    @property
    def dma(self) -> DmaPort:
        return DmaPort(Tile(self.col, max(self.row, 0)), self.channel)


Connections = dict[SwitchPort, tuple[SwitchPort, str]]
"""For each output of a switch, the input that drives it and the line that said so."""


def flows_through(connections: Connections) -> Iterator[Flow]:
    for output, (_, where) in connections.items():
        if output.bundle == "DMA":
            yield Flow(_origin(output, connections).dma, output.dma, where)


def _origin(output: SwitchPort, connections: Connections) -> SwitchPort:
    for _ in connections:
        given, where = connections[output]
        if given.bundle == "DMA":
            return given
        if given.bundle not in _ACROSS:
            raise DesignError(where, f"a route is simulated from DMA, and not {given.bundle}")
        east, north, facing = _ACROSS[given.bundle]
        output = SwitchPort(given.col + east, given.row + north, facing, given.channel)
        if output not in connections:
            raise DesignError(where, f"no switch sends to this {given.bundle} {given.channel}")
    raise DesignError(where, "these connections go round in a circle")
