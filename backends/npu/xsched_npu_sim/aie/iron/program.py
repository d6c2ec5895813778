"""Places a design of the high level, and lowers it onto the placed level."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from xsched_npu_sim._compiler import builder, tracing
from xsched_npu_sim._compiler.source import as_if_at, flattened, mistake, where
from xsched_npu_sim._errors import DesignError
from xsched_npu_sim._trace import registers
from xsched_npu_sim.aie.dialects import aie as placed
from xsched_npu_sim.aie.dialects import aiex
from xsched_npu_sim.aie.extras.context import mlir_mod_ctx
from xsched_npu_sim.aie.iron._placement import place
from xsched_npu_sim.aie.iron.buffer import Buffer
from xsched_npu_sim.aie.iron.dataflow import ObjectFifo, ObjectFifoHandle, ObjectFifoLink, TileDma
from xsched_npu_sim.aie.iron.device import Device
from xsched_npu_sim.aie.iron.kernel import ExternalFunction
from xsched_npu_sim.aie.iron.placers import Placer
from xsched_npu_sim.aie.iron.resolvable import Resolvable
from xsched_npu_sim.aie.iron.runtime import Runtime, TraceRequest
from xsched_npu_sim.aie.iron.worker import Worker
from xsched_npu_sim.aie.utils.trace.events import PACKET_EVENTS
from xsched_npu_sim.aie.utils.trace.setup import configure_trace

__all__ = ["Program"]


class Program:
    def __init__(
        self, device: Device, rt: Runtime, workers: Sequence[Worker] | None = None
    ) -> None:
        if not isinstance(device, Device):
            raise mistake(f"a Program takes a device, such as NPU1Col1(), not {device!r}")
        self._device = device
        self._rt = rt
        self._workers = list(workers or ())
        self._trace: TraceRequest | None = None

    def enable_trace(
        self,
        trace_size: int | None = None,
        workers: Sequence[Worker] | None = None,
        reuse_output_buffer: bool = False,
        *,
        egress_shim_col: int = 0,
        **events: Any,
    ) -> None:
        """Trace the workers, with the event lists of `configure_trace`. Size 0 is off.

        The trace has a host buffer after the design's own, or else follows the data of the last.
        """
        place = (-1 if reuse_output_buffer else None, 0, egress_shim_col)
        self._trace = TraceRequest(trace_size or 0, workers, events, *place, where())

    def resolve_program(
        self, placer: Placer | str | None = None, device_name: str = "main"
    ) -> builder.Module:
        placer = None if isinstance(placer, str) else placer  # today the name comes first
        workers = [*self._rt.workers, *self._workers]
        for worker in workers:
            if not isinstance(worker, Worker):
                raise mistake(f"expected a Worker, and not {worker!r}")
        workers = list(dict.fromkeys(workers))
        given = [*self._rt.parts, *flattened([w.flat_fn_args, w.handles] for w in workers)]
        fifos = _connected_fifos(given, workers)
        parts = _parts(given)
        if placer:
            handles = [handle for fifo in fifos for handle, _ in fifo.ends()]
            placer.make_placement(self._device, self._rt, workers, handles)
        places = place(
            self._device, workers, fifos, parts, placer.cores_per_col if placer else None
        )
        ends = dict.fromkeys(end for fifo in fifos for _, end in fifo.ends())
        links = [end for end in ends if isinstance(end, ObjectFifoLink)]

        with mlir_mod_ctx() as context:

            @placed.device(self._device.kind)
            def _describe() -> None:
                builder.current().lowered.update(places)
                in_order: list[Any] = [*fifos, *links, *parts, *workers]
                for item in in_order:
                    item.resolve()

                @aiex.runtime_sequence(*self._rt.types)
                def _sequence(*_: object) -> None:
                    if (request := self._trace or self._rt.trace) and request.size:
                        _start_trace(request, workers, has_placer=placer is not None)
                    self._rt.resolve()

        ExternalFunction._instances.clear()
        return context.module


def _connected_fifos(given: list[Any], workers: list[Worker]) -> list[ObjectFifo]:
    """Return the FIFOs of the handles, and all that links join to those."""
    handles = [item for item in given if isinstance(item, ObjectFifoHandle)]
    fifos = list(dict.fromkeys(handle.fifo for handle in handles))
    for fifo in fifos:  # grows as it goes
        for _, end in fifo.ends():
            if isinstance(end, Worker) and end not in workers:
                raise DesignError(
                    end.where,
                    "this Worker is never started: give it to the Program, or to rt.start",
                )
            fifos += dict.fromkeys(
                handle.fifo for handle in end.handles if handle.fifo not in fifos
            )
    return fifos


def _parts(given: list[Any]) -> list[Resolvable]:
    """Return what lowers itself, once each. A tile's DMA comes last, as it uses the others."""
    parts = {
        id(item): item
        for item in given
        if hasattr(item, "resolve")
        and not isinstance(item, Device | Worker | ObjectFifo | PurePath | type)
        and not (isinstance(item, Buffer) and item.tile is None)
    }
    return sorted(parts.values(), key=lambda part: isinstance(part, TileDma))


def _start_trace(request: TraceRequest, workers: list[Worker], *, has_placer: bool) -> None:
    traced = request.workers or [w for w in workers if w.trace is not None] or workers
    events = {name: chosen for name, chosen in request.events.items() if chosen is not None}
    own = [worker.trace_events for worker in workers if worker.trace_events]
    if own or has_placer:  # upstream changed the default events as it dropped its placers
        events.setdefault("coretile_events", own[0] if own else PACKET_EVENTS[registers.CORE])
    with as_if_at(request.where):
        configure_trace([worker.tile.op for worker in traced], **events)
        tracing.send_to_host(request.size, request.buffer, request.offset, request.column)
