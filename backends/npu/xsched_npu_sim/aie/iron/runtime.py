"""The high level's runtime sequence.

Since July 2026 it is a function, which is called while its program is resolved. Before that it was
a `with` block. Such a block only notes down calls, which are then made in the function's place.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from xsched_npu_sim._compiler import builder, source
from xsched_npu_sim._compiler.sequence import HostBuffer
from xsched_npu_sim._compiler.source import mistake, renamed, where
from xsched_npu_sim._compiler.tracing import OWN_BUFFER
from xsched_npu_sim._errors import lacking
from xsched_npu_sim.aie.helpers.taplib import TensorAccessPattern
from xsched_npu_sim.aie.iron import _transfers
from xsched_npu_sim.aie.iron._transfers import Task, TaskGroup, Transfers
from xsched_npu_sim.aie.iron.dataflow import Flow, ObjectFifoHandle, TileDma
from xsched_npu_sim.aie.iron.dataflow.endpoint import RuntimeEndpoint
from xsched_npu_sim.aie.iron.device import AnyShimTile, Tile
from xsched_npu_sim.aie.iron.lock import Lock
from xsched_npu_sim.aie.iron.worker import Worker, WorkerRuntimeBarrier

__all__ = [
    "Runtime",
    "RuntimeData",
    "RuntimeEndpoint",
    "ScratchpadParameter",
    "Task",
    "TaskGroup",
    "sync_parameters",
]

RuntimeData = HostBuffer
ScratchpadParameter = sync_parameters = source.not_simulated("scratchpad parameters")


class TraceRequest(NamedTuple):
    size: int
    workers: Sequence[Worker] | None
    events: dict[str, Any]
    """For `configure_trace`."""
    buffer: int | None
    """As for `send_to_host`, like the next two."""
    offset: int
    column: int
    where: str


class Runtime:
    """Calls `seq_fn(*fn_args)`, with a host buffer in the place of each array type."""

    def __init__(
        self,
        seq_fn: Callable[..., Any] | None = None,
        fn_args: Sequence[Any] | None = None,
        *,
        strict_task_groups: bool = True,
    ) -> None:
        self.types: list[Any] = []
        self.workers: list[Worker] = []
        self.parts: list[Any] = []
        """What the design has besides its workers and their arguments."""
        self.trace: TraceRequest | None = None
        self._steps: list[tuple[str | None, Callable[[], Any]]] = []
        self._is_block = not callable(seq_fn)
        self._may_mix = self._is_block or not strict_task_groups
        if callable(seq_fn):
            arguments = [self._argument(item) for item in fn_args or ()]
            self._steps.append((None, functools.partial(seq_fn, *arguments)))

    def _argument(self, item: Any) -> Any:
        if source.is_array_type(item):
            self.types.append(item)
            return HostBuffer(len(self.types) - 1, source.array_type(item))
        if isinstance(item, type):
            raise mistake(lacking("scalar arguments of a runtime sequence"))
        for part in source.flattened([item]):
            if isinstance(part, ObjectFifoHandle):
                self._connect(part, part.shim)
            else:
                self.parts.append(part)
        return item

    def _connect(self, handle: ObjectFifoHandle, tile: Tile | None) -> ObjectFifoHandle:
        """Return the handle of the host's end: designs call .cons() for every drain of one."""
        for known in handle.fifo.consumers if not handle.produces and not handle.endpoint else ():
            end = known.endpoint
            if isinstance(end, RuntimeEndpoint) and tile in (None, AnyShimTile, end.tile):
                return known
        if not isinstance(handle.endpoint, RuntimeEndpoint):
            handle.endpoint = RuntimeEndpoint(tile)
        self.parts.append(handle)
        return handle

    def add_flow(self, flow: Flow) -> None:
        self.parts.append(flow)

    def add_lock(self, lock: Lock) -> None:
        self.parts.append(lock)

    def add_tile_dma(self, tile_dma: TileDma) -> None:
        self.parts.append(tile_dma)

    def resolve(self) -> None:
        with Transfers(waits_when_needed=self._is_block, may_mix=self._may_mix).recording():
            for place, step in self._steps:
                with source.as_if_at(place):
                    step()

    # The rest is the `with` block.

    @contextlib.contextmanager
    def sequence(self, *input_types: Any) -> Iterator[Any]:
        """Give the host's buffers: a tuple, or the buffer itself if there is one."""
        self.types = []
        buffers = tuple(self._argument(source.array_type(item)) for item in input_types)
        yield buffers[0] if len(buffers) == 1 else buffers

    def _note(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        self._steps.append((where(), functools.partial(function, *arguments, **options)))

    def start(self, *workers: Worker) -> None:
        self.workers += workers

    def task_group(self) -> TaskGroup:
        return TaskGroup()

    def finish_task_group(self, task_group: TaskGroup) -> None:
        self._note(task_group.finish)

    @renamed(placement="tile")
    def fill(
        self,
        in_fifo: ObjectFifoHandle,
        source: HostBuffer,
        tap: TensorAccessPattern | None = None,
        task_group: TaskGroup | None = None,
        wait: bool = False,
        tile: Tile | None = AnyShimTile,
        **options: Any,
    ) -> None:
        if not (isinstance(in_fifo, ObjectFifoHandle) and in_fifo.produces):
            raise mistake("fill takes a FIFO's producer handle: use .prod()")
        handle = self._connect(in_fifo, tile)
        self._note(handle.fill, source, tap, wait, group=task_group, **options)

    @renamed(placement="tile")
    def drain(
        self,
        out_fifo: ObjectFifoHandle,
        dest: HostBuffer,
        tap: TensorAccessPattern | None = None,
        task_group: TaskGroup | None = None,
        wait: bool = False,
        tile: Tile | None = AnyShimTile,
        **options: Any,
    ) -> None:
        if not isinstance(out_fifo, ObjectFifoHandle) or out_fifo.produces:
            raise mistake("drain takes a FIFO's consumer handle: use .cons()")
        handle = self._connect(out_fifo, tile)
        self._note(handle.drain, dest, tap, wait, group=task_group, **options)

    def inline_ops(self, inline_func: Callable[..., Any], inline_args: Sequence[Any] = ()) -> None:
        """Call the function at this point of the sequence. It may use the placed level."""

        def run() -> None:
            builder.defer(_transfers.current().finish_awaited)
            with source.as_if_at(None):
                inline_func(*inline_args)

        self.parts += source.flattened(inline_args)
        self._note(run)

    def set_barrier(self, barrier: WorkerRuntimeBarrier, value: int) -> None:
        self.inline_ops(barrier.set, [value])

    def enable_trace(
        self,
        trace_size: int | None = None,
        trace_offset: Any = None,
        workers: Sequence[Worker] | None = None,
        ddr_id: int | None = None,
        *,
        reuse_output_buffer: bool | None = None,
        egress_shim_col: int = 0,
        **events: Any,
    ) -> None:
        """Trace the workers, with the event lists of `configure_trace`. Size 0 is off."""
        if isinstance(trace_offset, list | tuple):  # the second argument since March 2026
            trace_offset, workers = 0, trace_offset
        if reuse_output_buffer is not None:
            ddr_id = -1 if reuse_output_buffer else None
        elif ddr_id is None:
            ddr_id = 2 if trace_offset else OWN_BUFFER
        place = (ddr_id, trace_offset or 0, egress_shim_col)
        self.trace = TraceRequest(trace_size or 0, workers, events, *place, where())
