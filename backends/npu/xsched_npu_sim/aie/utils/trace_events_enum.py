"""The events of the four kinds of trace unit."""

from enum import IntEnum
from typing import Any

from xsched_npu_sim._trace import events

__all__ = ["CoreEvent", "MemEvent", "MemTileEvent", "PLEvent", "ShimTileEvent"]


def _enum(name: str, members: dict[str, int]) -> Any:
    return IntEnum(name, members)


CoreEvent = _enum("CoreEvent", events.CORE)
MemEvent = _enum("MemEvent", events.CORE_MEMORY)
PLEvent = ShimTileEvent = _enum("ShimTileEvent", events.SHIM)
MemTileEvent = _enum("MemTileEvent", events.MEM_TILE)
