"""Memory that a design declares itself."""

from __future__ import annotations

from typing import Any

import numpy as np

from xsched_npu_sim._compiler import builder, cores, source
from xsched_npu_sim._compiler.source import mistake, renamed, where
from xsched_npu_sim._design import DTYPES, ArrayType
from xsched_npu_sim._errors import warn
from xsched_npu_sim.aie.dialects import aie as placed
from xsched_npu_sim.aie.iron.device import AnyComputeTile, Tile
from xsched_npu_sim.aie.iron.resolvable import Part

__all__ = ["Buffer", "GlobalBuffer", "LocalBuffer"]


def _buffer_type(type: Any, initial_value: Any) -> ArrayType:
    if type is not None:
        return source.array_type(type)
    if not isinstance(initial_value, np.ndarray):
        raise mistake("a buffer needs a type, or an array as its initial value")
    return ArrayType(initial_value.shape, source.dtype_name(initial_value.dtype))


class Buffer(Part):
    """Memory on a tile, which by default is that of the first worker that is given it."""

    @renamed(placement="tile")
    def __init__(
        self,
        type: Any = None,
        initial_value: Any = None,
        name: str | None = None,
        tile: Tile | None = None,
        use_write_rtp: bool = False,
        address: int | None = None,
    ) -> None:
        super().__init__()
        self.type = _buffer_type(type, initial_value)
        self.shape, self.dtype = self.type.shape, DTYPES[self.type.dtype].type
        self.owner: Any = None
        """The worker or tile's DMA that it lies with, if it has no tile of its own."""
        self._tile = None if tile is AnyComputeTile else tile
        self._initial_value, self._name, self._address = initial_value, name, address

    @property
    def tile(self) -> Tile | None:
        return self._tile or (self.owner and self.owner.tile)

    def tiles(self) -> list[Tile]:
        return [self.tile] if self.tile else []

    def _lower(self) -> placed.buffer:
        if self.tile is None:
            raise mistake("this buffer is on no tile: pass it in a Worker's fn_args")
        options = (self._name, self._address, self._initial_value)
        return placed.buffer(self.tile.op, self.type, *options)

    @property
    def number(self) -> int:
        return int(self.op.number)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        return self.op[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.tile is None and builder.current().in_sequence:
            warn(f"{where()}: this writes to a buffer that no Worker was given, and has no effect")
        else:
            self.op[index] = value


GlobalBuffer = Buffer


class LocalBuffer(placed.buffer):
    """Memory of the core in whose function it is made."""

    def __init__(
        self, type: Any = None, initial_value: Any = None, name: str | None = None
    ) -> None:
        type = _buffer_type(type, initial_value)
        super().__init__(cores.current().tile, type, name, None, initial_value)
