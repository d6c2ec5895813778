"""Devices and tiles, for the high level."""

from __future__ import annotations

import functools

from xsched_npu_sim._compiler.source import mistake
from xsched_npu_sim._hardware import COMPUTE, MEM_TILE, ROWS, SHIM, Tile, TileKind
from xsched_npu_sim.aie.dialects.aie import AIEDevice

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
]

AnyShimTile = AnyShim = SHIM
AnyMemTile = MEM_TILE
AnyComputeTile = COMPUTE

PlacementTile = Tile | TileKind


class Device:
    def __init__(self, kind: AIEDevice) -> None:
        self.kind = kind
        self.cols: int = kind.value[1]
        self.rows = ROWS

    def _tiles(self, kind: TileKind) -> list[Tile]:
        tiles = (Tile(col, row) for col in range(self.cols) for row in range(self.rows))
        return [tile for tile in tiles if tile.kind is kind]

    def get_shim_tiles(self) -> list[Tile]:
        return self._tiles(SHIM)

    def get_mem_tiles(self) -> list[Tile]:
        return self._tiles(MEM_TILE)

    def get_compute_tiles(self) -> list[Tile]:
        return self._tiles(COMPUTE)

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
