from collections.abc import Sequence

from xsched import Decision, Policy, QueueView


class ActiveWindowFirst(Policy):
    """The process that owns the active window goes first."""

    name = "AWF"
    hints = frozenset({"focus"})

    def decide(self, queues: Sequence[QueueView], now_us: int) -> Decision:
        return Decision({queue.id: 0 if queue.focused else 1 for queue in queues})
