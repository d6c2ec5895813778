"""The memory of a design's tiles, in one file that the processes of its kernels map too."""

from __future__ import annotations

import mmap
import os
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xsched_sim_transport import memfd_create

from xsched_npu_sim._hardware import COMPUTE, CORES_PER_COLUMN, FIRST_CORE_ROW, MEM_TILE, Tile
from xsched_npu_sim._words import Words

_COLUMN_BYTES = CORES_PER_COLUMN * COMPUTE.memory_bytes + MEM_TILE.memory_bytes


class TileMemory:
    def __init__(self, columns: int) -> None:
        self.file = memfd_create(b"npu-tiles")
        weakref.finalize(self, os.close, self.file)
        os.ftruncate(self.file, columns * _COLUMN_BYTES)
        self._words = np.frombuffer(mmap.mmap(self.file, 0), np.uint32)
        self._start: int = self._words.ctypes.data

    def words(self, tile: Tile, address: int, count: int) -> Words:
        slot = tile.row - FIRST_CORE_ROW if tile.kind is COMPUTE else CORES_PER_COLUMN
        first = (tile.col * _COLUMN_BYTES + slot * COMPUTE.memory_bytes + address) // 4
        return self._words[first : first + count]

    def offset(self, view: NDArray[Any]) -> int:
        """Where a view of this memory starts in the file."""
        return int(view.ctypes.data) - self._start
