"""Where each kind of trace unit keeps its registers, and what their fields mean."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import COMPUTE, MEM_TILE, Tile
from xsched_npu_sim._trace import events

SLOTS = 8
BROADCASTS = 16

# Offsets from a unit's base.
TIMER_CONTROL = 0x00
EVENT_GENERATE = 0x08
BROADCAST = 0x10
CONTROL_0 = 0xD0
CONTROL_1 = 0xD4
EVENT_0 = 0xE0
EVENT_1 = 0xE4


@dataclass(frozen=True, eq=False)
class UnitKind:
    name: str
    packet_type: int
    base: int
    port_selection: int | None
    events: dict[str, int]
    event_mask: int
    first_broadcast: int
    first_port_event: int | None
    first_dma_event: int | None
    first_lock_event: int | None

    def event_name(self, code: int) -> str:
        return next((name for name, known in self.events.items() if known == code), f"EVENT_{code}")

    def port_monitor(self, code: int) -> tuple[int, int] | None:
        """For a port event, the monitor that it watches and the index of its state."""
        if self.first_port_event is None or not 0 <= code - self.first_port_event < 32:
            return None
        return divmod(code - self.first_port_event, 4)


CORE = UnitKind("core", 0, 0x34000, 0x3FF00, events.CORE, 0x7F, 107, 74, None, None)
MEMORY = UnitKind("mem", 1, 0x14000, None, events.CORE_MEMORY, 0x7F, 107, None, 19, 44)
SHIM = UnitKind("shim", 2, 0x34000, 0x3FF00, events.SHIM, 0x7F, 110, 77, 14, 39)
MEMTILE = UnitKind("memtile", 3, 0x94000, 0xB0F00, events.MEM_TILE, 0xFF, 142, 79, 21, 46)
KINDS = (CORE, MEMORY, SHIM, MEMTILE)


def kinds_on(tile: Tile) -> tuple[UnitKind, ...]:
    """A tile's units, in the order of its trace ports."""
    if tile.kind is COMPUTE:
        return (CORE, MEMORY)
    return (MEMTILE,) if tile.kind is MEM_TILE else (SHIM,)


def unit_register(tile: Tile, offset: int) -> tuple[UnitKind, int] | None:
    """The unit that a register belongs to, and the register's offset from that unit's base."""
    for kind in kinds_on(tile):
        ports = () if kind.port_selection is None else (0, 4)
        if 0 <= offset - kind.base <= EVENT_1 or offset - (kind.port_selection or 0) in ports:
            return kind, offset - kind.base
    return None


class Settings(NamedTuple):
    start: int
    stop: int
    packet_type: int
    packet_id: int
    events: list[int]
    ports: list[tuple[bool, int]]
    """For each monitor, whether it watches a master, and the port's id."""


def check_mode(tile: Tile, kind: UnitKind, control: int) -> None:
    mode = control & 3 if kind is CORE else 0
    if mode:
        name = ("event-PC", "execution", "reserved (3)")[mode - 1]
        raise NpuError(f"{tile} asks for the {name} trace mode, and only event-time is supported")


def read_settings(registers: Mapping[int, int], tile: Tile, kind: UnitKind) -> Settings:
    def word(offset: int) -> int:
        return registers.get(tile.address(offset), 0)

    def eight_bytes(offset: int) -> bytes:
        return (word(offset) | word(offset + 4) << 32).to_bytes(8, "little")

    control, packet = word(kind.base + CONTROL_0), word(kind.base + CONTROL_1)
    check_mode(tile, kind, control)
    ports = eight_bytes(kind.port_selection) if kind.port_selection else b""
    return Settings(
        start=control >> 16 & kind.event_mask,
        stop=control >> 24 & kind.event_mask,
        packet_type=packet >> 12 & 7,
        packet_id=packet & 0x1F,
        events=[code & kind.event_mask for code in eight_bytes(kind.base + EVENT_0)],
        ports=[(bool(port & 0x20), port & 0x1F) for port in ports],
    )


def describe_register(tile: Tile, offset: int, value: int) -> str:
    found = unit_register(tile, offset)
    if found is None:
        return ""
    kind, register = found
    fields = value.to_bytes(4, "little")
    names = [kind.event_name(field & kind.event_mask) for field in fields]
    if register > EVENT_1:
        ports = [f"{'master' if f & 0x20 else 'slave'} {f & 0x1F}" for f in fields]
        return f"{kind.name} port monitors: {', '.join(ports)}"
    if BROADCAST <= register < BROADCAST + 4 * BROADCASTS:
        return f"{kind.name} broadcast {(register - BROADCAST) // 4}: {names[0]}"
    meanings = {
        TIMER_CONTROL: f"timer resets on {names[1]}",
        EVENT_GENERATE: f"fires {names[0]}",
        CONTROL_0: f"trace starts on {names[2]}, stops on {names[3]}, mode {value & 3}",
        CONTROL_1: f"trace packet type {value >> 12 & 7}, id {value & 0x1F}",
        EVENT_0: f"trace slots 0-3: {', '.join(names)}",
        EVENT_1: f"trace slots 4-7: {', '.join(names)}",
    }
    return f"{kind.name} {meanings[register]}" if register in meanings else ""
