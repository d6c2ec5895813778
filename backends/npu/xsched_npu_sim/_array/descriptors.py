"""A DMA channel of a compute or mem tile that runs descriptors written by hand."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xsched_npu_sim._array.clock import Actor
from xsched_npu_sim._array.rings import Semaphore
from xsched_npu_sim._array.streams import Channel, with_padding
from xsched_npu_sim._array.tracing import DmaEvent
from xsched_npu_sim._design import Descriptor
from xsched_npu_sim._patterns import Places
from xsched_npu_sim._words import Words


@dataclass
class LoadedDescriptor:
    fields: Descriptor
    memory: Words
    orders: list[NDArray[np.intp]]
    """The words that it moves at each step of its iteration."""
    runs: int = 0

    @property
    def words(self) -> NDArray[np.intp]:
        return self.orders[(self.fields.iteration[2] + self.runs) % len(self.orders)]


class DescriptorChannel(Channel):
    counter = "memory_bytes"

    def __init__(
        self,
        name: str,
        descriptors: list[LoadedDescriptor],
        passes: int,
        pad_word: int,
        locks: list[Semaphore],
    ) -> None:
        self._name = name
        self._descriptors = descriptors
        self._passes_left = passes if descriptors else 0
        self._pad_word = pad_word
        self._locks = locks
        self._position = 0

    def connect(self, stream: Actor) -> None:
        for descriptor in self._descriptors:
            for use in filter(None, (descriptor.fields.acquire, descriptor.fields.release)):
                self._locks[use.lock].users.append(stream)

    def load(self) -> bool:
        if not self._passes_left:
            return False
        descriptor = self._descriptors[self._position]
        fields = descriptor.fields
        acquired = not fields.acquire or self._locks[fields.acquire.lock].try_acquire(
            fields.acquire
        )
        if acquired:
            self.left, self.packet = len(descriptor.words), fields.packet
        if self.probe:
            self.probe.set_lock_stall(not acquired)
        return acquired

    def take(self, count: int) -> tuple[Words, Places]:
        descriptor = self._descriptors[self._position]
        places = descriptor.words[-self.left :][:count]
        if descriptor.fields.padding:
            return with_padding(descriptor.memory, places, self._pad_word)
        return descriptor.memory, places

    def finish(self) -> None:
        self._descriptors[self._position].runs += 1
        fields = self._descriptors[self._position].fields
        if fields.release:
            self._locks[fields.release.lock].release(fields.release)
        self._position = fields.next or 0
        self._passes_left -= fields.next is None
        if self.probe:
            self.probe.pulse(DmaEvent.FINISHED_BD)

    def awaited(self) -> Iterator[Actor]:
        if self._passes_left and (use := self._descriptors[self._position].fields.acquire):
            yield from self._locks[use.lock].users

    def explain(self) -> str:
        if self._passes_left and (use := self._descriptors[self._position].fields.acquire):
            return f"{self._name} waits at {use.where} for {self._locks[use.lock].explain(use)}"
        return f"{self._name} has no descriptor left to run"
