from collections.abc import Sequence

from xsched import Decision, QueueView
from xsched.policies._limits import with_limits
from xsched.policies._shares import ROUND_US, JobSharePolicy


class StrictProcessUtilization(JobSharePolicy):
    """Shares as a hard cap: 30 means at most 30% for the job, even on an idle device."""

    name = "SPUP"
    hints = JobSharePolicy.hints | {"limit"}
    switch_us = 0  # a cap is hard, so nobody's part of a switch is borne by others
    longest_round_us = ROUND_US  # a capped job cannot save up its time for a longer turn

    def decide(self, queues: Sequence[QueueView], now_us: int) -> Decision:
        shared = super().decide(queues, now_us)
        return with_limits(shared, self.tenants.values(), lambda claim: claim.bound)
