"""Sets up tracing in a design and its runtime sequence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xsched_npu_sim._compiler import builder
from xsched_npu_sim._compiler.source import mistake, not_simulated, tile_of
from xsched_npu_sim._compiler.tracing import (
    OWN_BUFFER,
    START_EVENT,
    START_LINE,
    STOP_EVENT,
    STOP_LINE,
    Event,
    Trace,
    broadcast,
    configure_unit,
    start_transfer,
    write,
)
from xsched_npu_sim._hardware import COMPUTE, SHIM, Tile
from xsched_npu_sim._insts import TaskWord
from xsched_npu_sim._trace import registers
from xsched_npu_sim.aie.dialects._enums import TraceMode, WireBundle
from xsched_npu_sim.aie.dialects._routes import packetflow
from xsched_npu_sim.aie.dialects._traces import trace_host_config, trace_mode
from xsched_npu_sim.aie.utils.trace.events import DECLARED_EVENTS, PACKET_EVENTS, SIMPLE_EVENTS

__all__ = [
    "config_ctrl_pkts_aie",
    "configure_packet_ctrl_flow",
    "configure_packet_tracing_aie2",
    "configure_packet_tracing_flow",
    "configure_shim_trace_start_aie2",
    "configure_simple_tracing_aie2",
    "configure_trace",
    "gen_trace_done_aie2",
    "start_trace",
]

configure_packet_ctrl_flow = config_ctrl_pkts_aie = not_simulated("control packets")


def configure_trace(
    tiles_to_trace: Sequence[Tile],
    start_broadcast: int = START_LINE,
    stop_broadcast: int = STOP_LINE,
    coretile_events: Sequence[Event] | None = None,
    coremem_events: Sequence[Event] | None = None,
    memtile_events: Sequence[Event] | None = None,
    shimtile_events: Sequence[Event] | None = None,
    core_trace_mode: TraceMode = TraceMode.EventTime,
) -> None:
    """Declare a trace of each tile, for `start_trace`. Event i is in slot i."""
    trace_mode(core_trace_mode)
    tiles = list(map(tile_of, tiles_to_trace))
    if coremem_events is not None:
        tiles += [tile for tile in tiles if tile.kind is COMPUTE and tiles.count(tile) == 1]
    chosen = (coretile_events, coremem_events, shimtile_events, memtile_events)
    for number, tile, port in _packet_sources(tiles):
        kind = registers.kinds_on(tile)[port]
        start, stop = (kind.first_broadcast + line for line in (start_broadcast, stop_broadcast))
        events = list(chosen[kind.packet_type] or DECLARED_EVENTS[kind])
        name = f"trace_{kind.name}_{number}"
        builder.current().traces[name] = Trace(tile, kind, start, stop, events)


def start_trace(
    trace_size: int = 8192,
    ddr_id: int = OWN_BUFFER,
    routing: str = "single",
    egress_shim_col: int = 0,
    reuse_output_buffer: bool | None = None,
) -> None:
    """Run the declared traces from here to the end of the sequence."""
    if isinstance(ddr_id, bool):  # since July 2026 this is the second argument
        reuse_output_buffer = ddr_id
    trace_host_config(
        trace_size,
        arg_idx=ddr_id,
        reuse_output_buffer=reuse_output_buffer,
        egress_shim_col=egress_shim_col,
    )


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
    events: Sequence[Event] = SIMPLE_EVENTS,
) -> None:
    """Traces a core into `size` bytes at `offset` of a host buffer. A `flow` must route it.

    Each group of four events is packed high byte first, so the first event is in slot 3.
    """
    kind = registers.kinds_on(tile)[0]
    if kind is not registers.CORE and events is SIMPLE_EVENTS:
        events = PACKET_EVENTS[kind]
    configure_unit(tile, kind, (start, stop), events, 0, (3, 2, 1, 0, 7, 6, 5, 4))
    start_transfer(shim, channel, TaskWord(bd_id, 0, False), (ddr_id, offset, size))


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
    start_user_event: int = START_EVENT,
    stop_user_event: int = STOP_EVENT,
    start_broadcast_num: int = START_LINE,
    stop_broadcast_num: int = STOP_LINE,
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
        events = chosen[kind.packet_type] or PACKET_EVENTS[kind]
        configure_unit(tile, kind, span, events, packet_id)
        write(tile, kind.base + registers.TIMER_CONTROL, span[0] << 8)
    buffer = (2 if trace_offset else OWN_BUFFER) if ddr_id is None else ddr_id
    task = TaskWord(SHIM.descriptors - 1, 0, bool(enable_token))
    start_transfer(shim, 1, task, (buffer, trace_offset, trace_size))
    configure_shim_trace_start_aie2(shim, start_broadcast_num, start_user_event)


def configure_shim_trace_start_aie2(
    shim: Tile, brdcst_num: int = START_LINE, user_event: int = START_EVENT
) -> None:
    write(shim, registers.SHIM.base + registers.TIMER_CONTROL, user_event << 8)
    broadcast(shim, brdcst_num, user_event)


def gen_trace_done_aie2(
    shim: Tile, brdcst_num: int = STOP_LINE, user_event: int = STOP_EVENT
) -> None:
    broadcast(shim, brdcst_num, user_event)
