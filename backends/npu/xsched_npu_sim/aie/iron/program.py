"""Lowers the high level onto the placed level."""

from __future__ import annotations

import sys

from xsched_npu_sim._compiler import builder
from xsched_npu_sim._compiler.source import as_if_at, mistake
from xsched_npu_sim._errors import DesignError
from xsched_npu_sim._hardware import SHIM, Tile
from xsched_npu_sim.aie.dialects import aie as placed
from xsched_npu_sim.aie.dialects import aiex
from xsched_npu_sim.aie.extras.context import mlir_mod_ctx
from xsched_npu_sim.aie.iron.controlflow import range_
from xsched_npu_sim.aie.iron.dataflow import Endpoint, Link, ObjectFifo, ObjectFifoHandle
from xsched_npu_sim.aie.iron.device import Device
from xsched_npu_sim.aie.iron.placers import Placer
from xsched_npu_sim.aie.iron.runtime import Runtime, TraceRequest
from xsched_npu_sim.aie.iron.worker import GlobalBuffer, Worker, WorkerRuntimeBarrier
from xsched_npu_sim.aie.utils import trace

__all__ = ["Program"]


def _tile(endpoint: Endpoint) -> Tile:
    if not isinstance(endpoint.tile, Tile):
        raise DesignError(endpoint.where, "this has no tile: pass a placer to resolve_program")
    with as_if_at(endpoint.where):
        return placed.tile(*endpoint.tile)


def _ends(fifo: ObjectFifo) -> list[tuple[ObjectFifoHandle, Endpoint]]:
    handles = (fifo.producer, *fifo.consumers)
    ends = [(handle, handle.endpoint) for handle in handles if handle and handle.endpoint]
    if not ends or not ends[0][0].produces:
        raise DesignError(fifo.where, f"nothing produces {fifo.name!r}")
    if len(ends) < 2:
        raise DesignError(fifo.where, f"nothing consumes {fifo.name!r}")
    return ends


class Program:
    def __init__(self, device: Device, rt: Runtime) -> None:
        if not isinstance(device, Device):
            raise mistake(f"a Program takes a device, such as NPU1Col1(), not {device!r}")
        self._device = device
        self._rt = rt

    def resolve_program(
        self, placer: Placer | None = None, device_name: str = "main"
    ) -> builder.Module:
        rt = self._rt
        endpoints: list[Endpoint] = [*rt.endpoints, *rt.workers]
        fifos: dict[ObjectFifo, list[tuple[ObjectFifoHandle, Endpoint]]] = {}
        for endpoint in endpoints:  # grows as links and other ends are found
            if isinstance(endpoint, Worker) and endpoint not in rt.workers:
                raise DesignError(endpoint.where, "this Worker is never started: use rt.start")
            for handle in endpoint.handles:
                ends = fifos.setdefault(handle.fifo, _ends(handle.fifo))
                endpoints.extend(other for _, other in ends if other not in endpoints)
        if placer:
            handles = [handle for ends in fifos.values() for handle, _ in ends]
            placer.make_placement(self._device, rt, rt.workers, handles)

        with mlir_mod_ctx() as context:

            @placed.device(self._device.kind)
            def _describe() -> None:
                for fifo, ends in fifos.items():
                    _lower_fifo(fifo, ends)
                for link in endpoints:
                    if isinstance(link, Link):
                        _lower_link(link)
                self._lower_workers()
                self._lower_sequence()

        return context.module

    def _lower_workers(self) -> None:
        seen: set[GlobalBuffer] = set()
        for worker in self._rt.workers:
            tile = _tile(worker)
            for item in worker.resources:
                if isinstance(item, GlobalBuffer) and item not in seen:
                    seen.add(item)
                    item.resolve(tile)
                elif isinstance(item, WorkerRuntimeBarrier):
                    with as_if_at(worker.where):
                        item.locks[tile] = placed.lock(tile, init=item.initial_value)
        for worker in self._rt.workers:
            _lower_worker(worker)

    def _lower_sequence(self) -> None:
        request = self._rt.trace
        tiles, shim = self._route_trace(request) if request else ([], Tile(0, 0))

        @aiex.runtime_sequence(*self._rt.types)
        def _sequence(*_: object) -> None:
            if request:
                events = {name: chosen for name, chosen in request.events.items() if chosen}
                own = [w.trace_events for w in self._rt.workers if w.trace_events]
                events = {"coretile_events": own[0], **events} if own else events
                with as_if_at(request.where):
                    trace.configure_packet_tracing_aie2(
                        tiles, shim, request.size, request.offset, ddr_id=request.ddr_id, **events
                    )
            self._rt.resolve()
            if request:
                trace.gen_trace_done_aie2(shim)

    def _route_trace(self, request: TraceRequest) -> tuple[list[Tile], Tile]:
        rt = self._rt
        workers = request.workers or [w for w in rt.workers if w.trace is not None] or rt.workers
        drains = [end.tile for end in rt.endpoints if not end.handles[0].produces]
        shims = self._device.get_shim_tiles()
        shim = next((tile for tile in shims if drains.count(tile) < SHIM.channels), shims[0])
        tiles = [_tile(worker) for worker in workers]
        with as_if_at(request.where):
            trace.configure_packet_tracing_flow(tiles, shim)
        return tiles, shim


def _lower_fifo(fifo: ObjectFifo, ends: list[tuple[ObjectFifoHandle, Endpoint]]) -> None:
    producer, *consumers = (_tile(endpoint) for _, endpoint in ends)
    depths = [handle.depth for handle, _ in ends]
    to_stream, *from_stream = (handle.dims for handle, _ in ends)
    with as_if_at(fifo.where):
        lowered = placed.object_fifo(
            fifo.name,
            producer,
            consumers,
            depths[0] if len(set(depths)) == 1 else depths,
            fifo.obj_type,
            to_stream,
            from_stream,
            padDimensions=fifo.pad_dimensions,
        )
        lowered.set_repeat_count(fifo.repeat_count or 1)


def _lower_link(link: Link) -> None:
    inputs, outputs = ([handle.name for handle in side] for side in (link.inputs, link.outputs))
    offsets = (link.offsets, []) if len(inputs) > 1 else ([], link.offsets)
    with as_if_at(link.where):
        placed.object_fifo_link(inputs, outputs, *offsets)


def _lower_worker(worker: Worker) -> None:
    def body() -> None:
        for _ in range_(sys.maxsize) if worker.while_true else range(1):
            if worker.core_fn:
                worker.core_fn(*worker.fn_args)

    with as_if_at(worker.where):
        trace_core = placed.core(_tile(worker), stack_size=worker.stack_size)
    trace_core(body)
