"""The interface of what a Worker can be given that lowers itself onto the placed level."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from xsched_npu_sim._compiler import builder, source
from xsched_npu_sim.aie.iron.device import Tile

__all__ = ["Resolvable"]


@runtime_checkable
class Resolvable(Protocol):
    def resolve(self, loc: Any = None, ip: Any = None) -> None:
        """Describe this with the placed level. Each of its tiles has an `op` by then."""

    def tiles(self) -> Sequence[Tile]:
        """Return the tiles that it needs placed."""
        return []


class Part(Resolvable):
    """A part of ours, which is lowered once in each design, when it is first needed."""

    def __init__(self) -> None:
        self.where = source.where()

    @property
    def op(self) -> Any:
        """What it is at the placed level."""
        lowered = builder.current().lowered
        if self not in lowered:
            with source.as_if_at(self.where):
                lowered[self] = self._lower()
        return lowered[self]

    def resolve(self, loc: Any = None, ip: Any = None) -> None:
        _ = self.op

    def _lower(self) -> Any:
        raise NotImplementedError
