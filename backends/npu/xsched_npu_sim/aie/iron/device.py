"""Devices and tiles, for the high level."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from xsched_npu_sim import _hardware as hardware
from xsched_npu_sim._compiler import builder
from xsched_npu_sim._compiler.source import integer, mistake, natural, where
from xsched_npu_sim._hardware import COMPUTE, GENERATIONS, MEM_TILE, ROWS, SHIM, TileKind
from xsched_npu_sim.aie.dialects import aie as placed
from xsched_npu_sim.aie.dialects._enums import AIEArch, AIEDevice, AIETileType

__all__ = [
    "NPU1",
    "NPU2",
    "XCVC1902",
    "AnyComputeTile",
    "AnyMemTile",
    "AnyShim",
    "AnyShimTile",
    "Device",
    "NPU1Col1",
    "NPU1Col2",
    "NPU1Col3",
    "NPU1Col4",
    "NPU2Col1",
    "NPU2Col2",
    "NPU2Col3",
    "NPU2Col4",
    "NPU2Col5",
    "NPU2Col6",
    "NPU2Col7",
    "PlacementTile",
    "Tile",
    "from_name",
]

_KINDS = {
    AIETileType.CoreTile: COMPUTE,
    AIETileType.MemTile: MEM_TILE,
    AIETileType.ShimNOCTile: SHIM,
}
_TYPES = {kind: tile_type for tile_type, kind in _KINDS.items()}


class Tile:
    """A tile that a design asks for. What it leaves open is chosen when the program is resolved.

    Two tiles are the same if they are one object, or if both name the same column and row.
    """

    def __init__(
        self,
        col: int | None = None,
        row: int | None = None,
        *,
        tile_type: AIETileType | None = None,
        allocation_scheme: str | None = None,
    ) -> None:
        self.col = col if col is None else integer(col, "a column")
        self.row = row if row is None else natural(row, "a row")
        self.tile_type = tile_type
        self.where = where()
        if tile_type is not None and self.kind is not _KINDS.get(tile_type):
            raise mistake(f"the NPUs have no {tile_type.name} in row {'0' if row is None else row}")

    @property
    def kind(self) -> TileKind | None:
        if self.row is not None:
            return hardware.Tile(0, self.row).kind
        return None if self.tile_type is None else _KINDS.get(self.tile_type)

    @property
    def pinned(self) -> hardware.Tile | None:
        return None if self.col is None or self.row is None else hardware.Tile(self.col, self.row)

    @property
    def op(self) -> hardware.Tile:
        """Where it is, while its program is being resolved."""
        if place := self.pinned or builder.current().lowered.get(self):
            return placed.tile(*place)
        raise mistake(f"the tile of {self.where} has no place: give its column and row")

    def copy(self) -> Tile:
        return Tile(self.col, self.row, tile_type=self.tile_type)

    def with_type(self, tile_type: AIETileType, **_: Any) -> Tile:
        if self.tile_type not in (None, tile_type):
            raise mistake(f"{self} is not a {tile_type.name}")
        return Tile(self.col, self.row, tile_type=tile_type)

    def __eq__(self, other: object) -> bool:
        same_place = isinstance(other, Tile) and self.pinned and self.pinned == other.pinned
        return self is other or bool(same_place)

    def __hash__(self) -> int:
        return hash(self.pinned or id(self))

    def __repr__(self) -> str:
        return f"Tile({self.col}, {self.row})"


PlacementTile = Tile
AnyShimTile = AnyShim = Tile(tile_type=AIETileType.ShimNOCTile)
AnyMemTile = Tile(tile_type=AIETileType.MemTile)
AnyComputeTile = Tile(tile_type=AIETileType.CoreTile)


def own_tile(tile: Tile | None, default: Tile) -> Tile:
    """Return a copy of the tile, of the default's kind unless it has one."""
    if not isinstance(tile, Tile | None):
        raise mistake(f"a placement is a Tile(col, row) or AnyMemTile etc., not {tile!r}")
    tile = tile or default
    return Tile(tile.col, tile.row, tile_type=tile.tile_type if tile.kind else default.tile_type)


class Device:
    def __init__(self, kind: AIEDevice) -> None:
        self.kind = kind
        self.cols: int = kind.value[1]
        self.rows = ROWS
        self.generation: str = kind.value[0]
        self.arch = AIEArch.AIE2p if self.generation == "npu2" else AIEArch.AIE2

    def tile_iterator(self) -> Iterator[Tile]:
        return (Tile(col, row) for col in range(self.cols) for row in range(self.rows))

    def get_tile_type(self, col: int, row: int) -> AIETileType:
        if not (0 <= col < self.cols and 0 <= row < self.rows):
            raise mistake(f"tile ({col},{row}) is outside the device")
        return _TYPES[hardware.Tile(col, row).kind]

    def get_shim_tiles(self) -> list[Tile]:
        return [tile for tile in self.tile_iterator() if tile.kind is SHIM]

    def get_mem_tiles(self) -> list[Tile]:
        return [tile for tile in self.tile_iterator() if tile.kind is MEM_TILE]

    def get_compute_tiles(self) -> list[Tile]:
        return [tile for tile in self.tile_iterator() if tile.kind is COMPUTE]

    def resolve(self) -> AIEDevice:
        return self.kind


def _device_class(name: str, kind: AIEDevice) -> type[Device]:
    """A class, because designs test `isinstance(dev, NPU2)`."""
    return type(name, (Device,), {"__init__": functools.partialmethod(Device.__init__, kind)})


NPU1 = _device_class("NPU1", AIEDevice.npu1)
NPU1Col1 = _device_class("NPU1Col1", AIEDevice.npu1_1col)
NPU1Col2 = _device_class("NPU1Col2", AIEDevice.npu1_2col)
NPU1Col3 = _device_class("NPU1Col3", AIEDevice.npu1_3col)
NPU1Col4 = _device_class("NPU1Col4", AIEDevice.npu1_4col)
NPU2 = _device_class("NPU2", AIEDevice.npu2)
NPU2Col1 = _device_class("NPU2Col1", AIEDevice.npu2_1col)
NPU2Col2 = _device_class("NPU2Col2", AIEDevice.npu2_2col)
NPU2Col3 = _device_class("NPU2Col3", AIEDevice.npu2_3col)
NPU2Col4 = _device_class("NPU2Col4", AIEDevice.npu2_4col)
NPU2Col5 = _device_class("NPU2Col5", AIEDevice.npu2_5col)
NPU2Col6 = _device_class("NPU2Col6", AIEDevice.npu2_6col)
NPU2Col7 = _device_class("NPU2Col7", AIEDevice.npu2_7col)


def XCVC1902() -> Device:
    """Many designs import this Versal part beside the NPUs."""
    raise mistake("only the NPU1 and NPU2 devices are simulated")


def from_name(name: str, *, n_cols: int | None = 1) -> Device:
    """Return that many columns of "npu", "npu1" or "npu2". None is all of them."""
    generation = GENERATIONS.get("npu1" if name.lower() == "npu" else name.lower())
    if generation is None:
        raise mistake(f"only the devices npu, npu1 and npu2 are simulated, and not {name!r}")
    if n_cols is not None and not 1 <= n_cols <= generation.columns:
        raise mistake(f"{name} has 1 to {generation.columns} columns, not {n_cols}")
    columns = "" if n_cols in (None, generation.columns) else f"Col{n_cols}"
    device: Device = globals()[generation.name.upper() + columns]()
    return device
