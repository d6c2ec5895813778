"""Traces that are declared with @trace, and set up from the sequence."""

from __future__ import annotations

import enum
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from xsched_npu_sim._compiler import builder, tracing
from xsched_npu_sim._compiler.source import mistake, tile_of
from xsched_npu_sim._compiler.tracing import OWN_BUFFER, PACKET_IDS, GenericEvent, Trace
from xsched_npu_sim._hardware import S2MM, Tile
from xsched_npu_sim._trace import registers
from xsched_npu_sim.aie.dialects._enums import DMAChannelDir, TraceMode, TracePacketType, WireBundle

_declared: ContextVar[Trace | None] = ContextVar("trace", default=None)


def _current() -> Trace:
    if declared := _declared.get():
        return declared
    raise mistake("this belongs in a function decorated with @trace")


def _code(event: Any) -> int:
    """Return the number that an event, given by its name or its enum, has on the current unit."""
    kind = _current().kind
    names = {kind.event_name(code): code for code in range(kind.event_mask + 1)}
    name = getattr(event, "name", event)
    if name not in names:
        raise mistake(f"the {kind.name} trace has no event {name}")
    return names[name]


def trace(
    tile: Tile, sym_name: str, *, buffer_size: int | None = None
) -> Callable[[Callable[[], None]], None]:
    def declare(body: Callable[[], None]) -> None:
        declared = Trace(tile_of(tile), registers.kinds_on(tile)[0], start=1, stop=0)
        token = _declared.set(declared)
        try:
            body()
        finally:
            _declared.reset(token)
        builder.current().traces[sym_name] = declared

    return declare


def trace_mode(mode: TraceMode) -> None:
    if mode != TraceMode.EventTime:
        raise mistake("only TraceMode.EventTime is simulated")


def trace_packet(id: int | None = None, type: TracePacketType | None = None) -> None:
    """Set the packets' id and type. The type also chooses between a compute tile's two units."""
    declared = _current()
    kinds = [kind for kind in registers.kinds_on(declared.tile) if type in (None, kind.packet_type)]
    if not kinds or id not in (None, *range(PACKET_IDS)):
        raise mistake(f"{declared.tile} has no trace with packet type {type} and id {id}")
    declared.kind, declared.packet_id = kinds[0], id


def trace_event(event: Any, *, label: str | None = None) -> None:
    is_named = isinstance(event, str | enum.Enum)
    _current().events.append(GenericEvent(_code(event)) if is_named else event)


def trace_port(slot: int, port: WireBundle, channel: int, direction: DMAChannelDir) -> None:
    if port != WireBundle.DMA:
        raise mistake("only the ports of a tile's DMA channels can be traced")
    _current().ports[slot] = (channel, direction == S2MM)


def _trigger(broadcast: int | None, event: Any) -> int:
    return _code(event) if broadcast is None else _current().kind.first_broadcast + broadcast


def trace_start(*, broadcast: int | None = None, event: Any = None) -> None:
    _current().start = _trigger(broadcast, event)


def trace_stop(*, broadcast: int | None = None, event: Any = None) -> None:
    _current().stop = _trigger(broadcast, event)


def trace_start_config(name: str) -> None:
    """Set up the trace of that name, unless `trace_host_config` has set them all up."""
    design = builder.current()
    if name not in design.traces:
        raise mistake(f"there is no trace named {name!r}")
    if not design.traces[name].is_configured:
        design.traces[name].configure()


def trace_host_config(
    buffer_size: int,
    *,
    arg_idx: int = OWN_BUFFER,
    reuse_output_buffer: bool | None = None,
    routing: Any = "single",
    egress_shim_col: int = 0,
) -> None:
    """Send every declared trace to the host.

    A design that gives `reuse_output_buffer` is of July 2026 or later. Its trace then follows the
    last buffer's data, or has the buffer after that.
    """
    buffer = arg_idx if reuse_output_buffer is None else -1 if reuse_output_buffer else None
    tracing.send_to_host(buffer_size, buffer, 0, egress_shim_col)
