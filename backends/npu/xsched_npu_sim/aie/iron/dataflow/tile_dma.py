"""The DMA of a compute or mem tile, written out as chains of descriptors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any

from xsched_npu_sim._compiler.source import as_if_at, mistake, pad_word, where
from xsched_npu_sim.aie.dialects import aie as placed
from xsched_npu_sim.aie.dialects._dma import Region
from xsched_npu_sim.aie.dialects.aie import DMAChannelDir
from xsched_npu_sim.aie.iron.buffer import Buffer
from xsched_npu_sim.aie.iron.device import Tile
from xsched_npu_sim.aie.iron.lock import Lock
from xsched_npu_sim.aie.iron.resolvable import Part

__all__ = ["Acquire", "Bd", "BdIteration", "DmaChannel", "Release", "TileDma"]


@dataclass
class Acquire:
    lock: Lock
    value: int = 1
    greater_equal: bool = True


@dataclass
class Release:
    lock: Lock
    value: int = 1


@dataclass
class BdIteration:
    """Each run of a descriptor starts `stride` elements on, and wraps round after `size` runs."""

    size: int
    stride: int
    current: int = 0


@dataclass
class Bd:
    """A descriptor. `next` is a place in its channel's list, "self", or None to end the chain."""

    buffer: Buffer
    offset: int = 0
    length: int | None = None
    acquires: Sequence[Acquire] = ()
    releases: Sequence[Release] = ()
    next: int | str | None = "self"
    packet: tuple[int, int] | None = None
    sizes: Sequence[int] = ()
    strides: Sequence[int] = ()
    pad_dimensions: Any = None
    iteration: BdIteration | None = None
    dimensions: Any = field(default=None, kw_only=True)
    """The sizes and strides as pairs, as upstream had them until July 2026."""
    where: str = field(default_factory=where, init=False, repr=False)

    def describe(self) -> None:
        for wait in self.acquires:
            (wait.lock.acquire if wait.greater_equal else wait.lock.acquire_exact)(wait.value)
        if len(self.sizes) != len(self.strides):
            raise mistake("sizes and strides must have the same length")
        placed.dma_bd(
            self.buffer.op,
            offset=self.offset,
            len=self.length,
            dimensions=self.dimensions or list(zip(self.sizes, self.strides, strict=True)),
            packet=self.packet,
            pad_dimensions=self.pad_dimensions,
            iteration=self.iteration and astuple(self.iteration),
        )
        for signal in self.releases:
            signal.lock.release(signal.value)


@dataclass
class DmaChannel:
    direction: DMAChannelDir
    channel: int
    bds: Sequence[Bd]
    pad_value: int = 0


class TileDma(Part):
    def __init__(self, tile: Tile, channels: Iterable[DmaChannel]) -> None:
        super().__init__()
        self.tile = tile
        self._channels = list(channels)

    def tiles(self) -> list[Tile]:
        buffers = [bd.buffer for channel in self._channels for bd in channel.bds]
        return [self.tile, *(tile for buffer in buffers for tile in buffer.tiles())]

    def _lower(self) -> None:
        placed.mem(self.tile.op)(self._describe)

    def _describe(self, blocks: Region) -> None:
        for number, channel in enumerate(self._channels):
            padded = [bd.buffer.type for bd in channel.bds if bd.pad_dimensions]
            word = pad_word(channel.pad_value, padded[0]) if padded else 0
            first = blocks[number, 0]
            placed.dma_start(channel.direction, channel.channel, dest=first, pad_value=word)
            for place, bd in enumerate(channel.bds):
                bd.buffer.owner = bd.buffer.owner or self
                with as_if_at(bd.where), blocks[number, place]:
                    bd.describe()
                    if bd.next not in (None, "self", *range(len(channel.bds))):
                        raise mistake(f"the channel has no descriptor {bd.next!r} to go on with")
                    if bd.next is not None:
                        placed.next_bd(blocks[number, place if bd.next == "self" else bd.next])
