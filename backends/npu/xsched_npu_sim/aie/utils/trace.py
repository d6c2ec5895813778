"""Sets up tracing in a design's runtime sequence, and saves a trace on the host."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from xsched_npu_sim._compiler.source import integer, mistake, not_simulated, refuse_options, where
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import S2MM, SHIM, Tile, task_queue
from xsched_npu_sim._insts import TaskWord
from xsched_npu_sim._trace import registers
from xsched_npu_sim._trace.encode import PACKET_WORDS
from xsched_npu_sim._trace.registers import SLOTS, UnitKind
from xsched_npu_sim._words import MAX_TRACE_WORDS, FileName, Words, format_words, read_words
from xsched_npu_sim.aie.dialects.aie import WireBundle, packetflow
from xsched_npu_sim.aie.dialects.aiex import npu_write32, npu_writebd
from xsched_npu_sim.aie.utils.trace_events_enum import (
    CoreEvent,
    MemEvent,
    MemTileEvent,
    PLEvent,
    ShimTileEvent,
)

__all__ = [
    "CoreEvent",
    "GenericEvent",
    "MemEvent",
    "MemTileEvent",
    "MemTilePortEvent",
    "PLEvent",
    "PacketType",
    "PortEvent",
    "ShimTileEvent",
    "ShimTilePortEvent",
    "TraceConfig",
    "config_ctrl_pkts_aie",
    "configure_packet_ctrl_flow",
    "configure_packet_tracing_aie2",
    "configure_packet_tracing_flow",
    "configure_shim_trace_start_aie2",
    "configure_simple_tracing_aie2",
    "extract_trace",
    "gen_trace_done_aie2",
    "pack4bytes",
    "write_out_trace",
]

configure_packet_ctrl_flow = config_ctrl_pkts_aie = not_simulated("control packets")


class PacketType(enum.IntEnum):
    CORE = 0
    MEM = 1
    SHIMTILE = 2
    MEMTILE = 3


class GenericEvent(NamedTuple):
    code: int


class PortEvent(NamedTuple):
    """A PORT_* event, with the stream switch port that its monitor is to watch."""

    code: int
    port_number: int
    master: bool = True


MemTilePortEvent = ShimTilePortEvent = PortEvent
Event = int | GenericEvent | PortEvent


class _EventError(NpuError, RuntimeError):
    def __init__(self, message: str) -> None:
        super().__init__(f"{where()}: {message}")


def _named(events: Any, names: str) -> list[Event]:
    return [events[name] for name in names.split()]


_CORE_PORTS = [
    PortEvent(CoreEvent.PORT_RUNNING_0, 1),
    PortEvent(CoreEvent.PORT_RUNNING_1, 1, False),
]
_SIMPLE_EVENTS = (
    *_named(CoreEvent, "INSTR_EVENT_1 INSTR_EVENT_0 INSTR_VECTOR"),
    *_named(CoreEvent, "INSTR_LOCK_RELEASE_REQ INSTR_LOCK_ACQUIRE_REQ LOCK_STALL"),
    *_CORE_PORTS,
)
_PACKET_EVENTS: dict[UnitKind, list[Event]] = {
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


def pack4bytes(b3: int, b2: int, b1: int, b0: int) -> int:
    return int.from_bytes(bytes(int(byte) & 0xFF for byte in (b3, b2, b1, b0)))


def _write(tile: Tile, offset: int, value: int) -> None:
    npu_write32(offset, value, column=tile.col, row=tile.row)


def _code(kind: UnitKind, event: Event) -> int:
    code = integer(event.code if isinstance(event, tuple) else event, "an event")
    if not 0 <= code <= kind.event_mask:
        raise _EventError(f"a {kind.name} event is 0 to {kind.event_mask}, not {code}")
    return code


def _port_selection(kind: UnitKind, events: Sequence[Event]) -> dict[int, int]:
    """Each monitor's byte of the Port Selection registers."""
    selected: dict[int, int] = {}
    assumed: dict[int, int] = {}
    for event in events:
        monitor = kind.port_monitor(_code(kind, event))
        if isinstance(event, PortEvent):
            if monitor is None or not 0 <= event.port_number < 32:
                raise _EventError(f"{event} needs a {kind.name} PORT_* event and a port of 0-31")
            byte = bool(event.master) << 5 | event.port_number
            if selected.setdefault(monitor[0], byte) != byte:
                raise _EventError(f"port monitor {monitor[0]} is given two different ports")
        elif monitor and isinstance(event, enum.Enum | GenericEvent):
            name = kind.event_name(_code(kind, event))
            raise _EventError(f"{name} needs a port: use PortEvent({name}, port_number, master)")
        elif monitor:  # the guide's plain numbers mean the first input, then the first output
            assumed[monitor[0]] = 0x01 if monitor[0] % 2 else 0x21
    return assumed | selected


