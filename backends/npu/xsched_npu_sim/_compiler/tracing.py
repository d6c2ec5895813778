"""The register writes and routes that set up a trace. Every tracing helper is made of these."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xsched_npu_sim._compiler import builder
from xsched_npu_sim._compiler.sequence import Emitter
from xsched_npu_sim._compiler.source import integer, mistake, where
from xsched_npu_sim._design import Design, TraceRoute
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import MM2S, S2MM, SHIM, Tile, dma_port, task_queue
from xsched_npu_sim._insts import AddressPatch, TaskWord, Write
from xsched_npu_sim._trace import registers
from xsched_npu_sim._trace.registers import SLOTS, UnitKind

START_EVENT, STOP_EVENT = 127, 126
"""The shim's user events, which the sequence fires."""
START_LINE, STOP_LINE = 15, 14
"""The broadcasts that carry them to the other tiles."""
OWN_BUFFER = 4
"""The host buffer that hosts kept for a trace until July 2026."""
PACKET_IDS = 32


class GenericEvent(NamedTuple):
    code: int


class PortEvent(NamedTuple):
    """A PORT_* event, with the stream switch port that its monitor is to watch."""

    code: int
    port_number: int
    master: bool = True


class ChannelEvent(NamedTuple):
    """A PORT_* event that watches a DMA channel. A master port leads into the tile."""

    code: int
    channel: int
    master: bool = True


Event = int | GenericEvent | PortEvent | ChannelEvent


class EventError(NpuError, RuntimeError):
    def __init__(self, message: str) -> None:
        super().__init__(f"{where()}: {message}")


@dataclass
class Trace:
    """One unit's trace, which a design declares and its sequence then starts."""

    tile: Tile
    kind: UnitKind
    start: int
    stop: int
    events: list[Event] = field(default_factory=list)
    packet_id: int | None = None
    ports: dict[int, tuple[int, bool]] = field(default_factory=dict)
    """The DMA channel that each monitor watches, for events that do not say."""
    is_configured: bool = False

    def configure(self) -> None:
        self.is_configured = True
        events: list[Event] = []
        for event in self.events:
            monitor = self.kind.port_monitor(code := _code(self.kind, event))
            if monitor and monitor[0] in self.ports:
                events.append(ChannelEvent(code, *self.ports[monitor[0]]))
            else:
                events.append(event)
        configure_unit(self.tile, self.kind, (self.start, self.stop), events, self.packet_id or 0)
        write(self.tile, self.kind.base + registers.TIMER_CONTROL, self.start << 8)


def write(tile: Tile, offset: int, value: int) -> None:
    builder.defer(lambda emitter: emitter.add(Write(tile.address(offset), value)))


def _code(kind: UnitKind, event: Event) -> int:
    code = integer(event.code if isinstance(event, tuple) else event, "an event")
    if not 0 <= code <= kind.event_mask:
        raise EventError(f"a {kind.name} event is 0 to {kind.event_mask}, not {code}")
    return code


def _with_port(tile: Tile, event: Event) -> Event:
    if not isinstance(event, ChannelEvent):
        return event
    if event.channel not in range(tile.kind.channels):
        raise EventError(f"{tile} has no DMA channel {event.channel} to trace")
    port = dma_port(tile, S2MM if event.master else MM2S, event.channel)
    return PortEvent(event.code, port, event.master)


def _port_selection(kind: UnitKind, events: Sequence[Event]) -> dict[int, int]:
    """Each monitor's byte of the Port Selection registers."""
    selected: dict[int, int] = {}
    assumed: dict[int, int] = {}
    for event in events:
        monitor = kind.port_monitor(_code(kind, event))
        if isinstance(event, PortEvent):
            if monitor is None or not 0 <= event.port_number < 32:
                raise EventError(f"{event} needs a {kind.name} PORT_* event and a port of 0-31")
            byte = bool(event.master) << 5 | event.port_number
            if selected.setdefault(monitor[0], byte) != byte:
                raise EventError(f"port monitor {monitor[0]} is given two different ports")
        elif monitor and isinstance(event, enum.Enum | GenericEvent):
            name = kind.event_name(_code(kind, event))
            raise EventError(f"{name} needs a port: use PortEvent({name}, port_number, master)")
        elif monitor:  # the guide's plain numbers mean the first input, then the first output
            assumed[monitor[0]] = 0x01 if monitor[0] % 2 else 0x21
    return assumed | selected


