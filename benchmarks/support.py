"""What the benchmarks share. Each prints its figures as `what: measured (target: ...)`."""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from xsched_sim_transport import stop_devices

from tests.support import XSCHED, Server, run

CLTASK = Path(__file__).with_name("yardstick") / "cltask.c"
RUN_SECONDS = os.environ.get("XSCHED_BENCH_SECONDS")


def verdict(figure, target, is_met, is_steady=True):
    """Nothing is met or missed unless the control, with no scheduler in it, was steady."""
    word = " INCONCLUSIVE" if not is_steady else "" if is_met else " MISSED"
    print(f"{figure} (target: {target}){word}", flush=True)
    return not word


def describe(figures):
    return ", ".join(f"{name} {value:.2f}" for name, value in figures.items())


@contextlib.contextmanager
def own_server(policy="default"):
    with tempfile.TemporaryDirectory(prefix="xs-") as folder:
        os.environ |= {"XSCHED_SOCKET": f"{folder}/socket", "XSCHED_SIM_DIR": folder}
        os.environ |= {"XSCHED_STATE_DIR": folder, "XSCHED_CONFIG": os.devnull}
        server = Server(Path(folder, "socket"))
        server.start("--policy", policy, command=[XSCHED])
        try:
            run(XSCHED, "run", "--", "true")  # which builds the shims
            yield server
        finally:
            server.kill()
            stop_devices(Path(folder))


def yardstick(*arguments, count=3):
    """The median of each figure over some runs of contend.py."""
    command = [sys.executable, CLTASK.with_name("contend.py"), *arguments]
    command += [f"--seconds={RUN_SECONDS}"] * bool(RUN_SECONDS)
    runs = [json.loads(run(*command).stdout) for _ in range(count)]
    return {name: median(one[name] for one in runs) for name in runs[0]}


def cpu_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9
