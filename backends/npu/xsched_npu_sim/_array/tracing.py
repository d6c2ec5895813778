"""The trace units, which watch the simulation, and the channels that take their packets out."""

from __future__ import annotations

import enum
import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from xsched_npu_sim._array.clock import Clock
from xsched_npu_sim._design import TraceRoute
from xsched_npu_sim._hardware import S2MM, Tile, dma_port
from xsched_npu_sim._trace import registers as trace_registers
from xsched_npu_sim._trace.encode import PACKET_WORDS, Encoder, packet_header
from xsched_npu_sim._trace.registers import kinds_on
from xsched_npu_sim._words import Words

TRUE = 1
_IDLE, _RUNNING, _STALLED, _TLAST = range(4)
_FIRST_PORT_SIGNAL = 256
_WORDS_WITHOUT_BUFFER = 1 << 16


def _port_signal(master: bool, port: int, state: int) -> int:
    """A signal is an event's id, or one of these for the state of a stream switch port."""
    return _FIRST_PORT_SIGNAL + 4 * (32 * master + port) + state


class Window(NamedTuple):
    """Words of a host buffer that a trace may fill."""

    argument: int
    memory: Words
    start: int
    end: int


class TraceSink:
    """A shim channel that traces are routed to. It writes them out when the command ends, since
    only then is it known which parts of the host's buffers hold data."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.windows: list[Window] = []
        self.tokens = 0
        self.words: list[int] = []
        self._capacity = _WORDS_WITHOUT_BUFFER

    @property
    def full(self) -> bool:
        return len(self.words) > self._capacity

    def add_window(self, window: Window) -> None:
        if all((w.argument, w.start) != (window.argument, window.start) for w in self.windows):
            self.windows.append(window._replace(end=min(window.end, len(window.memory))))
            self._capacity = sum(max(0, w.end - w.start) for w in self.windows)

    def flush(self, data: Iterable[tuple[int, Words, int, int]]) -> tuple[int, str | None]:
        """Write around `data`, the ranges that transfers used. Return the bytes and any warning."""
        words, windows = np.array(self.words, np.uint32), self.windows
        self.words, self.windows, self.tokens, self._capacity = [], [], 0, _WORDS_WITHOUT_BUFFER
        if len(words) and not windows:
            return 0, f"a trace is routed to {self.name}, but no descriptor was started there"
        written = 0
        obstacle = ""
        for _, memory, start, end in windows:
            for argument, other, first, last in data:
                if other is memory and first < end and last > start:
                    end = max(start, first)
                    obstacle = f", where it meets the data in host buffer {argument}"
            room = memory[start:end]
            part = words[written : written + len(room) // PACKET_WORDS * PACKET_WORDS]
            room[: len(part)] = part
            room[len(part) :] = 0  # or an earlier run's longer trace would show through
            written += len(part)
        if written == len(words):
            return 4 * written, None
        return 4 * written, (
            f"the trace buffer is full at {4 * written} bytes{obstacle}: later events are lost"
        )


class TraceUnit:
    """Signals are reported as edges, at the present cycle or later, and encoded as time passes."""

    def __init__(
        self,
        route: TraceRoute,
        column: int,
        sink: TraceSink,
        registers: dict[int, int],
        clock: Clock,
    ) -> None:
        self.route = route
        self.kind = kinds_on(route.tile)[route.port]
        self.name = f"the {self.kind.name} trace of {route.tile}"
        self.armed = False
        self._column = column
        self._sink = sink
        self._registers = registers
        self._clock = clock
        self._edges: list[tuple[int, int, int]] = []
        self._levels: Counter[int] = Counter({TRUE: 1})
        self._levels.update(_port_signal(m, p, _IDLE) for m in (False, True) for p in range(32))
        self._slots: dict[int, int] = {}  # the mask of the slots that watch each signal
        self._mask = 0
        self._time = 0
        self._timer_zero = 0
        self._encoder: Encoder | None = None
        self._settings = trace_registers.read_settings(registers, route.tile, self.kind)

    def configure(self, register: int) -> None:
        """One of its registers has been written."""
        self._catch_up()
        settings = trace_registers.read_settings(self._registers, self.route.tile, self.kind)
        self._settings, self._slots = settings, {}
        for slot, signal in enumerate(settings.events):
            if monitor := self.kind.port_monitor(signal):
                signal = _port_signal(*settings.ports[monitor[0]], monitor[1])
            self._slots[signal] = self._slots.get(signal, 0) | 1 << slot
        self._mask = sum(mask for signal, mask in self._slots.items() if self._levels[signal] > 0)
        if register == trace_registers.TIMER_CONTROL and self._timer_control >> 31:
            self._timer_zero = self._time
        if register == trace_registers.CONTROL_0:
            self._stop()
            self.armed = settings.start != 0
            if self._levels[settings.start] > 0:
                self._on_rise(settings.start)

    @property
    def _timer_control(self) -> int:
        address = self.route.tile.address(self.kind.base + trace_registers.TIMER_CONTROL)
        return self._registers.get(address, 0)

    def records(self, signal: int) -> bool:
        return signal in self._slots and not self._sink.full

    def change(self, signal: int, time: int, step: int) -> None:
        self._catch_up()
        heapq.heappush(self._edges, (time, -step, signal))

    def span(self, signal: int, begin: int, end: int, step: int = 1) -> None:
        self.change(signal, begin, step)
        heapq.heappush(self._edges, (end, step, signal))

    def pulse(self, signal: int, delay: int = 0) -> None:
        self.span(signal, self._clock.now + delay, self._clock.now + delay + 1)

    def lock_event(self, lock: int, event: int) -> None:
        if self.kind.first_lock_event is not None and lock < 8:
            self.pulse(self.kind.first_lock_event + 4 * lock + event)

    def end_command(self) -> Iterator[str]:
        """Stop, so that each command's buffer holds a whole trace. Yields warnings."""
        self._catch_up(ahead=2)  # so that what ends or pulses in the last cycle is closed
        if self.armed:
            event = self.kind.event_name(self._settings.start)
            yield f"{self.name} is empty: its start event, {event}, never fired"
        elif self._encoder and self.route.packet_id not in (None, self._settings.packet_id):
            yield (
                f"{self.name} has packet id {self._settings.packet_id}, and its packetflow has "
                f"{self.route.packet_id}: real hardware would lose it"
            )
        self.armed = False
        self._stop()

    def _catch_up(self, ahead: int = 0) -> None:
        edges, now = self._edges, self._clock.now + ahead
        while edges and edges[0][0] < now:
            time, fall, signal = heapq.heappop(edges)
            self._hold_until(time)
            self._levels[signal] -= fall
            if self._levels[signal] > 0:
                self._mask |= self._slots.get(signal, 0)
                if fall < 0:
                    self._on_rise(signal)
            else:
                self._mask &= ~self._slots.get(signal, 0)
        self._hold_until(now)

    def _hold_until(self, time: int) -> None:
        if self._encoder and time > self._time and not self._sink.full:
            self._encoder.hold(self._mask, time - self._time)
        self._time = max(self._time, time)

    def _on_rise(self, signal: int) -> None:
        if signal == self._timer_control >> 8 & self.kind.event_mask:
            self._timer_zero = self._time
        if self.armed and signal == self._settings.start:
            self.armed = False
            self._encoder = Encoder(self._time - self._timer_zero, self._send)
        elif self._encoder and signal == self._settings.stop:
            self._encoder.hold(self._mask, 1)
            self._stop()

    def _stop(self) -> None:
        if self._encoder:
            self._encoder.stop()
        self._encoder = None

    def _send(self, payload: tuple[int, ...]) -> None:
        if not self._sink.full:
            settings, row = self._settings, self.route.tile.row
            header = packet_header(settings.packet_id, settings.packet_type, row, self._column)
            self._sink.words += (header, *payload)


