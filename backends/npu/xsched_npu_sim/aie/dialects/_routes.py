"""Routes that a design makes itself: for DMA channels, traces and cascades."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from xsched_npu_sim._compiler import builder
from xsched_npu_sim._compiler.source import integer, mistake, natural, tile_of, where
from xsched_npu_sim._compiler.switches import MUX_ROW, SwitchPort
from xsched_npu_sim._design import Cascade, DmaPort, Flow, TraceRoute
from xsched_npu_sim._hardware import Tile
from xsched_npu_sim.aie.dialects._enums import WireBundle

_Port = tuple[Any, Any, Any]
"""A tile, a bundle and a channel."""


def _route(origin: _Port, target: _Port, packet_id: int | None, keep_header: bool = False) -> None:
    start, end = (
        DmaPort(tile_of(tile), natural(channel or 0, "a channel"))
        for tile, _, channel in (origin, target)
    )
    bundles = [WireBundle.DMA if port[1] is None else port[1] for port in (origin, target)]
    design = builder.current().design
    if bundles == [WireBundle.Trace, WireBundle.DMA]:
        route = TraceRoute(start.tile, start.channel, end.tile, end.channel, packet_id, where())
        design.trace_routes.append(route)
    elif bundles == [WireBundle.DMA, WireBundle.DMA]:
        design.flows.append(Flow(start, end, where(), packet_id, keep_header))
    else:
        raise mistake("a flow is simulated from WireBundle.DMA or .Trace to WireBundle.DMA only")


def flow(
    source: Tile,
    source_bundle: WireBundle | None = None,
    source_channel: int | None = None,
    dest: Tile | None = None,
    dest_bundle: WireBundle | None = WireBundle.DMA,
    dest_channel: int | None = None,
) -> None:
    """A route with a channel of its own. Trace port 1 is a compute tile's memory."""
    _route((source, source_bundle, source_channel), (dest, dest_bundle, dest_channel), None)


def packetflow(
    pkt_id: int,
    source: Tile,
    source_port: WireBundle,
    source_channel: int,
    dest: Any = None,
    dest_port: Any = None,
    dest_channel: int | None = None,
    keep_pkt_header: bool | None = None,
    *,
    dests: Any = None,
) -> None:
    """A route whose channels others may share."""
    if not 0 <= integer(pkt_id, "a packet id") < 32:
        raise mistake(f"a packet id is 0 to 31, not {pkt_id}")
    targets = [(dest, dest_port, dest_channel)]
    if dests or not isinstance(dest, Tile):  # the newer form
        items = dests or dest
        items = [items] if isinstance(items, dict) else items
        targets = [(item["dest"], item["port"], item["channel"]) for item in items]
        keep_pkt_header = keep_pkt_header or dest_port
    for target in targets:
        _route((source, source_port, source_channel), target, int(pkt_id), bool(keep_pkt_header))


def cascade_flow(source_tile: Tile, dest_tile: Tile) -> None:
    cascade = Cascade(tile_of(source_tile), tile_of(dest_tile), where())
    builder.current().design.cascades.append(cascade)


_switch: ContextVar[tuple[int, int] | None] = ContextVar("switch", default=None)


def _describe_switch(col: int, row: int, body: Callable[[], None]) -> None:
    token = _switch.set((col, row))
    try:
        body()
    finally:
        _switch.reset(token)


def switchbox(tile: Tile) -> Callable[[Callable[[], None]], None]:
    return functools.partial(_describe_switch, *tile_of(tile))


def shim_mux(tile: Tile) -> Callable[[Callable[[], None]], None]:
    return functools.partial(_describe_switch, tile_of(tile).col, MUX_ROW)


def connect(
    source_bundle: WireBundle, source_channel: int, dest_bundle: WireBundle, dest_channel: int
) -> None:
    if not (place := _switch.get()):
        raise mistake("this belongs in a function decorated with @switchbox or @shim_mux")
    given = SwitchPort(*place, source_bundle.name, natural(source_channel, "a channel"))
    output = SwitchPort(*place, dest_bundle.name, natural(dest_channel, "a channel"))
    connections = builder.current().connections
    if output in connections:
        raise mistake(f"this output is already connected, at {connections[output][1]}")
    connections[output] = (given, where())
