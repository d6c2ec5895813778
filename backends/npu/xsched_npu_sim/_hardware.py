"""The sizes, limits and register addresses of the two NPU generations."""

from __future__ import annotations

from typing import NamedTuple

ROWS = 6
FIRST_CORE_ROW = 2
CORES_PER_COLUMN = ROWS - FIRST_CORE_ROW
PROGRAM_BYTES = 16 << 10
TASK_QUEUE_DEPTH = 4
MAX_LOCK_VALUE = 63
CORE_MEMORY_BYTES_PER_CYCLE = 96  # two 256-bit loads and one store
MAC_SLOWDOWN = {"int8": 1, "uint8": 1, "bfloat16": 2, "int16": 4}

S2MM, MM2S = 0, 1
DIRECTION_NAMES = ("S2MM", "MM2S")


class Generation(NamedTuple):
    name: str
    header_id: int
    columns: int
    first_column: int
    clock_hz: int
    int8_macs_per_core: int
    stream_bytes_per_cycle: int


GENERATIONS = {
    "npu1": Generation("npu1", 3, 4, 1, 1_600_000_000, 256, 4),
    "npu2": Generation("npu2", 4, 8, 0, 1_800_000_000, 512, 8),
}
GENERATION_OF_TARGET = {"aie2": "npu1", "aie2p": "npu2"}
"""By the names that AMD's compilers have for the cores."""


class TileKind(NamedTuple):
    name: str
    memory_bytes: int
    channels: int
    descriptors: int
    locks: int
    dimensions: int


SHIM = TileKind("shim tile", 0, 2, 16, 16, 3)
MEM_TILE = TileKind("mem tile", 512 << 10, 6, 48, 64, 4)
COMPUTE = TileKind("compute tile", 64 << 10, 2, 16, 16, 3)


class Tile(NamedTuple):
    """A place in a design's partition, whose columns count from 0."""

    col: int
    row: int

    @property
    def kind(self) -> TileKind:
        return (SHIM, MEM_TILE, COMPUTE)[min(self.row, FIRST_CORE_ROW)]

    def reaches(self, other: Tile) -> bool:
        """Whether this core can address the other's data memory: its own, north, south or west."""
        step = (other.col - self.col, other.row - self.row)
        return self.kind is other.kind is COMPUTE and step in ((0, 0), (0, 1), (0, -1), (-1, 0))

    def address(self, offset: int) -> int:
        return self.col << 25 | self.row << 20 | offset

    def __str__(self) -> str:
        return f"{self.kind.name} ({self.col},{self.row})"


def split_address(address: int) -> tuple[Tile, int]:
    return Tile(address >> 25, address >> 20 & 0x1F), address & 0xFFFFF


SHIM_DESCRIPTORS = 0x1D000
DESCRIPTOR_BYTES = 0x20
TASK_QUEUES = {0x1D204: (S2MM, 0), 0x1D20C: (S2MM, 1), 0x1D214: (MM2S, 0), 0x1D21C: (MM2S, 1)}
_FIRST_LOCK = {SHIM: 0x14000, MEM_TILE: 0xC0000, COMPUTE: 0x1F000}
_LOCK_BYTES = 0x10


def lock_address(tile: Tile, number: int) -> int:
    return tile.address(_FIRST_LOCK[tile.kind] + number * _LOCK_BYTES)


def dma_port(tile: Tile, direction: int, channel: int) -> int:
    """The stream switch port of a DMA channel. A shim's are among its south ports."""
    if tile.kind is SHIM:
        return ((4, 5), (5, 9))[direction][channel]
    return channel + (tile.kind is COMPUTE)


def task_queue(direction: int, channel: int) -> int:
    return next(offset for offset, key in TASK_QUEUES.items() if key == (direction, channel))


def descriptor_at(tile: Tile, offset: int) -> int | None:
    """The id of the shim buffer descriptor that a register belongs to."""
    number = (offset - SHIM_DESCRIPTORS) // DESCRIPTOR_BYTES
    return number if tile.kind is SHIM and 0 <= number < SHIM.descriptors else None