def configure_unit(
    tile: Tile,
    kind: UnitKind,
    span: tuple[Event, Event],
    events: Sequence[Event],
    packet_id: int,
    slot_order: Sequence[int] = range(SLOTS),
) -> None:
    if len(events) > SLOTS:
        raise EventError(f"a unit traces at most {SLOTS} events, not {len(events)}")
    codes = [_code(kind, event) for event in events] + [0] * (SLOTS - len(events))
    slots = bytes(codes[item] for item in slot_order)
    ports = _port_selection(kind, [_with_port(tile, event) for event in events])
    start, stop = (_code(kind, event) for event in span)
    write(tile, kind.base + registers.CONTROL_0, stop << 24 | start << 16)
    write(tile, kind.base + registers.CONTROL_1, kind.packet_type << 12 | packet_id)
    write(tile, kind.base + registers.EVENT_0, int.from_bytes(slots[:4], "little"))
    write(tile, kind.base + registers.EVENT_1, int.from_bytes(slots[4:], "little"))
    for first in sorted({monitor // 4 * 4 for monitor in ports}):
        selection = bytes(ports.get(first + monitor, 0) for monitor in range(4))
        write(tile, (kind.port_selection or 0) + first, int.from_bytes(selection, "little"))


def start_transfer(shim: Tile, channel: int, task: TaskWord, place: tuple[int, int, int]) -> None:
    ddr_id, offset, size = (integer(item, "a trace's buffer, offset or size") for item in place)
    if shim.kind is not SHIM or channel not in range(SHIM.channels):
        raise mistake(f"a trace leaves by channel 0 or 1 of a shim tile, not {channel} of {shim}")
    if size < 4 or offset % 4:
        raise mistake(f"a trace takes whole 32-bit words, not {size} bytes at byte {offset}")

    def emit(emitter: Emitter) -> None:
        fields = {"buffer_length": size // 4, "buffer_offset": offset, "valid_bd": 1}
        register = emitter.write_descriptor(shim, task.descriptor, fields)
        emitter.add(AddressPatch(register, ddr_id, offset))

    if ddr_id not in range(256):
        raise mistake(f"a trace goes to a host buffer from 0 to 255, not {ddr_id}")
    builder.defer(emit)
    write(shim, task_queue(S2MM, channel), task.pack())


def broadcast(shim: Tile, line: int, event: int) -> None:
    write(shim, registers.SHIM.base + registers.BROADCAST + 4 * line, event)
    write(shim, registers.SHIM.base + registers.EVENT_GENERATE, event)


def send_to_host(size: int, buffer: int | None, offset: int, column: int) -> None:
    """Route the declared traces to a shim, and have them run from here to the sequence's end.

    They go to a host buffer after the sequence's own, unless one is named. Buffer -1 is the last,
    and there they follow its data.
    """
    design = builder.current()
    if not design.traces:
        return
    if buffer is None:
        buffer = len(design.host_types)
    elif buffer == -1 and design.host_types:
        buffer, offset = len(design.host_types) - 1, design.host_types[-1].nbytes
    shim, channel = _free_channel(design.design, column)
    chosen = {trace.packet_id for trace in design.traces.values()}
    free_ids = (number for number in range(1, PACKET_IDS) if number not in chosen)
    for trace in design.traces.values():
        if trace.packet_id is None:
            trace.packet_id = next(free_ids, None)
        if trace.packet_id is None:
            raise mistake(f"at most {PACKET_IDS - 1} units can be traced")
        if trace.tile == shim:  # a shim does not hear its own broadcasts
            trace.start, trace.stop = START_EVENT, STOP_EVENT
        port = registers.kinds_on(trace.tile).index(trace.kind)
        route = TraceRoute(trace.tile, port, shim, channel, trace.packet_id, where())
        design.design.trace_routes.append(route)
        trace.configure()
    start_transfer(shim, channel, TaskWord(SHIM.descriptors - 1, 0, False), (buffer, offset, size))
    write(shim, registers.SHIM.base + registers.TIMER_CONTROL, START_EVENT << 8)
    broadcast(shim, START_LINE, START_EVENT)
    design.sequence_ending.append(functools.partial(broadcast, shim, STOP_LINE, STOP_EVENT))


def _free_channel(design: Design, column: int) -> tuple[Tile, int]:
    """Return a channel to the host, as near to the column as there is one."""
    users: list[tuple[Tile, Any]] = [
        *((end.tile, end.channel) for fifo in design.fifos for end in fifo.ends[1:]),
        *{(flow.target.tile, flow.target.channel) for flow in design.flows},
    ]
    for col in sorted(range(design.columns), key=lambda col: abs(col - column)):
        taken = [channel for tile, channel in users if tile == Tile(col, 0)]
        if len(taken) < SHIM.channels:
            return Tile(col, 0), 0 if 1 in taken else 1
    raise mistake("no shim tile has a channel to the host left for the trace")
