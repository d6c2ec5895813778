"""The events that a trace can record, and those that it records unless told."""

from __future__ import annotations

import enum
from typing import Any

from xsched_npu_sim._compiler import tracing
from xsched_npu_sim._compiler.source import mistake, where
from xsched_npu_sim._compiler.tracing import ChannelEvent, Event, GenericEvent
from xsched_npu_sim._errors import lacking, warn
from xsched_npu_sim._trace import events, registers
from xsched_npu_sim._trace.registers import SLOTS, UnitKind
from xsched_npu_sim.aie.dialects._enums import DMAChannelDir, WireBundle

__all__ = [
    "CoreEvent",
    "DMAChannelDir",
    "GenericEvent",
    "MemEvent",
    "MemTileEvent",
    "MemTilePortEvent",
    "PLEvent",
    "PacketType",
    "PortEvent",
    "ShimTileEvent",
    "ShimTilePortEvent",
    "WireBundle",
]


def _enum(name: str, members: dict[str, int]) -> Any:
    return enum.IntEnum(name, members)


CoreEvent = _enum("CoreEvent", events.CORE)
MemEvent = _enum("MemEvent", events.CORE_MEMORY)
PLEvent = ShimTileEvent = _enum("ShimTileEvent", events.SHIM)
MemTileEvent = _enum("MemTileEvent", events.MEM_TILE)


class PacketType(enum.IntEnum):
    CORE = 0
    MEM = 1
    SHIMTILE = 2
    MEMTILE = 3


def PortEvent(code: int, *port_and_side: Any, **named: Any) -> Event:
    """Say what a PORT_* event watches: `port, channel, master`, or `port_number, master`."""
    given = named.get("port", port_and_side[0] if port_and_side else None)
    if isinstance(given, WireBundle):
        return _bundle_event(code, *port_and_side, **named)
    return tracing.PortEvent(code, *port_and_side, **named)


def _bundle_event(code: int, port: WireBundle, channel: int, master: bool = True) -> Event:
    if port is WireBundle.DMA:
        return ChannelEvent(code, channel, master)
    if port is WireBundle.South and isinstance(code, ShimTileEvent):
        return tracing.PortEvent(code, _FIRST_SOUTH_PORT + channel, master)
    if port in (WireBundle.South, WireBundle.West, WireBundle.North, WireBundle.East):
        warn(f"{where()}: routes are not modelled, so the {port.name} port records nothing")
        return tracing.PortEvent(code, _IDLE_PORT, master)
    raise mistake(lacking(f"trace of a {port.name} port"))


MemTilePortEvent = ShimTilePortEvent = PortEvent
_FIRST_SOUTH_PORT = 2
_IDLE_PORT = 31


def _named(events: Any, names: str) -> list[Event]:
    return [events[name] for name in names.split()]


_CORE_PORTS = [
    PortEvent(CoreEvent.PORT_RUNNING_0, 1),
    PortEvent(CoreEvent.PORT_RUNNING_1, 1, False),
]
SIMPLE_EVENTS = (
    *_named(CoreEvent, "INSTR_EVENT_1 INSTR_EVENT_0 INSTR_VECTOR"),
    *_named(CoreEvent, "INSTR_LOCK_RELEASE_REQ INSTR_LOCK_ACQUIRE_REQ LOCK_STALL"),
    *_CORE_PORTS,
)
PACKET_EVENTS: dict[UnitKind, list[Event]] = {
    registers.CORE: [
        *_named(CoreEvent, "INSTR_EVENT_0 INSTR_EVENT_1 INSTR_VECTOR"),
        *_CORE_PORTS,
        *_named(CoreEvent, "INSTR_LOCK_ACQUIRE_REQ INSTR_LOCK_RELEASE_REQ LOCK_STALL"),
    ],
    registers.MEMORY: [
        MemEvent[f"DMA_{channel}_{what}"]
        for what in ("FINISHED_BD", "STALLED_LOCK")
        for channel in ("S2MM_0", "S2MM_1", "MM2S_0", "MM2S_1")
    ],
    registers.MEMTILE: [
        PortEvent(MemTileEvent[f"PORT_RUNNING_{slot}"], slot % 4, slot < 4) for slot in range(SLOTS)
    ],
    registers.SHIM: [
        ShimTileEvent[f"DMA_{channel}_{what}"]
        for what in ("START_TASK", "FINISHED_TASK", "STREAM_STARVATION")
        for channel in ("S2MM_0", "S2MM_1", "MM2S_0")
        if (channel, what) != ("MM2S_0", "STREAM_STARVATION")
    ],
}
DECLARED_EVENTS = PACKET_EVENTS | {
    registers.CORE: [
        *_named(CoreEvent, "INSTR_EVENT_0 INSTR_EVENT_1 INSTR_VECTOR"),
        *_named(CoreEvent, "MEMORY_STALL STREAM_STALL LOCK_STALL"),
        *_CORE_PORTS,
    ]
}