def _configure_unit(
    tile: Tile,
    kind: UnitKind,
    span: tuple[Event, Event],
    events: Sequence[Event],
    packet_id: int,
    slot_order: Sequence[int] = range(SLOTS),
) -> None:
    if len(events) > SLOTS:
        raise _EventError(f"a unit traces at most {SLOTS} events, not {len(events)}")
    codes = [_code(kind, event) for event in events] + [0] * (SLOTS - len(events))
    slots = bytes(codes[item] for item in slot_order)
    ports = _port_selection(kind, events)
    start, stop = (_code(kind, event) for event in span)
    _write(tile, kind.base + registers.CONTROL_0, pack4bytes(stop, start, 0, 0))
    _write(tile, kind.base + registers.CONTROL_1, kind.packet_type << 12 | packet_id)
    _write(tile, kind.base + registers.EVENT_0, int.from_bytes(slots[:4], "little"))
    _write(tile, kind.base + registers.EVENT_1, int.from_bytes(slots[4:], "little"))
    for first in sorted({monitor // 4 * 4 for monitor in ports}):
        selection = bytes(ports.get(first + monitor, 0) for monitor in range(4))
        _write(tile, (kind.port_selection or 0) + first, int.from_bytes(selection, "little"))


def _start_transfer(shim: Tile, channel: int, task: TaskWord, place: tuple[int, int, int]) -> None:
    ddr_id, offset, size = (integer(item, "a trace's buffer, offset or size") for item in place)
    if shim.kind is not SHIM or channel not in range(SHIM.channels):
        raise mistake(f"a trace leaves by channel 0 or 1 of a shim tile, not {channel} of {shim}")
    if size < 4 or offset % 4:
        raise mistake(f"a trace takes whole 32-bit words, not {size} bytes at byte {offset}")
    npu_writebd(
        bd_id=task.descriptor,
        column=shim.col,
        buffer_length=size // 4,
        buffer_offset=offset,
        ddr_id=ddr_id,
    )
    _write(shim, task_queue(S2MM, channel), task.pack())


def configure_simple_tracing_aie2(
    tile: Tile,
    shim: Tile,
    channel: int = 1,
    bd_id: int = 13,
    ddr_id: int = 2,
    size: int = 8192,
    offset: int = 0,
    start: Event = 0x1,
    stop: Event = 0x0,
    events: Sequence[Event] = _SIMPLE_EVENTS,
) -> None:
    """Traces a core into `size` bytes at `offset` of a host buffer. A `flow` must route it.

    Each group of four events is packed high byte first, so the first event is in slot 3.
    """
    kind = registers.kinds_on(tile)[0]
    if kind is not registers.CORE and events is _SIMPLE_EVENTS:
        events = _PACKET_EVENTS[kind]
    _configure_unit(tile, kind, (start, stop), events, 0, (3, 2, 1, 0, 7, 6, 5, 4))
    _start_transfer(shim, channel, TaskWord(bd_id, 0, False), (ddr_id, offset, size))


def _packet_sources(tiles: Sequence[Tile]) -> Iterator[tuple[int, Tile, int]]:
    """Packet id, tile and trace port. A compute tile that is listed again stands for its memory."""
    for number, tile in enumerate(tiles):
        port = list(tiles[:number]).count(tile)
        if port >= len(registers.kinds_on(tile)):
            raise mistake(f"{tile} is listed more often than it has trace units")
        yield number + 1, tile, port


def configure_packet_tracing_flow(tiles_to_trace: Sequence[Tile], shim: Tile) -> None:
    """Routes the tiles' traces to channel 1 of the shim."""
    for packet_id, tile, port in _packet_sources(tiles_to_trace):
        packetflow(packet_id, tile, WireBundle.Trace, port, shim, WireBundle.DMA, 1, True)


def configure_packet_tracing_aie2(
    tiles_to_trace: Sequence[Tile],
    shim: Tile,
    trace_size: int,
    trace_offset: int = 0,
    enable_token: int = 0,
    ddr_id: int | None = None,
    start_user_event: int = 127,
    stop_user_event: int = 126,
    start_broadcast_num: int = 15,
    stop_broadcast_num: int = 14,
    coretile_events: Sequence[Event] | None = None,
    memtile_events: Sequence[Event] | None = None,
    shimtile_events: Sequence[Event] | None = None,
    coremem_events: Sequence[Event] | None = None,
    shim_burst_length: int = 64,
) -> None:
    """Traces several tiles from one broadcast on, through descriptor 15. Event i is in slot i.

    The default buffer was 2 upstream, after the output, and later 4, a buffer of its own. Here it
    is 2 if there is an offset, and otherwise 4.
    """
    chosen = (coretile_events, coremem_events, shimtile_events, memtile_events)
    for packet_id, tile, port in _packet_sources(tiles_to_trace):
        kind = registers.kinds_on(tile)[port]
        start, stop = (kind.first_broadcast + n for n in (start_broadcast_num, stop_broadcast_num))
        span = (start_user_event, stop_user_event) if tile == shim else (start, stop)
        events = chosen[kind.packet_type] or _PACKET_EVENTS[kind]
        _configure_unit(tile, kind, span, events, packet_id)
        _write(tile, kind.base + registers.TIMER_CONTROL, span[0] << 8)
    buffer = (2 if trace_offset else 4) if ddr_id is None else ddr_id
    task = TaskWord(SHIM.descriptors - 1, 0, bool(enable_token))
    _start_transfer(shim, 1, task, (buffer, trace_offset, trace_size))
    configure_shim_trace_start_aie2(shim, start_broadcast_num, start_user_event)


def _broadcast(shim: Tile, line: int, event: int) -> None:
    _write(shim, registers.SHIM.base + registers.BROADCAST + 4 * line, event)
    _write(shim, registers.SHIM.base + registers.EVENT_GENERATE, event)


def configure_shim_trace_start_aie2(
    shim: Tile, brdcst_num: int = 15, user_event: int = 127
) -> None:
    _write(shim, registers.SHIM.base + registers.TIMER_CONTROL, user_event << 8)
    _broadcast(shim, brdcst_num, user_event)


def gen_trace_done_aie2(shim: Tile, brdcst_num: int = 14, user_event: int = 126) -> None:
    _broadcast(shim, brdcst_num, user_event)


@dataclass
class TraceConfig:
    """Where a host script wants its trace."""

    trace_size: int
    trace_file: FileName = "trace.txt"
    trace_after_last_tensor: bool = False
    enable_ctrl_pkts: bool = False
    last_tensor_shape: Any = None
    last_tensor_dtype: Any = None

    def __post_init__(self) -> None:
        refuse_options("TraceConfig", {"enable_ctrl_pkts": self.enable_ctrl_pkts})

    def write_trace(self, trace: ArrayLike) -> None:
        write_out_trace(trace, self.trace_file)

    def read_trace(self) -> Words:
        return read_words(self.trace_file, MAX_TRACE_WORDS)


def extract_trace(
    out_buf: NDArray[Any], out_buf_shape: Any, out_buf_dtype: DTypeLike, trace_size: int
) -> tuple[NDArray[Any], Words]:
    """The output, and the words of the last `trace_size` bytes."""
    content = np.ascontiguousarray(out_buf).reshape(-1).view(np.uint8)
    output_bytes = int(np.prod(out_buf_shape)) * np.dtype(out_buf_dtype).itemsize
    if trace_size < 0 or trace_size % 4 or output_bytes + trace_size > len(content):
        raise NpuError(
            f"a buffer of {len(content)} bytes does not hold an output of {output_bytes} and a "
            f"trace of {trace_size} in whole words"
        )
    output = content[:output_bytes].view(out_buf_dtype).reshape(out_buf_shape)
    return output, content[len(content) - trace_size :].view(np.uint32)


def write_out_trace(trace: ArrayLike, file_name: FileName) -> None:
    """Leaves out the unused end of the buffer, but no zero word inside a packet."""
    words = np.asarray(trace).reshape(-1)
    words = words.view(np.uint32) if words.dtype == np.uint8 else words
    used = len(np.trim_zeros(words, "b"))
    Path(file_name).write_text(format_words(words[: used + -used % PACKET_WORDS]))
