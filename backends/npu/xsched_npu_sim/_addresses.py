"""The addresses by which a runtime sequence reaches a design's buffers."""

from __future__ import annotations

import bisect
from collections import defaultdict

from xsched_npu_sim._design import Buffer, Core
from xsched_npu_sim._errors import DesignError
from xsched_npu_sim._hardware import Tile


def buffer_addresses(buffers: list[Buffer], cores: list[Core]) -> list[int]:
    """Give each buffer the address that it asks for, or else the first that is free."""
    used: dict[Tile, list[range]] = defaultdict(list)
    for core in cores:
        used[core.tile].append(range(whole_words(core.stack_bytes)))
    found: dict[int, int] = {}
    for number, buffer in sorted(enumerate(buffers), key=lambda item: item[1].address is None):
        size, others = whole_words(buffer.type.nbytes), used[buffer.tile]
        start = buffer.address or 0
        for other in others:
            if start < other.stop and other.start < start + size:
                start = other.stop
        fits = start % 4 == 0 and start + size <= buffer.tile.kind.memory_bytes
        if buffer.address is not None and not (fits and start == buffer.address):
            raise DesignError(
                buffer.where, f"{buffer.tile} has no {size} free bytes at {buffer.address:#x}"
            )
        found[number] = start
        bisect.insort(others, range(start, start + size), key=lambda other: other.start)
    return [found[number] for number in range(len(buffers))]


def whole_words(size: int) -> int:
    return -(-size // 4) * 4
