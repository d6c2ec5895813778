from collections.abc import Sequence
from dataclasses import dataclass

from xsched import Decision, QueueView
from xsched.policies._shares import SharePolicy, Tenant, round_of

# A device that was left idle starts slowly, so a cap pauses less often than sharers switch.
_PERIOD_US = 50_000


@dataclass
class _Allowance:
    left_us: float = 0
    held: bool = False
    is_new: bool = True


class StrictProcessUtilization(SharePolicy):
    """PUP as a hard cap: 30 means at most 30%, even on an idle device."""

    name = "SPUP"
    switch_us = 0  # a cap is hard, so nobody's part of a switch is borne by others

    def __init__(self) -> None:
        super().__init__()
        self._allowances: dict[Tenant, _Allowance] = {}

    def decide(self, queues: Sequence[QueueView], now_us: int) -> Decision:
        shared = super().decide(queues, now_us)
        ranks, awaited = dict(shared.ranks), set(shared.wake_on_ready)
        times_us = [] if shared.wake_at_us is None else [shared.wake_at_us]
        known, self._allowances = self._allowances, {}
        for tenant in self.tenants.values():
            ids = [queue.id for queue in tenant.queues]
            if tenant.utilization == 0:
                ranks |= dict.fromkeys(ids)
            elif tenant.utilization is not None and tenant.utilization < 100:
                allowance = self._allowances[tenant] = known.get(tenant) or _Allowance()
                lasts_us = self._spend(allowance, tenant, tenant.utilization / 100)
                if allowance.held:
                    ranks |= dict.fromkeys(ids)
                if allowance.held or tenant.active:
                    times_us.append(now_us + max(lasts_us, 100))
                else:
                    awaited.update(ids)
        return Decision(ranks, min(times_us, default=None), awaited)

    def _spend(self, allowance: _Allowance, tenant: Tenant, cap: float) -> int:
        """Returns how long the tenant will stay held, or at least stay free."""
        turn_us = cap * (1 - cap) * round_of([tenant], _PERIOD_US)
        left_us = allowance.left_us + cap * self.elapsed_us - tenant.used_us
        if allowance.is_new:  # what it used before it had a cap is no debt
            left_us, allowance.is_new = 0, False
        # What a late timer kept from a hungry tenant is made up. An idle one saves a turn at most.
        left_us = allowance.left_us = min(left_us, turn_us * (4 if tenant.hungry else 1))
        allowance.held = left_us < turn_us * (0.9 if allowance.held else 0.1)
        return int((turn_us - left_us) / cap if allowance.held else left_us / (1 - cap))
