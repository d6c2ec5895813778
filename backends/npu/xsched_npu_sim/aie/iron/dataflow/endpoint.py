"""What is at the end of a FIFO."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xsched_npu_sim._compiler.source import where
from xsched_npu_sim.aie.iron.device import AnyShimTile, Tile, own_tile

if TYPE_CHECKING:
    from xsched_npu_sim.aie.iron.dataflow.objectfifo import ObjectFifoHandle

__all__ = ["ObjectFifoEndpoint", "RuntimeEndpoint"]


class ObjectFifoEndpoint:
    """A worker, a link, the host, or only a tile whose memory holds the FIFO's initial values."""

    def __init__(self, tile: Tile) -> None:
        self.tile = tile
        self.handles: list[ObjectFifoHandle] = []
        self.where = where()

    def place(self, tile: Tile) -> None:
        self.tile = tile


class RuntimeEndpoint(ObjectFifoEndpoint):
    """The shim tile through which the host fills or drains a FIFO."""

    def __init__(self, tile: Tile | None = AnyShimTile) -> None:
        super().__init__(own_tile(tile, AnyShimTile))
