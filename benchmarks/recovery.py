"""How long a held OpenCL program waits after each fault. Exits with 1 if a target is missed.

usage: python -m benchmarks.recovery
Each time runs from the fault until the program has finished one short step and said so.
"""

import random
import signal
import sys
import time
from statistics import median

from benchmarks.support import own_server, verdict
from tests.faults.tenants import crowd, hog, hold
from tests.support import wait_until

ROUNDS = 5


def timed_ms(fault, tenant):
    time.sleep(random.uniform(0, 0.3))  # at any point of the clients' own ticking
    began = time.perf_counter()
    fault()
    tenant.expect()
    return 1000 * (time.perf_counter() - began)


def neighbour(ending):
    with own_server() as server, crowd() as start:
        tenant = start("opencl")
        for _ in range(ROUNDS):
            urgent = hog(server, start("opencl", "--priority", 1))
            hold(server, tenant, "step")
            yield timed_ms(lambda urgent=urgent: urgent.process.send_signal(ending), tenant)
            urgent.kill()


def server_fault(ending):
    """A cap of nothing has no timer to lapse with, so it is the slowest hold to lift."""
    with own_server("SPUP") as server, crowd() as start:
        tenant = start("opencl")
        for _ in range(ROUNDS):
            server.queue_of(tenant)
            server.request("hint", pid=tenant.pid, hints={"utilization": 0})
            hold(server, tenant, "step")
            yield timed_ms(lambda: server.process.send_signal(ending), tenant)
            server.kill()
            server.start()


def newcomer():
    """What a stopped server adds to a program's whole start."""
    with own_server() as server, crowd() as start:

        def start_ms():
            began = time.perf_counter()
            start("opencl", "--priority", 1).finish()
            return 1000 * (time.perf_counter() - began)

        usual_ms = median(start_ms() for _ in range(3))
        wait_until(lambda: not server.queues())
        server.process.send_signal(signal.SIGSTOP)
        return [start_ms() - usual_ms for _ in range(3)]


def main():
    met = []
    for name, limit_ms, measure in [
        (
            "Others run again after the urgent program is killed",
            100,
            lambda: neighbour(signal.SIGKILL),
        ),
        (
            "Others run again after the urgent program is stopped",
            300,
            lambda: neighbour(signal.SIGSTOP),
        ),
        (
            "A held program runs after the server is killed",
            1000,
            lambda: server_fault(signal.SIGKILL),
        ),
        (
            "A held program runs after the server is stopped",
            1000,
            lambda: server_fault(signal.SIGSTOP),
        ),
        ("A stopped server delays a new program by", 1000, newcomer),
    ]:
        times_ms = list(measure())
        figure = f"{name}: median {median(times_ms):.0f} ms, most {max(times_ms):.0f} ms"
        met.append(verdict(figure, f"at most {limit_ms} ms", max(times_ms) <= limit_ms))
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
