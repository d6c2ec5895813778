"""Makes the memory, streams and cores of a design, and joins them up."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xsched_npu_sim._array.cascade import CascadeStream
from xsched_npu_sim._array.clock import Clock
from xsched_npu_sim._array.controller import Controller, Targets
from xsched_npu_sim._array.core import Core, Surroundings
from xsched_npu_sim._array.descriptors import DescriptorChannel, LoadedDescriptor
from xsched_npu_sim._array.memory import TileMemory
from xsched_npu_sim._array.packets import PacketSource, PacketSwitch
from xsched_npu_sim._array.rings import Buffers, Port, Semaphore
from xsched_npu_sim._array.shim import ShimChannel
from xsched_npu_sim._array.streams import Channel, Stream, TileChannel
from xsched_npu_sim._array.tracing import ChannelProbe, TraceSink, TraceUnit
from xsched_npu_sim._design import DTYPES, ArrayType, DmaPort, Fifo
from xsched_npu_sim._hardware import (
    DIRECTION_NAMES,
    GENERATIONS,
    MEM_TILE,
    MM2S,
    S2MM,
    SHIM,
    Tile,
    lock_address,
)
from xsched_npu_sim._layout import Layout, Ring
from xsched_npu_sim._trace import registers as trace
from xsched_npu_sim._words import Words


def _typed(words: Words, type: ArrayType) -> NDArray[Any]:
    return words.view(np.uint8)[: type.nbytes].view(DTYPES[type.dtype]).reshape(type.shape)


def _fill(words: Words, content: bytes) -> None:
    words.view(np.uint8)[: len(content)] = np.frombuffer(content, np.uint8)


class Loader:
    def __init__(
        self,
        layout: Layout,
        targets: Targets,
        controller: Controller,
        clock: Clock,
        counters: Counter[str],
    ) -> None:
        self._design = design = layout.design
        self._generation = GENERATIONS[design.generation]
        self._layout = layout
        self._targets = targets
        self._controller = controller
        self._clock = clock
        self._around = Surroundings(
            design, TileMemory(design.columns), {}, [], [], {}, clock, counters, controller.warn
        )
        self._stream_setting = (self._generation.stream_bytes_per_cycle, clock, counters)
        self._rings: dict[Ring, Buffers] = {}
        self._flow_ends: dict[tuple[DmaPort, int], Channel] = {}

    def load(self) -> list[Core]:
        self._load_trace_units()
        self._load_buffers_and_locks()
        for fifo in self._design.fifos:
            self._load_fifo(fifo)
        self._load_flows()
        self._load_cascades()
        return [
            Core(program, self._around, self._targets.units.get((program.tile, trace.CORE)))
            for program in self._design.cores
        ]

    def _load_cascades(self) -> None:
        """A core's cascade comes from the north and goes south, unless a cascade_flow turns it."""
        tiles = [core.tile for core in self._design.cores]
        targets = {tile: Tile(tile.col, tile.row - 1) for tile in tiles}
        sources = {tile: Tile(tile.col, tile.row + 1) for tile in tiles}
        for cascade in self._design.cascades:
            targets[cascade.source], sources[cascade.target] = cascade.target, cascade.source
        for source, target in targets.items():
            if sources.get(target) == source:
                ends = [(source, MM2S), (target, S2MM)]
                self._around.cascades.update(dict.fromkeys(ends, CascadeStream(self._clock)))

    def _load_trace_units(self) -> None:
        targets = self._targets
        for route in self._design.trace_routes:
            sink = TraceSink(f"S2MM {route.channel} of {route.shim}")
            shared = targets.channels.setdefault((route.shim, S2MM, route.channel), sink)
            assert isinstance(shared, TraceSink)
            column = self._generation.first_column + route.tile.col
            unit = TraceUnit(route, column, shared, targets.registers, self._clock)
            targets.units[route.tile, unit.kind] = unit

    def _load_buffers_and_locks(self) -> None:
        design, around = self._design, self._around
        places = zip(self._layout.buffer_places, self._layout.buffer_addresses, strict=True)
        for buffer, (place, address) in zip(design.buffers, places, strict=True):
            words = around.memory.words(buffer.tile, place, -(-buffer.type.nbytes // 4))
            _fill(words, buffer.initial)
            self._targets.buffers.append((buffer.tile.address(address), words))
            around.buffers.append(_typed(words, buffer.type))
        for lock, number in zip(design.locks, self._layout.lock_ids, strict=True):
            around.locks.append(Semaphore(lock.name, lock.initial, self._clock))
            around.locks[-1].users.append(self._controller)
            self._targets.locks[lock_address(lock.tile, number)] = around.locks[-1]

    def _buffers(self, ring: Ring) -> Buffers:
        if ring not in self._rings:
            unit = self._targets.units.get((ring.tile, trace.kinds_on(ring.tile)[-1]))
            self._rings[ring] = Buffers(ring, self._around.memory, self._clock, unit)
        return self._rings[ring]

    def _load_fifo(self, fifo: Fifo) -> None:
        channels: list[Channel] = []
        for end in range(len(fifo.ends)):
            attachment = self._layout.attachments[fifo.name, end]
            if attachment.ring and not attachment.linked:
                port = Port(self._buffers(attachment.ring), fifo.name, writes=end == 0)
                objects = [_typed(slot, fifo.seen_from(end).type) for slot in port.buffers.slots]
                self._around.ports[fifo.name, end] = (port, objects)
                for slot, content in zip(
                    port.buffers.slots, () if end else fifo.initial, strict=False
                ):
                    _fill(slot, content)
                    port.released += fifo.passes or 1  # each pass finds the objects full again
            if attachment.channel is not None:
                channels.append(self._fifo_end(fifo, end, attachment.channel))
        if channels:
            Stream(repr(fifo.name), channels, *self._stream_setting)

    def _fifo_end(self, fifo: Fifo, end: int, number: int) -> Channel:
        attachment, direction = self._layout.attachments[fifo.name, end], S2MM if end else MM2S
        place = DmaPort(attachment.tile, number)
        if attachment.ring is None or attachment.words is None:
            return self._shim_channel(place, direction, repr(fifo.name))
        buffers = self._buffers(attachment.ring)
        port = Port(buffers, fifo.name, writes=end > 0, lock_pair=attachment.lock_pair)
        stops = fifo.passes if attachment.tile.kind is MEM_TILE else None
        objects = stops and stops * attachment.ring.depth
        repeat = 1 if end else fifo.repeat
        channel = TileChannel(port, attachment.words, repeat, fifo.pad_word, objects)
        return self._probed(channel, place, direction)

    def _shim_channel(self, port: DmaPort, direction: int, purpose: str) -> Channel:
        key = (port.tile, direction, port.channel)
        locks = [
            self._targets.locks.setdefault(
                lock_address(port.tile, number), Semaphore(str(number), 0, self._clock)
            )
            for number in range(SHIM.locks)
        ]
        channel = ShimChannel(*key, purpose, self._targets.registers, locks, self._clock)
        channel.controller = self._controller
        self._targets.channels[key] = channel
        return self._probed(channel, port, direction)

    def _probed(self, channel: Channel, port: DmaPort, direction: int) -> Channel:
        if units := [unit for (tile, _), unit in self._targets.units.items() if tile == port.tile]:
            channel.probe = ChannelProbe(units, port.tile, direction, port.channel, self._clock)
        return channel

    def _load_flows(self) -> None:
        circuits: dict[Channel, list[Channel]] = {}
        senders: dict[Channel, PacketSource] = {}
        for flow in self._design.flows:
            source, target = self._flow_end(flow.source, MM2S), self._flow_end(flow.target, S2MM)
            if flow.packet_id is None:
                circuits.setdefault(source, []).append(target)
            else:
                column, row = flow.source.tile
                place = Tile(self._generation.first_column + column, row)
                routes = senders.setdefault(source, PacketSource(place, source)).routes
                routes.setdefault(flow.packet_id, []).append((target, flow.keep_header))
        for source, targets in circuits.items():
            Stream("a flow", [source, *dict.fromkeys(targets)], *self._stream_setting)
        if senders:
            PacketSwitch(list(senders.values()), *self._stream_setting)

    def _flow_end(self, port: DmaPort, direction: int) -> Channel:
        if (port, direction) not in self._flow_ends:
            self._flow_ends[port, direction] = (
                self._shim_channel(port, direction, "a flow")
                if port.tile.kind is SHIM
                else self._descriptor_channel(port, direction)
            )
        return self._flow_ends[port, direction]

    def _descriptor_channel(self, port: DmaPort, direction: int) -> Channel:
        descriptors, passes, pad_word = [], 0, 0
        for program in self._design.dma_programs:
            if (program.port, program.direction) == (port, direction):
                passes, pad_word = program.passes, program.pad_word
                for fields in program.descriptors:
                    words = self._layout.descriptor_words(port.tile, fields)
                    memory = self._targets.buffers[fields.buffer][1]
                    descriptors.append(LoadedDescriptor(fields, memory, words))
        name = f"{DIRECTION_NAMES[direction]} {port.channel} of {port.tile}"
        channel = DescriptorChannel(name, descriptors, passes, pad_word, self._around.locks)
        return self._probed(channel, port, direction)
