"""Routes that a design of the high level makes itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from xsched_npu_sim._hardware import SHIM
from xsched_npu_sim.aie.dialects import aie as placed
from xsched_npu_sim.aie.dialects.aie import DMAChannelDir, WireBundle
from xsched_npu_sim.aie.iron.device import Tile
from xsched_npu_sim.aie.iron.resolvable import Part

if TYPE_CHECKING:
    from xsched_npu_sim.aie.iron.worker import Worker

__all__ = ["CascadeFlow", "Flow", "PacketDest", "PacketFlow"]


@dataclass
class PacketDest:
    tile: Tile
    port: WireBundle = WireBundle.DMA
    channel: int = 0


class Flow(Part):
    """A route with a channel of its own. `shim_symbol` names its shim's end for the sequence."""

    def __init__(
        self,
        src: Tile,
        dst: Tile,
        *,
        src_port: WireBundle = WireBundle.DMA,
        src_channel: int = 0,
        dst_port: WireBundle = WireBundle.DMA,
        dst_channel: int = 0,
        shim_symbol: str | None = None,
    ) -> None:
        super().__init__()
        self.src, self.dst = src, dst
        self.origin = PacketDest(src, src_port, src_channel)
        self.targets = [PacketDest(dst, dst_port, dst_channel)]
        self._shim_symbol = shim_symbol

    def tiles(self) -> list[Tile]:
        return [end.tile for end in (self.origin, *self.targets)]

    def _lower(self) -> None:
        for target in self.targets:
            self._route(self.origin, target)
        if self._shim_symbol:
            from_host = self.src.kind is SHIM
            end = self.origin if from_host else self.targets[0]
            direction = DMAChannelDir.MM2S if from_host else DMAChannelDir.S2MM
            placed.shim_dma_allocation(self._shim_symbol, end.tile.op, direction, end.channel)

    def _route(self, start: PacketDest, end: PacketDest) -> None:
        placed.flow(start.tile.op, start.port, start.channel, end.tile.op, end.port, end.channel)


class PacketFlow(Flow):
    """A route for the packets with one id, whose channels other ids may share."""

    def __init__(
        self,
        pkt_id: int,
        src: Tile,
        dst: Tile,
        *,
        extra_dsts: Sequence[PacketDest] = (),
        keep_pkt_header: bool = False,
        **ports: Any,
    ) -> None:
        super().__init__(src, dst, **ports)
        self.pkt_id, self._keeps_header = pkt_id, keep_pkt_header
        self.targets += extra_dsts

    def _route(self, start: PacketDest, end: PacketDest) -> None:
        placed.packetflow(
            self.pkt_id,
            *(start.tile.op, start.port, start.channel),
            *(end.tile.op, end.port, end.channel),
            self._keeps_header,
        )


class CascadeFlow:
    """Joins two workers by the cascade. The second is then placed east or south of the first."""

    def __init__(self, src: Worker, dst: Worker) -> None:
        src.cascades_to.append(dst)
