from collections.abc import Sequence

from xsched import Decision, Policy, QueueView

_NO_DEADLINE = 2**62


class EarliestDeadlines(Policy):
    """The k queues with the earliest deadlines run, counting from when each became ready."""

    name = "KEDF"
    hints = frozenset({"deadline_us", "k"})

    def decide(self, queues: Sequence[QueueView], now_us: int) -> Decision:
        deadlines = {q.id: q.hints.deadline_us for q in queues if q.hints.deadline_us is not None}
        return Decision(
            {queue.id: deadlines.get(queue.id, _NO_DEADLINE) for queue in queues},
            width=max((queue.hints.k or 1 for queue in queues), default=1),
            from_ready=deadlines.keys(),
        )
