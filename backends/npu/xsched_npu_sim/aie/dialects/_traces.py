"""Traces that are declared with @trace, and set up from the sequence by their name."""

from __future__ import annotations

import enum
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from xsched_npu_sim._compiler import builder
from xsched_npu_sim._compiler.source import mistake, tile_of
from xsched_npu_sim._hardware import S2MM, Tile, dma_port
from xsched_npu_sim._trace import registers
from xsched_npu_sim.aie.dialects._enums import DMAChannelDir, WireBundle


class TraceMode(enum.IntEnum):
    EventTime = 0
    EventPC = 1
    Execution = 2


class TracePacketType(enum.IntEnum):
    Core = 0
    Mem = 1
    ShimTile = 2
    MemTile = 3


@dataclass
class _Trace:
    tile: Tile
    kind: registers.UnitKind
    packet_id: int = 0
    events: list[Any] = field(default_factory=list)
    ports: dict[int, tuple[int, bool]] = field(default_factory=dict)
    start: Any = "TRUE"
    stop: Any = "NONE"

    def code(self, event: Any) -> int:
        names = {self.kind.event_name(code): code for code in range(self.kind.event_mask + 1)}
        name = getattr(event, "name", event)
        if name not in names:
            raise mistake(f"the {self.kind.name} trace has no event {name}")
        return names[name]

    def configure(self) -> None:
        from xsched_npu_sim.aie.utils import trace  # which imports this dialect

        events: list[Any] = []
        for code in map(self.code, self.events):
            monitor = self.kind.port_monitor(code)
            if monitor and monitor[0] not in self.ports:
                raise mistake(f"{self.kind.event_name(code)} needs a trace_port for its slot")
            events.append(trace.PortEvent(code, *self.ports[monitor[0]]) if monitor else code)
        span = (self.code(self.start), self.code(self.stop))
        trace._configure_unit(self.tile, self.kind, span, events, self.packet_id)


_declared: ContextVar[_Trace | None] = ContextVar("trace", default=None)


def _current() -> _Trace:
    if declared := _declared.get():
        return declared
    raise mistake("this belongs in a function decorated with @trace")


def trace(
    tile: Tile, sym_name: str, *, buffer_size: int | None = None
) -> Callable[[Callable[[], None]], None]:
    def declare(body: Callable[[], None]) -> None:
        declared = _Trace(tile_of(tile), registers.kinds_on(tile)[0])
        token = _declared.set(declared)
        try:
            body()
        finally:
            _declared.reset(token)
        builder.current().traces[sym_name] = declared.configure

    return declare


def trace_mode(mode: TraceMode) -> None:
    if mode != TraceMode.EventTime:
        raise mistake("only TraceMode.EventTime is simulated")


def trace_packet(id: int, type: TracePacketType) -> None:
    """The type also chooses between a compute tile's two units."""
    declared = _current()
    kinds = [kind for kind in registers.kinds_on(declared.tile) if kind.packet_type == type]
    if not kinds or id not in range(32):
        raise mistake(f"{declared.tile} has no trace with packet type {type} and id {id}")
    declared.kind, declared.packet_id = kinds[0], id


def trace_event(event: Any, *, label: str | None = None) -> None:
    _current().events.append(event)


def trace_port(slot: int, port: WireBundle, channel: int, direction: DMAChannelDir) -> None:
    declared = _current()
    if port != WireBundle.DMA or channel not in range(declared.tile.kind.channels):
        raise mistake("only the ports of a tile's DMA channels can be traced")
    declared.ports[slot] = (dma_port(declared.tile, direction, channel), direction == S2MM)


def _trigger(broadcast: int | None, event: Any) -> Any:
    return (
        event
        if broadcast is None
        else _current().kind.event_name(_current().kind.first_broadcast + broadcast)
    )


def trace_start(*, broadcast: int | None = None, event: Any = None) -> None:
    _current().start = _trigger(broadcast, event)


def trace_stop(*, broadcast: int | None = None, event: Any = None) -> None:
    _current().stop = _trigger(broadcast, event)


def trace_start_config(name: str) -> None:
    if name not in builder.current().traces:
        raise mistake(f"there is no trace named {name!r}")
    builder.current().traces[name]()
