"""DMA channels, and the streams that join them. A stream moves only while every end can."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from xsched_npu_sim._array.clock import Actor, Clock, Steps
from xsched_npu_sim._array.rings import Port
from xsched_npu_sim._array.tracing import ChannelProbe, DmaEvent
from xsched_npu_sim._patterns import PAD, Places
from xsched_npu_sim._words import Words

DESCRIPTOR_SWITCH_CYCLES = 1


class Channel(ABC):
    """One end of a stream."""

    left = 0
    """The words that its current descriptor has yet to move."""
    counter: str
    probe: ChannelProbe | None = None
    packet: tuple[int, int] | None = None
    """The type and id of the header that its current descriptor sends first."""

    @abstractmethod
    def connect(self, stream: Actor) -> None:
        """Have the stream woken when this channel may be able to go on."""

    @abstractmethod
    def load(self) -> bool:
        """Begin the next descriptor, if it can."""

    @abstractmethod
    def take(self, count: int) -> tuple[Words, Places]:
        """The memory, and the places in it, of the descriptor's next `count` words."""

    def advance(self, count: int, counters: Counter[str]) -> None:
        counters[self.counter] += 4 * count
        self.left -= count
        if not self.left:
            self.finish()

    @abstractmethod
    def finish(self) -> None:
        """The descriptor's last word has moved."""

    @abstractmethod
    def awaited(self) -> Iterator[Actor]: ...

    @abstractmethod
    def explain(self) -> str: ...


def with_padding(memory: Words, places: NDArray[np.intp], pad_word: int) -> tuple[Words, Places]:
    """Return what `take` does, for a channel that sends padding among its words."""
    return np.where(places == PAD, np.uint32(pad_word), memory[places]), slice(None)


class TileChannel(Channel):
    """A channel of a compute or mem tile. It goes round a ring, for ever unless told otherwise."""

    counter = "memory_bytes"

    def __init__(
        self, port: Port, words: Places, repeat: int, pad_word: int, objects: int | None
    ) -> None:
        self.port = port
        self._words = words
        self._length = words.stop - words.start if isinstance(words, slice) else len(words)
        self._repeat = repeat
        self._passes = 0
        self._pads = not isinstance(words, slice) and PAD in words
        self._pad_word = pad_word
        self._objects = objects

    def connect(self, stream: Actor) -> None:
        self.port.owner = stream

    def load(self) -> bool:
        acquired = self.port.released != self._objects and self.port.try_acquire(1)
        if acquired:
            self.left = self._length
        if self.probe:
            self.probe.set_lock_stall(not acquired)
        return acquired

    def take(self, count: int) -> tuple[Words, Places]:
        slots = self.port.buffers.slots
        memory = slots[self.port.released % len(slots)]
        done = self._length - self.left
        if isinstance(self._words, slice):
            return memory, slice(self._words.start + done, self._words.start + done + count)
        places = self._words[done : done + count]
        if self._pads:
            return with_padding(memory, places, self._pad_word)
        return memory, places

    def finish(self) -> None:
        self._passes += 1
        if self._passes % self._repeat == 0:
            self.port.release(1)
        if self.probe:
            self.probe.pulse(DmaEvent.FINISHED_BD)

    def awaited(self) -> Iterator[Actor]:
        return self.port.awaited(1)

    def explain(self) -> str:
        name = f"the DMA of {self.port.buffers.ring.tile}"
        if self.port.released == self._objects:
            return f"{name} has moved all {self._objects} objects of {self.port.fifo!r}"
        return f"{name} waits for {self.port.explain(1)}"


class Stream(Actor):
    def __init__(
        self, name: str, channels: list[Channel], width: int, clock: Clock, counters: Counter[str]
    ) -> None:
        self.name = f"the stream of {name}"
        self._channels = channels
        self._probes = [(channel, channel.probe) for channel in channels if channel.probe]
        self._words_per_cycle = width // 4
        self._clock = clock
        self._counters = counters
        for channel in channels:
            channel.connect(self)
        clock.start(self, self._run())

    def _run(self) -> Steps:
        channels, counters = self._channels, self._counters
        source, *sinks = channels
        while True:
            # Each end loads its descriptor as soon as it can, whatever the others are doing.
            ready = [bool(channel.left) or channel.load() for channel in channels]
            for channel, probe in self._probes:
                probe.set_stream_stall(bool(channel.left) and not all(ready), offered=ready[0])
            if not all(ready):
                yield None
                continue
            count = min(channel.left for channel in channels)
            cycles = -(-count // self._words_per_cycle)
            for _, probe in self._probes:
                begin = self._clock.now + DESCRIPTOR_SWITCH_CYCLES
                probe.run(begin, begin + cycles, last=count == source.left)
            yield DESCRIPTOR_SWITCH_CYCLES + cycles

            memory, places = source.take(count)
            words = memory[places]
            for sink in sinks:
                memory, places = sink.take(count)
                memory[places] = words
            for channel in channels:
                channel.advance(count, counters)

    def awaited(self) -> Iterator[Actor]:
        for channel in self._channels:
            if not channel.left:
                yield from channel.awaited()

    def explain(self) -> Iterator[str]:
        return (channel.explain() for channel in self._channels if not channel.left)
