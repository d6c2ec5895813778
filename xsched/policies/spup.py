from collections.abc import Sequence

from xsched import Decision, QueueView
from xsched.policies._allowances import Allowances
from xsched.policies._shares import JobSharePolicy


class StrictProcessUtilization(JobSharePolicy):
    """Shares as a hard cap: 30 means at most 30% for the job, even on an idle device."""

    name = "SPUP"
    switch_us = 0  # a cap is hard, so nobody's part of a switch is borne by others

    def __init__(self) -> None:
        super().__init__()
        self._allowances = Allowances(lambda claim: claim.bound)

    def decide(self, queues: Sequence[QueueView], now_us: int) -> Decision:
        shared = super().decide(queues, now_us)
        return self._allowances.hold(shared, self.tenants.values(), self.elapsed_us, now_us)
