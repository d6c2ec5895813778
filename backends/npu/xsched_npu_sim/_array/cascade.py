"""The cascade streams, by which a kernel passes 512-bit words to that of the next core."""

from __future__ import annotations

from xsched_npu_sim._array.clock import Actor, Clock
from xsched_npu_sim._array.process import MOST_WORDS, WORD_BYTES

_BATCH_BYTES = MOST_WORDS * WORD_BYTES


class CascadeStream:
    """Words move in batches, so it holds far more of them than the hardware's few."""

    def __init__(self, clock: Clock) -> None:
        self.cores: list[Actor] = []
        self._words = bytearray()
        self._clock = clock

    def has_room(self) -> bool:
        return len(self._words) < _BATCH_BYTES

    def has_words(self) -> bool:
        return bool(self._words)

    def put(self, words: bytes) -> None:
        self._words += words
        self._wake()

    def take(self) -> bytes:
        words = bytes(self._words[:_BATCH_BYTES])
        del self._words[:_BATCH_BYTES]
        self._wake()
        return words

    def _wake(self) -> None:
        for core in self.cores:
            self._clock.wake(core)
