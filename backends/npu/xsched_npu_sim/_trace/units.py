"""Which units a trace holds and what their slots watch: from JSON, or from register writes."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import split_address
from xsched_npu_sim._insts import InstructionStream, register_writes
from xsched_npu_sim._trace import registers
from xsched_npu_sim._trace.registers import SLOTS, UnitKind
from xsched_npu_sim._words import read_at_most

MAX_CONFIG_BYTES = 1 << 20
CONFIG_VERSION = 1

_KINDS = {kind.name: kind for kind in registers.KINDS} | {
    "corememory": registers.MEMORY,
    "coremem": registers.MEMORY,
    "shimtile": registers.SHIM,
}


class Unit(NamedTuple):
    kind: UnitKind
    packet_type: int
    row: int
    column: int
    event_names: list[str]


class _UnitEntry(msgspec.Struct):
    kind: str
    row: Annotated[int, Meta(ge=0, lt=32)]
    col: Annotated[int, Meta(ge=0, lt=128)]
    events: Annotated[list[Annotated[int, Meta(ge=0, le=255)] | str], Meta(max_length=SLOTS)] = []
    event_names: Annotated[list[str], Meta(max_length=SLOTS)] = []
    packet_type: Annotated[int, Meta(ge=0, lt=8)] | None = None
    mode: Annotated[int, Meta(ge=0, lt=4)] | str = 0


class _Config(msgspec.Struct):
    units: Annotated[list[_UnitEntry], Meta(min_length=1)]
    version: int = CONFIG_VERSION


def units_from_config(path: Path) -> list[Unit]:
    content = read_at_most(path, MAX_CONFIG_BYTES)
    try:
        config = msgspec.json.decode(content.decode("utf-8-sig"), type=_Config, strict=False)
        if config.version != CONFIG_VERSION:
            raise NpuError(f"its version is {config.version}, not {CONFIG_VERSION}")
        units = [_unit_of(entry) for entry in config.units]
        if len({(unit.packet_type, unit.row, unit.column) for unit in units}) < len(units):
            raise NpuError("it lists a unit twice")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, NpuError) as error:
        raise NpuError(f"{path} is not a trace configuration: {error}") from None
    return units


def _unit_of(entry: _UnitEntry) -> Unit:
    kind = _KINDS.get("".join(filter(str.isalpha, entry.kind.lower())))
    if kind is None:
        raise NpuError(f"the kind {entry.kind!r} is none of core, mem, shim and memtile")
    if str(entry.mode).lower().replace("_", "-") not in ("0", "event-time"):
        mode = {1: "event-PC", 2: "execution"}.get(entry.mode, entry.mode)  # type: ignore[arg-type]
        raise NpuError(f"the {mode!r} trace mode is not supported, only event-time")
    names = entry.event_names + [
        event if isinstance(event, str) else kind.event_name(event)
        for event in entry.events[len(entry.event_names) :]
    ]
    if not names:
        raise NpuError(f"the {kind.name} unit in row {entry.row} lists no events")
    packet_type = kind.packet_type if entry.packet_type is None else entry.packet_type
    return Unit(kind, packet_type, entry.row, entry.col, names + ["NONE"] * (SLOTS - len(names)))


def units_from_insts(stream: InstructionStream) -> list[Unit]:
    values: dict[int, int] = {}
    for instruction in stream.instructions:
        for address, value, mask in register_writes(instruction):
            values[address] = values.get(address, 0) & ~mask | value & mask
    units = []
    for address in values:
        tile, offset = split_address(address)
        found = registers.unit_register(tile, offset)
        if found and found[1] == registers.CONTROL_0:
            kind = found[0]
            settings = registers.read_settings(values, tile, kind)
            names = [kind.event_name(code) for code in settings.events]
            column = tile.col + stream.generation.first_column
            units.append(Unit(kind, settings.packet_type, tile.row, column, names))
    if not units:
        raise NpuError("the instructions set up no trace unit: build the design with tracing on")
    return units
