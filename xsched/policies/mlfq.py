from collections.abc import Sequence

from xsched import Decision, Policy, QueueView
from xsched.policies._usage import Meter

_TOP_SLICE_US = 10_000
_FLOORS = (1, 3, 7)  # in top slices: each level's slice is twice that of the one above
_MOST_SLICES = 15


class FeedbackQueues(Policy):
    """Queues that use up their slice sink, and recover with time. It needs no hints."""

    name = "MLFQ"
    hints = frozenset({"timeslice_us"})

    def __init__(self) -> None:
        self._meter = Meter()
        self._spent: dict[int, float] = {}

    def decide(self, queues: Sequence[QueueView], now_us: int) -> Decision:
        usage = self._meter.read(queues, now_us)
        slice_us = min(filter(None, (q.hints.timeslice_us for q in queues)), default=_TOP_SLICE_US)
        before, self._spent = self._spent, {}
        ranks, waits_us = {}, []
        for queue in queues:
            busy_us, waited_us = usage.busy_us[queue.id], usage.waited_us[queue.id]
            # Rest wins time back in full. Waiting wins back a tenth, so that nobody starves.
            rested_us = max(usage.elapsed_us - busy_us - waited_us, 0) + waited_us / 10
            spent = before.get(queue.id, 0) + (busy_us - rested_us) / slice_us
            spent = self._spent[queue.id] = min(max(spent, 0), _MOST_SLICES)
            ranks[queue.id] = sum(spent >= floor for floor in _FLOORS)
            if queue.ready or busy_us:
                slices = next((floor - spent for floor in _FLOORS if floor > spent), _FLOORS[-1])
                waits_us.append(max(int(slices * slice_us), 1000))
        if len(queues) < 2:
            return Decision(ranks)
        idle = {queue.id for queue in queues if not queue.ready and not usage.busy_us[queue.id]}
        return Decision(ranks, now_us + min(waits_us) if waits_us else None, idle)
