"""What the server knows of the memory that one process can move on one device."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xsched._base.native import ffi


class Residence(NamedTuple):
    """Where an account's bytes are. Its process writes that, so it is only made consistent."""

    on_device: int
    movable: int
    """Of those on the device."""
    out: int
    moves_whole: bool

    @classmethod
    def read(cls, place: Any, held_bytes: int) -> Residence:
        told = place.residence
        movable = min(told.movable_bytes, held_bytes)
        out = min(told.out_bytes, movable or held_bytes)
        return cls(held_bytes - out, max(movable - out, 0), out, bool(told.moves_whole))


def read_staying(place: Any, held_bytes: int) -> dict[str, int]:
    """The bytes that cannot move, by the reason."""

    def text(chars: Any) -> str:
        return str(ffi.buffer(chars)[:].partition(b"\0")[0].decode(errors="replace"))

    told = place.residence
    staying = {text(each.why): min(each.bytes, held_bytes) for each in told.staying if each.bytes}
    rest = held_bytes - told.movable_bytes - sum(staying.values())
    if (why := text(told.why_rest_stays)) and rest > 0:
        staying[why] = rest
    return staying


@dataclass
class Tally:
    """The moves in one direction."""

    count: int = 0
    bytes: int = 0
    ns: int = 0


@dataclass(eq=False)
class Want:
    """A process's wait for room, from its first request until it says that it needs no more."""

    since_ns: int
    ticket: int = 0
    bytes: int = 0
    asked_ns: int = 0
    failed_beside: int | None = None
    """What was on the device when the driver refused, unless room has been made since."""
    is_patient: bool = False
    """It has been refused before, and need hear only of room."""
    answer: int = 0
    """To the present ticket."""
    evictions: int = 0


@dataclass(eq=False)
class Swapping:
    want: Want | None = None
    answered: tuple[int, int] = (0, 0)
    """The latest ticket that has an answer, and that answer."""
    order: tuple[int, int] = (0, 0)
    """The latest order's number and bytes."""
    awaited_since_ns: int | None = None
    """It has yet to report on that order, or on an answer to try."""

    turn_began_ns: int | None = None
    used_ns: int = 0
    patience_ns: int = 0
    """Its pauses of up to this long have turned out not to be idleness."""
    left_idle_for: Want | None = None

    failure: str = ""
    """Why its last move out did not happen."""
    failed_ns: int = 0
    unwilling_since_ns: int | None = None

    moved_out: Tally = field(default_factory=Tally)
    moved_in: Tally = field(default_factory=Tally)

    def note_failure(self, why: str, now_ns: int) -> None:
        self.failure, self.failed_ns = why, now_ns
        self.unwilling_since_ns = self.unwilling_since_ns or now_ns

    def forget_failure(self) -> None:
        self.failure, self.failed_ns, self.unwilling_since_ns = "", 0, None
