"""Packet-switched flows, on which each descriptor's data finds its way by a header."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from xsched_npu_sim._array.clock import Actor, Clock, Steps
from xsched_npu_sim._array.streams import DESCRIPTOR_SWITCH_CYCLES, Channel
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import Tile
from xsched_npu_sim._trace.encode import packet_header
from xsched_npu_sim._words import Words

_ID_MASK = 0x1F


@dataclass(eq=False)
class PacketSource:
    tile: Tile
    """Where it is on the whole array, which its headers say."""
    channel: Channel
    routes: dict[int, list[tuple[Channel, bool]]] = field(default_factory=dict)
    """For each packet id, the targets, and whether each keeps the header."""
    unsent: dict[Channel, Words] = field(default_factory=dict)
    """What each target has yet to get of the packet under way."""


class PacketSwitch(Actor):
    """All of a design's packet flows. They take turns, as if they shared one link."""

    name = "the packet switch"

    def __init__(
        self, sources: list[PacketSource], width: int, clock: Clock, counters: Counter[str]
    ) -> None:
        self._sources = sources
        self._words_per_cycle = width // 4
        self._counters = counters
        self._senders: dict[Channel, PacketSource] = {}  # a target takes one packet at a time
        targets = (target for s in sources for route in s.routes.values() for target, _ in route)
        self._channels = [*(source.channel for source in sources), *dict.fromkeys(targets)]
        for channel in self._channels:
            channel.connect(self)
        clock.start(self, self._run())

    def _run(self) -> Steps:
        while True:
            moved = False
            for source in self._sources:
                if not source.unsent and source.channel.load():
                    self._open_packet(source)
                for target in list(source.unsent):
                    ready = target.left or target.load()
                    if ready and self._senders.setdefault(target, source) is source:
                        moved = True
                        yield from self._deliver(source, target)
            if not moved:
                yield None

    def _open_packet(self, source: PacketSource) -> None:
        channel, tile = source.channel, source.tile
        memory, places = channel.take(channel.left)
        words = memory[places].copy()
        if channel.packet:  # or else the data's own first word is the header
            kind, packet_id = channel.packet
            words = np.insert(words, 0, packet_header(packet_id, kind, tile.row, tile.col))
        packet_id = int(words[0]) & _ID_MASK
        if packet_id not in source.routes:
            raise NpuError(f"a {tile.kind.name} sends packet {packet_id}, which has no packetflow")
        for target, keeps_header in source.routes[packet_id]:
            source.unsent[target] = words if keeps_header else words[1:]

    def _deliver(self, source: PacketSource, target: Channel) -> Steps:
        words = source.unsent[target]
        count = min(len(words), target.left)
        yield DESCRIPTOR_SWITCH_CYCLES + -(-count // self._words_per_cycle)
        memory, places = target.take(count)
        memory[places] = words[:count]
        target.advance(count, self._counters)
        source.unsent[target] = words[count:]
        if count == len(words):
            del source.unsent[target], self._senders[target]
        if not source.unsent:
            source.channel.advance(source.channel.left, self._counters)

    def awaited(self) -> Iterator[Actor]:
        for channel in self._channels:
            if not channel.left:
                yield from channel.awaited()

    def explain(self) -> Iterator[str]:
        return (channel.explain() for channel in self._channels if not channel.left)
