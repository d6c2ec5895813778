from collections.abc import Sequence

from xsched import Decision, Policy, QueueView


class CpuPriority(Policy):
    """HPF, with each process's CPU priority (nice, real-time) for its priority."""

    name = "CHPF"
    hints = frozenset()

    def decide(self, queues: Sequence[QueueView], now_us: int) -> Decision:
        return Decision({queue.id: -queue.cpu_priority for queue in queues})
