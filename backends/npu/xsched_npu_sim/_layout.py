"""Gives a design's FIFOs their memory, locks, descriptors and channels, within each tile's limits.

The compiler runs this to refuse a design early, and the device runs it again to load one.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xsched_npu_sim._addresses import buffer_addresses, whole_words
from xsched_npu_sim._design import (
    Descriptor,
    Design,
    DmaPort,
    Fifo,
    Link,
    Lock,
    TraceRoute,
    walk,
)
from xsched_npu_sim._errors import DesignError, NpuError
from xsched_npu_sim._hardware import (
    COMPUTE,
    DIRECTION_NAMES,
    GENERATIONS,
    MAX_LOCK_VALUE,
    MEM_TILE,
    MM2S,
    PROGRAM_BYTES,
    ROWS,
    S2MM,
    SHIM,
    Tile,
)
from xsched_npu_sim._patterns import Places, descriptor_orders, padded_order, shifted, stream_order

BYTES_PER_OPERATION = 4


@dataclass(eq=False)
class Ring:
    """Equal buffers in one tile's memory, guarded by pairs of locks (free, full)."""

    tile: Tile
    depth: int
    words: int
    first_lock: int
    places: list[tuple[Tile, int]]
    """Each buffer's memory and address. A full mem tile spills into the one beside it."""


@dataclass
class Attachment:
    """How one end of a FIFO meets its tile."""

    tile: Tile
    ring: Ring | None = None
    """None on a shim tile, which has no memory."""
    channel: int | None = None
    """None where neighbouring cores share the ring."""
    words: Places | None = None
    """The words of each buffer that the channel moves, in stream order."""
    linked: bool = False
    lock_pair: int = 0


