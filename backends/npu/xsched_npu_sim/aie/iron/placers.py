"""Placers, which designs passed to `resolve_program` until April 2026."""

from __future__ import annotations

from collections.abc import Sequence

from xsched_npu_sim.aie.iron.dataflow import ObjectFifoHandle
from xsched_npu_sim.aie.iron.device import Device
from xsched_npu_sim.aie.iron.runtime import Runtime
from xsched_npu_sim.aie.iron.worker import Worker

__all__ = ["Placer", "SequentialPlacer"]


class Placer:
    cores_per_col: int | None = None

    def make_placement(
        self,
        device: Device,
        rt: Runtime,
        workers: Sequence[Worker],
        object_fifos: Sequence[ObjectFifoHandle],
    ) -> None:
        """Call `place(tile)` on any of the workers and the handles' endpoints.

        The rest are placed as they are with no placer.
        """


class SequentialPlacer(Placer):
    """Leaves every choice to the program, but may limit the workers in a column."""

    def __init__(self, cores_per_col: int | None = None) -> None:
        self.cores_per_col = cores_per_col
