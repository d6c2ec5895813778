"""Placers, which choose the tiles that a design leaves open."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence

from xsched_npu_sim._errors import DesignError
from xsched_npu_sim._hardware import COMPUTE, FIRST_CORE_ROW, MEM_TILE, SHIM, Tile, TileKind
from xsched_npu_sim.aie.iron.dataflow import Endpoint, ObjectFifoHandle
from xsched_npu_sim.aie.iron.device import Device
from xsched_npu_sim.aie.iron.runtime import Runtime
from xsched_npu_sim.aie.iron.worker import Worker

__all__ = ["Placer", "SequentialPlacer"]


class Placer(ABC):
    @abstractmethod
    def make_placement(
        self,
        device: Device,
        rt: Runtime,
        workers: Sequence[Worker],
        object_fifos: Sequence[ObjectFifoHandle],
    ) -> None:
        """Call `place(tile)` on each worker and each handle's `endpoint` that has no tile."""


class SequentialPlacer(Placer):
    """Workers fill each column in turn. Links and the host's ends go to the column nearest to
    their FIFOs' other ends that has channels left."""

    def __init__(self, cores_per_col: int | None = None) -> None:
        self._cores_per_col = cores_per_col

    def make_placement(
        self,
        device: Device,
        rt: Runtime,
        workers: Sequence[Worker],
        object_fifos: Sequence[ObjectFifoHandle],
    ) -> None:
        top = FIRST_CORE_ROW + (self._cores_per_col or device.rows)
        taken = [worker.tile for worker in workers]
        free = [tile for tile in device.get_compute_tiles() if tile.row < top and tile not in taken]
        for worker in workers:
            if not isinstance(worker.tile, Tile):
                if not free:
                    raise DesignError(worker.where, "the device has no core left for this Worker")
                worker.place(free.pop(0))

        endpoints = list(dict.fromkeys(h.endpoint for h in object_fifos if h.endpoint))
        used: Counter[tuple[Tile, bool]] = Counter()
        for endpoint in endpoints:
            if isinstance(endpoint.tile, Tile):
                used.update((endpoint.tile, handle.produces) for handle in endpoint.handles)
        candidates: dict[TileKind, list[Tile]] = {
            COMPUTE: free + device.get_compute_tiles(),
            MEM_TILE: device.get_mem_tiles(),
            SHIM: device.get_shim_tiles(),
        }
        for kind, tiles in candidates.items():
            for endpoint in endpoints:
                if endpoint.tile is kind:
                    tile = _best(endpoint, tiles, used)
                    endpoint.place(tile)
                    used.update((tile, handle.produces) for handle in endpoint.handles)


def _best(endpoint: Endpoint, tiles: list[Tile], used: Counter[tuple[Tile, bool]]) -> Tile:
    """If no tile has room, the nearest, so that the layout can say what is short."""
    wanted = Counter(handle.produces for handle in endpoint.handles)
    columns = [
        other.endpoint.tile.col
        for handle in endpoint.handles
        for other in (handle.fifo.producer, *handle.fifo.consumers)
        if other and other.endpoint and isinstance(other.endpoint.tile, Tile)
    ]

    def cost(tile: Tile) -> tuple[bool, int]:
        full = any(used[tile, side] + count > tile.kind.channels for side, count in wanted.items())
        return full, sum(abs(tile.col - column) for column in columns)

    return min(tiles, key=cost)
