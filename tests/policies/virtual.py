"""One device in virtual time, whose clients follow the rank table's rule."""

from dataclasses import dataclass, field
from statistics import fmean

from xsched import Hints, QueueView
from xsched._plugins import registry

STEP_US = 100
LIMIT_PERIOD_US, MOST_SAVED_US = 12_000, 40_000


@dataclass(eq=False)
class Client:
    """Asks for `burst_us` of device time, rests for `rest_us`, and asks again."""

    hints: dict = field(default_factory=dict)
    kernel_us: int = 400
    burst_us: int = 10**12
    rest_us: int = 0
    starts_us: int = 0
    pid: int | None = None
    cpu_priority: int = 0
    focused: bool = False
    jobs: tuple = ()

    served_us: float = 0
    busy_us: int = 0
    waited_us: int = 0
    ready_since_us: int = 0
    wanted_us: int = 0
    in_flight_us: float = 0
    latencies_us: list = field(default_factory=list)

    @property
    def ready(self):
        return self.wanted_us > 0 or self.in_flight_us > 0


class Device:
    """Kernels in flight divide it evenly, and none can be stopped."""

    def __init__(self, policy, *clients):
        self.policy = registry.policies()[policy]()
        self.clients = dict(enumerate(clients, 1))
        self.now_us = self.decisions = 0
        self.earned_at_us, self.resting = {}, set()
        self.decide()

    def decide(self):
        views = [
            QueueView(
                number,
                c.pid or number,
                Hints(**c.hints),
                c.ready,
                c.ready_since_us,
                c.busy_us,
                c.waited_us,
                c.cpu_priority,
                c.focused,
                c.jobs,
            )
            for number, c in self.clients.items()
        ]
        self.decision = self.policy.decide(views, self.now_us)
        self.decisions += 1

    def run(self, seconds):
        """Returns the percentage of that time that each client got."""
        before = [client.served_us for client in self.clients.values()]
        for _ in range(int(seconds * 1e6 / STEP_US)):
            self._step()
        served = [c.served_us - b for c, b in zip(self.clients.values(), before, strict=True)]
        return [time_us / seconds / 1e4 for time_us in served]

    def _rank(self, number):
        counted = number in self.decision.from_ready
        return self.decision.ranks[number] + counted * self.clients[number].ready_since_us

    def _is_resting(self, number):
        return any(key in self.resting for key, _ in self.decision.limits.get(number, ()))

    def _keep_limits(self, running):
        """As the queues do, with the clocks of native/ranks/limits.c."""
        limits = self.decision.limits
        for key, percent in {each for number in running for each in limits.get(number, ())}:
            earned_at_us = max(self.earned_at_us.get(key, 0), self.now_us - MOST_SAVED_US)
            part = fmean((key, percent) in limits.get(number, ()) for number in running)
            self.earned_at_us[key] = earned_at_us + STEP_US * part * 100 / percent
            if self.earned_at_us[key] - self.now_us >= LIMIT_PERIOD_US * (1 - percent / 100):
                self.resting.add(key)
        self.resting = {key for key in self.resting if self.earned_at_us[key] > self.now_us}

    def _step(self):
        due = self.decision.wake_at_us is not None and self.decision.wake_at_us <= self.now_us
        for number, client in self.clients.items():
            if not client.ready and client.starts_us <= self.now_us:
                client.wanted_us, client.ready_since_us = client.burst_us, self.now_us
                due |= number in self.decision.wake_on_ready
        if due:
            self.decide()

        ready = {number: client for number, client in self.clients.items() if client.ready}
        ranks = {n: self._rank(n) for n in ready if self.decision.ranks[n] is not None}
        ranks = {number: rank for number, rank in ranks.items() if not self._is_resting(number)}
        for number, rank in ranks.items():
            client = ready[number]
            better = sum(other < rank for other in ranks.values())
            if client.in_flight_us <= 0 and better < self.decision.width:
                client.in_flight_us = min(client.kernel_us, client.wanted_us)
                client.wanted_us -= client.in_flight_us

        self.now_us += STEP_US
        running = [client for client in ready.values() if client.in_flight_us > 0]
        self._keep_limits([number for number in ready if ready[number] in running])
        for client in ready.values():
            if client not in running:
                client.waited_us += STEP_US
                continue
            client.busy_us += STEP_US
            client.served_us += min(STEP_US / len(running), client.in_flight_us)
            client.in_flight_us -= STEP_US / len(running)
            if not client.ready:
                client.latencies_us.append(self.now_us - client.ready_since_us)
                client.starts_us = self.now_us + client.rest_us
