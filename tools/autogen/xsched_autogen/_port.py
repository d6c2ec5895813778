"""A port description, once checked: for each described function, what its wrapper does."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from xsched_autogen._copies import Copy
from xsched_autogen._model import Function, Piece, Type

if TYPE_CHECKING:
    from xsched_autogen._memory import MemoryUse, Swap

# C for an XsNative that matches every queue.
EVERY_QUEUE = "xs_native(XS_ANY, XS_ANY)"


class Create(NamedTuple):
    handle: str
    made: str
    """The condition under which there is a handle."""
    context: str | None
    """Of the new queue. None when the handle is itself a context."""
    device: list[Piece]
    template: str = "create"


class Destroy(NamedTuple):
    native: str
    template: str = "destroy"


class Target(NamedTuple):
    """The queue that a call is about."""

    native: str
    default: str = "0"
    """The word of the queue that NULL stands for."""


class Call(NamedTuple):
    """It runs to completion."""

    kind: list[Piece]
    units: str
    passes: str | None
    device: list[Piece]
    target: Target | None = None
    context: str | None = None
    """With no queue and no device, the context whose device it is on."""
    template: str = "call_to_completion"


class Launch(NamedTuple):
    target: Target
    passes: str | None
    hold: str | None
    """The condition under which it may be held; None if it always blocks until its turn."""
    copies: list[Copy]
    kind: list[Piece]
    units: str
    ticket: str | None
    """The parameter that points to where the ticket goes, or "result"."""
    ticket_type: Type | None
    template: str = "launch"


class Wait(NamedTuple):
    target: Target
    others: list[str]
    """Further queues that it names, which are drained."""
    ticket: str | None
    timeout_us: str | None
    timed_out: str | None
    template: str = "wait"


class Drain(NamedTuple):
    targets: list[Target]
    reports: bool
    template: str = "drain"


class EndContext(NamedTuple):
    context: str
    template: str = "end_context"


class Lookup(NamedTuple):
    """How a get-proc-address function is told the name, and where it leaves the address."""

    name: str
    out: str | None
    choice: str | None = None
    """C for the version asked for, the newest that is known, and a mask of suffixes."""
    template: str = "lookup"


class Versions(NamedTuple):
    since: dict[str, int]
    suffixes: list[str]
    """In a mask of suffixes, bit 0 is for none, and the next bits are for these."""


class Around(NamedTuple):
    before: str | None
    after: str | None
    keeps_call: bool
    template: str = "around"


class LastError(NamedTuple):
    template: str = "last_error"


class Enqueue(NamedTuple):
    """A call that takes events to wait for and gives one back. The fields are arguments, or C."""

    queue: str
    length: str
    events: str
    event: str
    blocking: str | None
    status: str | None
    """Where a call that returns something else leaves its status."""
    kind: list[Piece]
    units: str
    nature: str
    """An XsKind."""
    template: str = "enqueue"


class OnGates(NamedTuple):
    """Any other call of a driver with events. `subject` is C for what its template needs."""

    template: str
    subject: str


class Record(NamedTuple):
    """A call that is also copied onto a tape, to be made again on another target."""

    tape: str
    copies: list[Copy]
    before: str | None
    after: str
    template: str = "record"


class Handled(NamedTuple):
    template: str = "handled"


Role = (
    LastError
    | Create
    | Destroy
    | Call
    | Launch
    | EndContext
    | Lookup
    | Wait
    | Drain
    | Around
    | Enqueue
    | OnGates
    | Record
    | Handled
)


class Dispatch(NamedTuple):
    table: str
    """C over `object`, for its table of functions."""
    allocate: str | None


class Implicit(NamedTuple):
    context: str | None
    per_thread: str | None
    device: list[Piece]
    keeps_order: bool


class Fence(NamedTuple):
    type: Type
    calls: dict[str, str]


class Queues(NamedTuple):
    """The calls that the shim makes of its own accord, over `queue`, `context` and `ticket`."""

    handle: Type
    context: Type | None
    wait: str | None
    wait_gives_status: bool
    waits_by_ticket: bool
    wait_clears_error: bool
    has_tickets: bool
    controls: dict[str, str]
    default_level: int
    destroy_drops: bool
    last_error: str | None
    never_holds: bool
    one_at_a_time: bool
    patience_ms: int
    passes: str | None
    thread_start: str | None
    implicit: Implicit | None
    fence: Fence | None

    @property
    def max_level(self) -> int:
        return 1 + len(self.controls) // 2


class Gates(NamedTuple):
    event: Type
    calls: dict[str, str]
    """C for the members of XsEventCalls that the driver has."""
    manners: list[str]
    most_gated: int
    setup: str | None


class Port(NamedTuple):
    ok: str
    includes: list[Path]
    queues: Queues | None
    roles: dict[str, Role]
    gates: Gates | None = None
    table: str | None = None
    keep_errno: bool = False
    dispatch: Dispatch | None = None
    versions: Versions = Versions({}, [])
    memory: Mapping[str, MemoryUse] = {}
    swap: Swap | None = None

    @property
    def schedules(self) -> bool:
        return bool(self.queues) or any(isinstance(role, Call) for role in self.roles.values())


def gives_status(function: Function) -> bool:
    return function.returns.kind == "integer"
