"""What many idle queues cost their program and the server, with no driver in it."""

import sys

from benchmarks.support import cpu_seconds, own_server, verdict
from tests.faults.tenants import Tenant
from tests.support import ROOT, wait_until


def cost_s(count, hints):
    """The CPU time of both, to make so many queues and to end them."""
    with own_server() as server:
        program = Tenant([sys.executable, "-m", "tests.faults.engines"], cwd=ROOT)
        try:
            program.ask("create() or hint(0, 0)")
            pids = program.pid, server.process.pid
            before = sum(map(cpu_seconds, pids))
            program.ask(f"any(create() or {hints} for n in range({count})), hint(-1, 0)")
            program.ask(f"destroy({count}), hint(0, 0)")
            wait_until(lambda: server.request("status")["queues"] == 1)
            return sum(map(cpu_seconds, pids)) - before
        finally:
            program.kill()


def growth(what, hints):
    few_s, many_s = (min(cost_s(count, hints) for _ in range(3)) for count in (500, 4000))
    ratio = many_s / 4000 / (few_s / 500)
    figure = f"{many_s / 4000 * 1e6:.0f} µs of CPU among 4,000, {ratio:.2f} times that among 500"
    return verdict(f"A queue {what}, made and ended: {figure}", "at most 1.5 times", ratio <= 1.5)


if __name__ == "__main__":
    met = [growth("with no hint", "None"), growth("with a hint", "not hint(-1, n % 255)")]
    sys.exit(not all(met))
