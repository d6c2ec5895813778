"""Hand-written DMA: blocks that start a tile's channels, and blocks that are their descriptors."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import replace

from xsched_npu_sim._compiler import builder
from xsched_npu_sim._compiler.sequence import ShimChannel
from xsched_npu_sim._compiler.source import dims_of, integer, mistake, natural, tile_of, where
from xsched_npu_sim._design import Descriptor, Dims, DmaPort, DmaProgram, UseLock
from xsched_npu_sim._errors import DesignError
from xsched_npu_sim._hardware import SHIM, Tile
from xsched_npu_sim.aie.dialects._enums import DMAChannelDir


@dataclass(eq=False)
class Block:
    region: Region
    where: str = field(default_factory=where)
    descriptor: Descriptor | None = None
    acquire: UseLock | None = None
    release: UseLock | None = None
    packet: tuple[int, int] | None = None
    following: Block | None = None

    def __enter__(self) -> Block:
        self._token = open_block.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        open_block.reset(self._token)

    def use_lock(self, use: UseLock, tile: Tile) -> None:
        own = self.region.tile
        if tile != own and not (tile.row == own.row == 1 and abs(tile.col - own.col) == 1):
            raise mistake(f"the DMA of {own} cannot reach a lock of {tile}")
        role = "release" if use.action == "release" else "acquire"
        if getattr(self, role):
            raise mistake(f"a descriptor can {role} one lock")
        setattr(self, role, use)


class Region:
    """The blocks of one tile. Each is made when it is first named."""

    def __init__(self, tile: Tile) -> None:
        self.tile = tile
        self.starts: list[tuple[DmaProgram, Block]] = []
        self._blocks: dict[Any, Block] = {}

    def __getitem__(self, key: Any) -> Block:
        return self._blocks.setdefault(key, Block(self))


open_block: ContextVar[Block | None] = ContextVar("block", default=None)


def _block() -> Block:
    if block := open_block.get():
        return block
    raise mistake("this belongs in a function decorated with @mem or @memtile_dma")


def mem(tile: Tile) -> Callable[[Callable[[Region], None]], None]:
    if tile_of(tile).kind is SHIM:
        raise mistake("a shim tile's DMA is simulated only from the runtime sequence")

    def describe(body: Callable[[Region], None]) -> None:
        region = Region(tile)
        with region[0]:
            body(region)
        for program, first in region.starts:
            program.descriptors = _chain(first)
            builder.current().design.dma_programs.append(program)

    return describe


def _chain(first: Block) -> list[Descriptor]:
    """It goes round a loop, or ends at a block with no descriptor."""
    if first.descriptor is None:
        raise DesignError(first.where, "the block that this channel starts at has no dma_bd")
    blocks, descriptors = [first], []
    for block in blocks:
        assert block.descriptor
        descriptor = replace(
            block.descriptor, acquire=block.acquire, release=block.release, packet=block.packet
        )
        if block.following and block.following.descriptor:
            if block.following not in blocks:
                blocks.append(block.following)
            descriptor.next = blocks.index(block.following)
        descriptors.append(descriptor)
    return descriptors


def dma_start(
    channel_dir: DMAChannelDir,
    channel_index: int,
    *,
    dest: Block,
    chain: Block | None = None,
    repeat_count: int = 0,
    pad_value: int = 0,
) -> None:
    region = _block().region
    port = DmaPort(region.tile, natural(channel_index, "a channel"))
    direction: Literal[0, 1] = 1 if channel_dir else 0
    passes = 1 + natural(repeat_count, "repeat_count")
    pad_word = integer(pad_value, "pad_value") & 0xFFFFFFFF
    region.starts.append((DmaProgram(port, direction, [], passes, where(), pad_word), dest))


def describe_block(
    buffer: Any, offset: int, length: int | None, dims: Dims, padding: Any, iteration: Any
) -> None:
    block = _block()
    if block.descriptor or not hasattr(buffer, "number"):
        raise mistake("a block has one dma_bd, of a buffer of its tile")
    length = integer(buffer.type.size if length is None else length, "a length")
    if length < 1:
        raise mistake(f"a descriptor cannot move {length} elements")
    block.descriptor = Descriptor(
        buffer.number,
        natural(offset, "an offset"),
        length,
        dims,
        where(),
        padding=dims_of(padding),
    )
    if iteration:
        steps, stride, first = (natural(item, "a part of an iteration") for item in iteration)
        block.descriptor.iteration = (max(steps, 1), stride, first)


def dma_bd_packet(packet_type: int, packet_id: int) -> None:
    _block().packet = packet_of((packet_type, packet_id))


def packet_of(pair: Any) -> tuple[int, int] | None:
    if pair is None:
        return None
    if len(pair) != 2 or pair[0] not in range(8) or pair[1] not in range(32):
        raise mistake(f"a packet is (type 0-7, id 0-31), not {pair!r}")
    return int(pair[0]), int(pair[1])


def next_bd(dest: Block) -> None:
    _block().following = dest


def shim_dma_allocation(name: str, *place: Any) -> None:
    """Names a (tile, direction, channel), or in older designs a (direction, channel, column)."""
    if len(place) != 3:
        raise mistake("shim_dma_allocation takes a name, a tile, a direction and a channel")
    if not isinstance(place[0], Tile):
        place = (Tile(natural(place[2], "a column"), 0), *place[:2])
    tile, direction, channel = place
    if tile.kind is not SHIM or channel not in range(SHIM.channels):
        raise mistake(
            f"the sequence reaches channels 0 and 1 of shim tiles, not {channel} of {tile}"
        )
    builder.current().named_channels[name] = ShimChannel(tile, int(direction), int(channel))