class DmaEvent(enum.IntEnum):
    START_TASK = 0
    FINISHED_BD = 1
    FINISHED_TASK = 2
    STALLED_LOCK = 3
    STALLED_STREAM = 4


class ChannelProbe:
    """Shows a DMA channel to its tile's units: its own events, and those of its switch port."""

    def __init__(
        self, units: list[TraceUnit], tile: Tile, direction: int, channel: int, clock: Clock
    ) -> None:
        self._clock = clock
        self._receives = direction == S2MM
        self._event_offset = 2 * direction + channel
        self._dma_units = [u for u in units if u.kind.first_dma_event is not None and channel < 2]
        self._port_units = [unit for unit in units if unit.kind.first_port_event is not None]
        self._lock_stall = self._stream_stall = self._port_stall = False
        self._port = _port_signal(self._receives, dma_port(tile, direction, channel), 0)

    def _signal(self, unit: TraceUnit, event: DmaEvent) -> int:
        return (unit.kind.first_dma_event or 0) + 4 * event + self._event_offset

    def pulse(self, event: DmaEvent) -> None:
        for unit in self._dma_units:
            unit.pulse(self._signal(unit, event))

    def _set(self, event: DmaEvent, step: int) -> None:
        for unit in self._dma_units if step else ():
            unit.change(self._signal(unit, event), self._clock.now, step)

    def set_lock_stall(self, stalled: bool) -> None:
        self._set(DmaEvent.STALLED_LOCK, stalled - self._lock_stall)
        self._lock_stall = stalled

    def set_stream_stall(self, stalled: bool, *, offered: bool) -> None:
        """`stalled`: it is ready and another end is not. `offered`: the source has data."""
        self._set(DmaEvent.STALLED_STREAM, stalled - self._stream_stall)
        self._stream_stall = stalled
        port_stall = offered and self._lock_stall if self._receives else stalled
        if step := port_stall - self._port_stall:
            for unit in self._port_units:
                unit.change(self._port + _STALLED, self._clock.now, step)
                unit.change(self._port + _IDLE, self._clock.now, -step)
        self._port_stall = port_stall

    def run(self, begin: int, end: int, *, last: bool) -> None:
        for unit in self._port_units:
            unit.span(self._port + _RUNNING, begin, end)
            unit.span(self._port + _IDLE, begin, end, -1)
            if last:
                unit.span(self._port + _TLAST, end - 1, end)