class Layout:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.fifos: dict[str, Fifo] = {}
        self.attachments: dict[tuple[str, int], Attachment] = {}
        self.buffer_places: list[int] = []
        """Where each buffer lies in the simulator's memory of its tile."""
        self.buffer_addresses = buffer_addresses(design.buffers, design.cores)
        """Where the runtime sequence finds each, which a design may choose."""
        self.lock_ids: list[int] = []
        self._uses: dict[tuple[Tile, str], list[tuple[str, int]]] = defaultdict(list)
        self._channels: dict[tuple[Tile, int], dict[int, str]] = defaultdict(dict)

        if design.columns > GENERATIONS[design.generation].columns:
            raise NpuError(f"{design.generation} has fewer than {design.columns} columns")
        self._place_cores()
        self._place_buffers_and_locks()
        for route in design.trace_routes:
            self._place_route(route)
        self._place_hand_written_dma()
        for fifo in design.fifos:
            self._declare(fifo)
        for link in design.links:
            self._place_link(link)
        for fifo in design.fifos:
            self._place_fifo(fifo)

    def memory_used(self, tile: Tile) -> int:
        return sum(amount for _, amount in self._uses[tile, "bytes of memory"])

    def _check_tile(self, tile: Tile, where: str) -> None:
        if not (0 <= tile.col < self.design.columns and 0 <= tile.row < ROWS):
            size = f"columns 0-{self.design.columns - 1} and rows 0-{ROWS - 1}"
            raise DesignError(where, f"tile ({tile.col},{tile.row}) is outside the device's {size}")

    def _take(self, tile: Tile, what: str, limit: int, amount: int, user: str, where: str) -> int:
        """Reserve `amount` of a resource, and return where it starts."""
        uses = self._uses[tile, what]
        start = sum(taken for _, taken in uses)
        uses.append((user, amount))
        if start + amount > limit:
            users = ", ".join(f"{name} {taken}" for name, taken in uses)
            raise DesignError(
                where, f"{tile} needs {start + amount} {what} and has {limit}: {users}"
            )
        return start

    def _take_memory(self, tile: Tile, size: int, user: str, where: str) -> int:
        aligned = whole_words(size)
        return self._take(tile, "bytes of memory", tile.kind.memory_bytes, aligned, user, where)

    def _place_cores(self) -> None:
        for core in self.design.cores:
            self._check_tile(core.tile, core.where)
            if core.tile.kind is not COMPUTE:
                raise DesignError(core.where, f"{core.tile} has no core: use rows 2-{ROWS - 1}")
            self._take(core.tile, "core programs", 1, 1, core.where, core.where)
            self._take_memory(core.tile, core.stack_bytes, "the stack", core.where)
            size = BYTES_PER_OPERATION * sum(1 for _ in walk(core.body))
            if size > PROGRAM_BYTES:
                raise DesignError(
                    core.where,
                    f"the program takes about {size} bytes, and a core has {PROGRAM_BYTES}: "
                    "use range_, since Python's range is unrolled",
                )

    def _place_buffers_and_locks(self) -> None:
        for buffer in self.design.buffers:
            self._check_tile(buffer.tile, buffer.where)
            if len(buffer.initial) not in (0, buffer.type.nbytes):
                raise DesignError(buffer.where, f"the initial value is not a {buffer.type}")
            self.buffer_places.append(
                self._take_memory(buffer.tile, buffer.type.nbytes, repr(buffer.name), buffer.where)
            )
        for lock in self.design.locks:
            self._check_tile(lock.tile, lock.where)
            if not 0 <= lock.initial <= MAX_LOCK_VALUE:
                raise DesignError(lock.where, f"a lock counts from 0 to {MAX_LOCK_VALUE}")
            self._take(lock.tile, "locks", lock.tile.kind.locks, 1, repr(lock.name), lock.where)
            self.lock_ids.append(self._lock_id(lock))

    def _lock_id(self, lock: Lock) -> int:
        locks = self.design.locks
        earlier = {
            n for n, other in zip(self.lock_ids, locks, strict=False) if other.tile == lock.tile
        }
        if lock.id is None:
            taken = earlier | {other.id for other in locks if other.tile == lock.tile}
            return next(number for number in itertools.count() if number not in taken)
        if lock.id in earlier or lock.id >= lock.tile.kind.locks:
            raise DesignError(lock.where, f"{lock.tile} has no free lock {lock.id}")
        return lock.id

    def _place_hand_written_dma(self) -> None:
        for flow in self.design.flows:
            for port, direction in ((flow.source, MM2S), (flow.target, S2MM)):
                self._claim(port, direction, flow.where)
            for other in self.design.flows:
                merge = other.target == flow.target and other.source != flow.source
                meet = other.target == flow.target or other.source == flow.source
                if flow.packet_id is None and (merge or (meet and other.packet_id is not None)):
                    raise DesignError(flow.where, f"this flow clashes with that of {other.where}")
        for program in self.design.dma_programs:
            tile, where = program.port.tile, program.where
            self._claim(program.port, program.direction, where)
            name = f"{DIRECTION_NAMES[program.direction]} {program.port.channel}"
            self._take(tile, f"programs for {name}", 1, 1, where, where)
            count = len(program.descriptors)
            self._take(tile, "buffer descriptors", tile.kind.descriptors, count, name, where)
            for descriptor in program.descriptors:
                self.descriptor_words(tile, descriptor)
        for cascade in self.design.cascades:
            source, target = cascade.source, cascade.target
            step = (target.col - source.col, target.row - source.row)
            if not source.kind is target.kind is COMPUTE or step not in ((1, 0), (0, -1)):
                raise DesignError(cascade.where, "a cascade goes to the next core east or south")
            self._take(source, "cascade outputs", 1, 1, cascade.where, cascade.where)
            self._take(target, "cascade inputs", 1, 1, cascade.where, cascade.where)

    def _claim(self, port: DmaPort, direction: int, where: str) -> None:
        self._check_tile(port.tile, where)
        if port.channel >= port.tile.kind.channels:
            raise DesignError(where, f"{port.tile} has no DMA channel {port.channel}")
        if self._channels[port.tile, direction].setdefault(port.channel, "a flow") != "a flow":
            raise DesignError(where, f"channel {port.channel} of {port.tile} carries a trace")

    def descriptor_words(self, tile: Tile, descriptor: Descriptor) -> list[NDArray[np.intp]]:
        """Return the words of its buffer that a descriptor moves, at each step of its iteration."""
        buffer = self.design.buffers[descriptor.buffer]
        if buffer.tile != tile and buffer.tile not in self._mem_tiles_beside(tile):
            raise DesignError(descriptor.where, f"the DMA of {tile} cannot reach {buffer.name!r}")
        return descriptor_orders(descriptor, buffer, tile)

    def _mem_tiles_beside(self, tile: Tile) -> list[Tile]:
        columns = [col for col in (tile.col - 1, tile.col + 1) if 0 <= col < self.design.columns]
        return [Tile(col, tile.row) for col in columns if tile.kind is MEM_TILE]

    def _place_route(self, route: TraceRoute) -> None:
        self._check_tile(route.tile, route.where)
        self._check_tile(route.shim, route.where)
        if route.shim.kind is not SHIM or not 0 <= route.channel < SHIM.channels:
            raise DesignError(route.where, "a trace must go to DMA channel 0 or 1 of a shim tile")
        if not 0 <= route.port < (2 if route.tile.kind is COMPUTE else 1):
            raise DesignError(route.where, f"{route.tile} has no trace port {route.port}")
        self._take(route.tile, f"routes from trace port {route.port}", 1, 1, "flow", route.where)
        sharing = [
            other
            for other in self.design.trace_routes
            if (other.shim, other.channel) == (route.shim, route.channel)
        ]
        if route.packet_id is None and len(sharing) > 1:
            raise DesignError(route.where, "traces can share a channel only through packetflow")
        self._channels[route.shim, S2MM][route.channel] = "the trace"

    def _declare(self, fifo: Fifo) -> None:
        if fifo.name in self.fifos:
            first = self.fifos[fifo.name].where
            raise DesignError(
                fifo.where, f"there is already a FIFO named {fifo.name!r}, at {first}"
            )
        self.fifos[fifo.name] = fifo
        for number, end in enumerate(fifo.ends):
            self._check_tile(end.tile, fifo.where)
            if not 1 <= end.depth <= MAX_LOCK_VALUE and end.tile.kind is not SHIM:
                raise DesignError(
                    fifo.where, f"{fifo.name!r} needs a depth from 1 to {MAX_LOCK_VALUE}"
                )
            self.attachments[fifo.name, number] = Attachment(end.tile)
            if end.channel is not None:
                self._reserve(end.tile, S2MM if number else MM2S, end.channel, fifo)
        if fifo.initial and (
            fifo.ends[0].tile.kind is SHIM
            or [len(content) for content in fifo.initial] != [fifo.type.nbytes] * fifo.ends[0].depth
        ):
            raise DesignError(
                fifo.where,
                f"initial values need a producer with memory, and a {fifo.type} for each object",
            )
        if all(end.tile.kind is SHIM for end in fifo.ends):
            raise DesignError(fifo.where, f"{fifo.name!r} joins only shim tiles: forward it")

    def _reserve(self, tile: Tile, direction: int, channel: int, fifo: Fifo) -> None:
        taken = self._channels[tile, direction]
        if channel >= tile.kind.channels or channel in taken:
            name = f"{DIRECTION_NAMES[direction]} {channel}"
            raise DesignError(fifo.where, f"{tile} has no free channel {name} for {fifo.name!r}")
        taken[channel] = repr(fifo.name)

    def _ring(self, tile: Tile, depth: int, fifo: Fifo, lock_pairs: int = 1) -> Ring:
        words = -(-fifo.type.nbytes // 4)
        user = repr(fifo.name)
        places = self._place_objects(tile, depth, 4 * words, fifo)
        locks = 2 * lock_pairs * fifo.has_locks
        first_lock = self._take(tile, "locks", tile.kind.locks, locks, user, fifo.where)
        return Ring(tile, depth, words, first_lock, places)

    def _place_objects(
        self, tile: Tile, count: int, size: int, fifo: Fifo
    ) -> list[tuple[Tile, int]]:
        homes = [tile, *self._mem_tiles_beside(tile)]
        room = [(home.kind.memory_bytes - self.memory_used(home)) // size for home in homes]
        if sum(room) < count:
            room[0] = count  # so that the error is about the FIFO's own tile
        places: list[tuple[Tile, int]] = []
        for home, most in zip(homes, room, strict=True):
            if share := min(most, count - len(places)):
                start = self._take_memory(home, share * size, repr(fifo.name), fifo.where)
                places += [(home, start + number * size) for number in range(share)]
        return places

    def _place_link(self, link: Link) -> None:
        for name in (*link.inputs, *link.outputs):
            if name not in self.fifos:
                raise DesignError(link.where, f"there is no FIFO named {name!r}")
        if len(link.inputs) > 1 and len(link.outputs) > 1:
            raise DesignError(link.where, "a link can split or join, but not both")
        tile = self.fifos[link.outputs[0]].ends[0].tile
        inputs = [self._linked_end(link, name, tile, consumer=True) for name in link.inputs]
        outputs = [self._linked_end(link, name, tile, consumer=False) for name in link.outputs]
        if tile.kind is SHIM:
            raise DesignError(link.where, f"a link needs memory, and {tile} has none")

        # The ring holds the objects of the side that is one FIFO, or else the larger objects.
        wholes, parts = (inputs, outputs) if len(inputs) == 1 else (outputs, inputs)
        grows = parts[0][0].type.nbytes > wholes[0][0].type.nbytes and not parts[0][0].padding
        if len(parts) == 1 and grows:
            wholes, parts = parts, wholes
        whole, whole_end = wholes[0]
        if any(fifo.initial for fifo, _ in outputs):
            raise DesignError(link.where, "initial values on a link's output are not simulated")
        ring = self._ring(tile, whole.ends[whole_end].depth, whole, len(parts))
        self._attach(whole, whole_end, ring, 0, whole.type.nbytes)
        slices = _slices(link, whole, [fifo for fifo, _ in parts])
        for pair, ((fifo, end), (start, size)) in enumerate(zip(parts, slices, strict=True)):
            self._attach(fifo, end, ring, start, size)
            self.attachments[fifo.name, end].lock_pair = pair

    def _linked_end(self, link: Link, name: str, tile: Tile, *, consumer: bool) -> tuple[Fifo, int]:
        fifo = self.fifos[name]
        for number, end in enumerate(fifo.ends):
            if end.tile == tile and (number > 0) == consumer:
                if self.attachments[name, number].linked:
                    raise DesignError(link.where, f"{name!r} is already linked on {tile}")
                self.attachments[name, number].linked = True
                return fifo.seen_from(number), number
        raise DesignError(
            link.where,
            f"a link's inputs must end on the tile where its outputs start, but {name!r} does not "
            f"{'end' if consumer else 'start'} on {tile}, where {link.outputs[0]!r} starts",
        )

    def _attach(self, fifo: Fifo, number: int, ring: Ring, start: int, size: int) -> None:
        """Give a DMA channel the bytes from `start` of each buffer, with a descriptor for each."""
        if start % 4 or size % 4:
            raise DesignError(
                fifo.where,
                f"DMA moves whole 32-bit words, but {fifo.name!r} is {size} bytes at byte {start}",
            )
        attachment = self.attachments[fifo.name, number]
        attachment.ring = ring
        attachment.words = slice(start // 4, (start + size) // 4)
        dims, user = fifo.ends[number].dims, repr(fifo.name)
        padded = number == 0 and fifo.padding
        if padded or dims:
            if padded:
                order = padded_order(dims, fifo.padding, fifo.type, ring.tile, user, fifo.where)
            else:
                order = stream_order(dims, fifo.type, ring.tile, size // 4, user, fifo.where)
            attachment.words = shifted(order, start // 4)
            if attachment.words.max() >= ring.words:
                raise DesignError(fifo.where, f"the dimensions of {fifo.name!r} leave its object")
        limit = ring.tile.kind.descriptors
        self._take(ring.tile, "buffer descriptors", limit, ring.depth, user, fifo.where)

    def _place_fifo(self, fifo: Fifo) -> None:
        attachments = [self.attachments[fifo.name, number] for number in range(len(fifo.ends))]
        home = shared_memory(fifo)
        if fifo.home and home != fifo.home:
            raise DesignError(
                fifo.where,
                f"{fifo.name!r} cannot lie on {fifo.home}: both its ends must be cores that reach "
                "that memory, and use no DMA",
            )
        if home is not None and not any(attachment.linked for attachment in attachments):
            ring = self._ring(home, max(end.depth for end in fifo.ends), fifo)
            for attachment in attachments:
                attachment.ring = ring
            return
        for number, (end, attachment) in enumerate(zip(fifo.ends, attachments, strict=True)):
            attachment.channel = end.channel
            if end.channel is None:
                attachment.channel = self._channel(end.tile, S2MM if number else MM2S, fifo)
            if end.tile.kind is SHIM:
                if end.dims:
                    raise DesignError(
                        fifo.where, "a shim tile takes its dimensions from the runtime sequence"
                    )
            elif not attachment.linked:
                seen = fifo.seen_from(number)
                ring = self._ring(end.tile, end.depth, seen)
                self._attach(seen, number, ring, 0, seen.type.nbytes)

    def _channel(self, tile: Tile, direction: int, fifo: Fifo) -> int:
        taken = self._channels[tile, direction]
        for channel in range(tile.kind.channels):
            if channel not in taken:
                taken[channel] = repr(fifo.name)
                return channel
        kind = "input (S2MM)" if direction == S2MM else "output (MM2S)"
        raise DesignError(
            fifo.where,
            f"{tile} has {len(taken)} {kind} DMA channels, taken by "
            f"{', '.join(taken.values())}, and none is left for {fifo.name!r}",
        )


def shared_memory(fifo: Fifo) -> Tile | None:
    """The tile whose memory both ends can use with no DMA, if there is one."""
    reshapes = fifo.consumer_type or any(end.dims for end in fifo.ends)
    if len(fifo.ends) > 2 or fifo.via_dma or fifo.repeat > 1 or reshapes:
        return None
    tiles = [end.tile for end in fifo.ends]
    homes = [fifo.home] if fifo.home else tiles
    return next((home for home in homes if all(tile.reaches(home) for tile in tiles)), None)


def _slices(link: Link, whole: Fifo, parts: list[Fifo]) -> list[tuple[int, int]]:
    """Each part's first byte and length. A slice runs up to the next offset."""
    size = whole.type.nbytes
    starts = [offset * whole.type.itemsize for offset in link.offsets]
    if not starts:
        starts = [0, *itertools.accumulate(part.type.nbytes for part in parts[:-1])]
    if len(starts) != len(parts):
        raise DesignError(link.where, f"{len(starts)} offsets are given for {len(parts)} FIFOs")
    if not all(0 <= start < size for start in starts):
        raise DesignError(link.where, f"an offset is outside the {whole.type} of {whole.name!r}")
    return [(start, min(s for s in (*starts, size) if s > start) - start) for start in starts]
