from collections.abc import Sequence

from xsched import Decision, Policy, QueueView

_TOP_PRIORITY = 255


class Laxity(Policy):
    """A queue has one priority until it has been ready for its laxity, then a critical one."""

    name = "LAX"
    hints = frozenset({"priority", "laxity_us", "lax_priority", "critical_priority"})

    def decide(self, queues: Sequence[QueueView], now_us: int) -> Decision:
        ranks, times_us, awaited = {}, [], set()
        for queue in queues:
            hints, priority = queue.hints, queue.priority
            if hints.laxity_us is not None:
                critical_at_us = queue.ready_since_us + hints.laxity_us
                if queue.ready and critical_at_us <= now_us:
                    critical = hints.critical_priority
                    priority = _TOP_PRIORITY if critical is None else critical
                elif hints.lax_priority is not None:
                    priority = hints.lax_priority
                if queue.ready and critical_at_us > now_us:
                    times_us.append(critical_at_us)
                else:
                    awaited.add(queue.id)  # its laxity starts afresh
            ranks[queue.id] = -priority
        return Decision(ranks, min(times_us, default=None), awaited)
