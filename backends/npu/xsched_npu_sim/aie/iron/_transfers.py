"""The transfers of the high level's runtime sequence, and when each is waited for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from xsched_npu_sim._compiler import builder
from xsched_npu_sim._compiler.sequence import Emitter, HostBuffer, Transfer
from xsched_npu_sim._compiler.source import mistake, refuse_options, where
from xsched_npu_sim._errors import DesignError
from xsched_npu_sim._hardware import S2MM, TASK_QUEUE_DEPTH
from xsched_npu_sim.aie.dialects import aiex
from xsched_npu_sim.aie.helpers.taplib import TensorAccessPattern

if TYPE_CHECKING:
    from xsched_npu_sim.aie.iron.dataflow import ObjectFifoHandle


class Task:
    """A transfer that was started."""

    def __init__(self, handle: Transfer) -> None:
        self.handle = handle

    def await_(self) -> None:
        aiex.dma_await_task(self.handle)

    def free(self) -> None:
        aiex.dma_free_task(self.handle)


class TaskGroup:
    """Transfers that are waited for, and whose descriptors are freed, together."""

    def __init__(self, id: int | None = None) -> None:
        self.where = where()
        self.running: list[Transfer] = []

    def finish(self) -> None:
        current().unfinished.pop(self, None)
        builder.defer(self.emit_ending)

    def emit_ending(self, emitter: Emitter, count: int | None = None) -> None:
        """Wait for the first `count` transfers, or for all, and free them."""
        finished = self.running[:count]
        del self.running[:count]
        for transfer in finished:
            if transfer.token:
                emitter.wait(transfer.fifo, transfer.shim)
            emitter.free(transfer)


class Transfers:
    """The transfers of one sequence. Those in no group are waited for at its end."""

    def __init__(self, *, waits_when_needed: bool, may_mix: bool) -> None:
        self._may_mix = may_mix
        self._first_is_grouped: bool | None = None
        self.unfinished: dict[TaskGroup, None] = {}
        self._ungrouped = TaskGroup()
        self._waits_when_needed = waits_when_needed

    def start(
        self,
        handle: ObjectFifoHandle,
        buffer: HostBuffer,
        tap: TensorAccessPattern | None = None,
        wait: bool = False,
        packet: tuple[int, int] | None = None,
        offset_parameter: Any = None,
        group: TaskGroup | None = None,
        sizes: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        offset: int | None = None,
        transfer_len: int | None = None,
        managed: bool = True,
    ) -> Task:
        """Start a transfer. One that is not `managed` is for its caller to await and free."""
        refuse_options("a transfer", {"offset_parameter": offset_parameter})
        if group and not managed:
            raise mistake("a transfer in a group is managed by that group")
        if managed and self._first_is_grouped is None:
            self._first_is_grouped = group is not None
        elif managed and self._first_is_grouped != (group is not None) and not self._may_mix:
            raise mistake(
                "some transfers have a group and others have none: give each a group, or pass "
                "strict_task_groups=False to the Runtime"
            )
        shape = (tap, offset, sizes, strides, transfer_len)
        transfer = aiex.shim_dma_single_bd_task(
            handle.name, buffer, *shape, bool(wait), packet=packet
        )
        transfer.shim = handle.endpoint.tile.op if handle.endpoint else None
        if group:
            self.unfinished[group] = None

        def emit(emitter: Emitter) -> None:
            if self._waits_when_needed:
                self._make_way(emitter, transfer)
            emitter.start(transfer)
            if managed:
                (group or self._ungrouped).running.append(transfer)

        builder.defer(emit)
        return Task(transfer)

    def finish_awaited(self, emitter: Emitter) -> None:
        """Finish the ungrouped transfers up to the last one that has `wait`."""
        awaited = [n for n, transfer in enumerate(self._ungrouped.running, 1) if transfer.token]
        self._ungrouped.emit_ending(emitter, max(awaited, default=0))

    def _make_way(self, emitter: Emitter, transfer: Transfer) -> None:
        """Finish ungrouped transfers if this one needs their data, descriptor or place in a queue.

        Early releases of mlir-aie waited for each at once, and designs of that time rely on it.
        """
        channel = emitter.channel(transfer.fifo, transfer.shim)
        running = [(t, emitter.channel(t.fifo, t.shim)) for t in self._ungrouped.running]
        reads_its_output = channel.direction != S2MM and any(
            earlier.token and earlier.buffer == transfer.buffer and on.direction == S2MM
            for earlier, on in running
        )
        queue_is_full = sum(on == channel for _, on in running) >= TASK_QUEUE_DEPTH
        if reads_its_output or queue_is_full or not emitter.free_descriptors(channel.tile):
            self.finish_awaited(emitter)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        token = _recording.set(self)
        try:
            yield
            self._ungrouped.finish()
            for group in list(self.unfinished):
                if not self._waits_when_needed:
                    raise DesignError(group.where, "this TaskGroup is never finished")
                group.finish()
        finally:
            _recording.reset(token)


_recording: ContextVar[Transfers | None] = ContextVar("transfers", default=None)


def current() -> Transfers:
    if transfers := _recording.get():
        return transfers
    raise mistake("this belongs in the function of a Runtime")
