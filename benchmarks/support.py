"""What the benchmarks share. Each prints its figures as `what: measured (target: ...)`."""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from xsched_sim_transport import stop_devices

from tests.support import Server, run

CLTASK = Path(__file__).with_name("yardstick") / "cltask.c"


def verdict(figure, target, is_met):
    print(f"{figure} (target: {target}){'' if is_met else ' MISSED'}", flush=True)
    return is_met


@contextlib.contextmanager
def own_server(policy="default"):
    with tempfile.TemporaryDirectory(prefix="xs-") as folder:
        os.environ |= {"XSCHED_SOCKET": f"{folder}/socket", "XSCHED_SIM_DIR": folder}
        server = Server(Path(folder, "socket"))
        server.start("--policy", policy)
        try:
            yield server
        finally:
            server.kill()
            stop_devices(Path(folder))


def yardstick(*arguments):
    """The median of each figure over three runs of contend.py."""
    command = [sys.executable, CLTASK.with_name("contend.py"), *arguments]
    runs = [json.loads(run(*command).stdout) for _ in range(3)]
    return {name: median(one[name] for one in runs) for name in runs[0]}


def cpu_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9
