"""The high level's runtime sequence."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from xsched_npu_sim._compiler import builder, source
from xsched_npu_sim._compiler.sequence import Emitter, HostBuffer, Transfer
from xsched_npu_sim._compiler.source import mistake, where
from xsched_npu_sim._hardware import S2MM, TASK_QUEUE_DEPTH, Tile
from xsched_npu_sim.aie.dialects import aiex
from xsched_npu_sim.aie.helpers.taplib import TensorAccessPattern
from xsched_npu_sim.aie.iron.dataflow import Endpoint, ObjectFifoHandle
from xsched_npu_sim.aie.iron.device import AnyShimTile, PlacementTile
from xsched_npu_sim.aie.iron.worker import Worker, WorkerRuntimeBarrier

__all__ = ["Runtime"]


class HostEndpoint(Endpoint):
    """The shim tile through which the host fills or drains a FIFO."""


class TaskGroup:
    """Transfers that are waited for, and whose descriptors are freed, together."""

    def __init__(self) -> None:
        self.running: list[Transfer] = []

    def finish(self, emitter: Emitter, count: int | None = None) -> None:
        finished = self.running[:count]
        del self.running[:count]
        for transfer in finished:
            if transfer.token:
                emitter.wait(transfer.fifo, transfer.shim)
            emitter.free(transfer)


class TraceRequest(NamedTuple):
    size: int
    offset: int
    ddr_id: int | None
    workers: list[Worker] | None
    events: dict[str, Any]
    where: str


class Runtime:
    def __init__(self, strict_task_groups: bool = True) -> None:
        self.types: tuple[Any, ...] = ()
        self.workers: list[Worker] = []
        self.endpoints: list[HostEndpoint] = []
        self.trace: TraceRequest | None = None
        self._steps: list[tuple[str, Callable[[], None]]] = []
        self._ungrouped = TaskGroup()
        self._groups = [self._ungrouped]

    @contextlib.contextmanager
    def sequence(self, *input_types: Any) -> Iterator[Any]:
        """Gives the host's buffers: a tuple, or the buffer itself if there is one."""
        self.types = input_types
        buffers = tuple(HostBuffer(n, source.array_type(t)) for n, t in enumerate(input_types))
        yield buffers[0] if len(buffers) == 1 else buffers

    def start(self, *workers: Worker) -> None:
        for worker in workers:
            if not isinstance(worker, Worker):
                raise mistake(f"start takes Workers, as start(*workers), not {worker!r}")
            if worker not in self.workers:
                self.workers.append(worker)

    def task_group(self) -> TaskGroup:
        self._groups.append(TaskGroup())
        return self._groups[-1]

    def finish_task_group(self, task_group: TaskGroup) -> None:
        self._steps.append((where(), functools.partial(builder.defer, task_group.finish)))

    def fill(
        self,
        in_fifo: ObjectFifoHandle,
        source: HostBuffer,
        tap: TensorAccessPattern | None = None,
        task_group: TaskGroup | None = None,
        wait: bool = False,
        placement: PlacementTile = AnyShimTile,
    ) -> None:
        if not (isinstance(in_fifo, ObjectFifoHandle) and in_fifo.produces):
            raise mistake("fill takes a FIFO's producer handle: use .prod()")
        self._transfer(in_fifo, source, tap, task_group, wait, placement)

    def drain(
        self,
        out_fifo: ObjectFifoHandle,
        dest: HostBuffer,
        tap: TensorAccessPattern | None = None,
        task_group: TaskGroup | None = None,
        wait: bool = False,
        placement: PlacementTile = AnyShimTile,
    ) -> None:
        if not isinstance(out_fifo, ObjectFifoHandle) or out_fifo.produces:
            raise mistake("drain takes a FIFO's consumer handle: use .cons()")
        self._transfer(out_fifo, dest, tap, task_group, wait, placement)

    def inline_ops(self, inline_func: Callable[..., Any], inline_args: Sequence[Any] = ()) -> None:
        """Calls the function at this point of the sequence. It may use the placed level."""
        place = where()

        def run() -> None:
            builder.defer(self._finish_awaited)
            with source.as_if_at(None):
                inline_func(*inline_args)

        self._steps.append((place, run))

    def set_barrier(self, barrier: WorkerRuntimeBarrier, value: int) -> None:
        def set_locks() -> None:
            for lock in barrier.locks.values():
                aiex.set_lock_value(lock, value)

        self.inline_ops(set_locks)

    def enable_trace(
        self,
        trace_size: int | None = None,
        trace_offset: int | None = None,
        workers: Sequence[Worker] | None = None,
        ddr_id: int | None = None,
        **events: Any,
    ) -> None:
        """Takes the sizes and event lists of `configure_packet_tracing_aie2`. Size 0 is off."""
        if trace_size:
            chosen = None if workers is None else list(workers)
            self.trace = TraceRequest(
                trace_size, trace_offset or 0, ddr_id, chosen, events, where()
            )

    def resolve(self) -> None:
        for place, step in self._steps:
            with source.as_if_at(place):
                step()
        for group in self._groups:
            builder.defer(group.finish)

    def _transfer(
        self,
        handle: ObjectFifoHandle,
        buffer: HostBuffer,
        tap: TensorAccessPattern | None,
        group: TaskGroup | None,
        wait: bool,
        placement: PlacementTile,
    ) -> None:
        endpoint = self._endpoint(handle, placement)
        transfer = aiex.shim_dma_single_bd_task(handle.name, buffer, tap, issue_token=bool(wait))

        def emit(emitter: Emitter) -> None:
            transfer.shim = endpoint.placement if isinstance(endpoint.placement, Tile) else None
            self._make_way(emitter, transfer)
            emitter.start(transfer)
            (group or self._ungrouped).running.append(transfer)

        self._steps.append((where(), functools.partial(builder.defer, emit)))

    def _endpoint(self, handle: ObjectFifoHandle, placement: PlacementTile) -> HostEndpoint:
        # Designs call .cons() for every drain, and mean the same end each time.
        for endpoint in self.endpoints:
            known = endpoint.handles[0]
            same_end = (known.fifo, known.produces) == (handle.fifo, handle.produces)
            if same_end and (known is handle or placement in (endpoint.placement, AnyShimTile)):
                return endpoint
        self.endpoints.append(HostEndpoint(placement))
        self.endpoints[-1].attach(handle)
        return self.endpoints[-1]

    def _finish_awaited(self, emitter: Emitter) -> None:
        """Finish the ungrouped transfers up to the last one that has `wait`."""
        awaited = [n for n, transfer in enumerate(self._ungrouped.running, 1) if transfer.token]
        self._ungrouped.finish(emitter, max(awaited, default=0))

    def _make_way(self, emitter: Emitter, transfer: Transfer) -> None:
        """An ungrouped `wait` is put off, so that a drain may come before the fill that feeds it.
        It falls due when its data, its descriptor or its place in a task queue is needed."""
        channel = emitter.channel(transfer.fifo, transfer.shim)
        running = [(t, emitter.channel(t.fifo, t.shim)) for t in self._ungrouped.running]
        reads_its_output = channel.direction != S2MM and any(
            earlier.token and earlier.buffer == transfer.buffer and on.direction == S2MM
            for earlier, on in running
        )
        queue_is_full = sum(on == channel for _, on in running) >= TASK_QUEUE_DEPTH
        if reads_its_output or queue_is_full or not emitter.free_descriptors(channel.tile):
            self._finish_awaited(emitter)
