from collections.abc import Sequence

from xsched import Decision, Policy, QueueView

_TOP_PRIORITY = 255
_RECHECK_US = 10_000  # to see that a critical queue has finished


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
                is_critical = queue.ready and critical_at_us <= now_us
                if is_critical:
                    critical = hints.critical_priority
                    priority = _TOP_PRIORITY if critical is None else critical
                elif hints.lax_priority is not None:
                    priority = hints.lax_priority
                if queue.ready:
                    times_us.append(now_us + _RECHECK_US if is_critical else critical_at_us)
                if is_critical or not queue.ready:
                    awaited.add(queue.id)  # its laxity starts afresh
            ranks[queue.id] = -priority
        return Decision(ranks, min(times_us, default=None), awaited)
