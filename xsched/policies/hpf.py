from collections.abc import Sequence

from xsched import Decision, Policy, QueueView


class HighestPriorityFirst(Policy):
    """On each device, only the highest priority among the ready queues runs."""

    name = "HPF"

    def decide(self, queues: Sequence[QueueView], now_us: int) -> Decision:
        return Decision({queue.id: -queue.priority for queue in queues})
