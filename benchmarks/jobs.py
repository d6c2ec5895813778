"""Whether a job's workers keep to its share, and whether jobs that have ended cost the server."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.support import own_server, verdict
from tests.faults.tenants import build
from tests.support import XSCHED, run, wait_until

WORKERS, SHORT_JOBS, WARM_UP = 6, 1000, 100


@contextlib.contextmanager
def busy_job(workers, share):
    script = f"(echo busy; sleep 600) | {build('opencl')} > /dev/null & " * workers + "wait"
    command = [XSCHED, "run", "--utilization", str(share), "--", "sh", "-c", script]
    with subprocess.Popen(command, process_group=0) as job:
        try:
            yield
        finally:
            os.killpg(job.pid, signal.SIGKILL)


def part_of_small_job():
    """By the commands completed, which are all alike."""
    with own_server() as server, busy_job(1, 75), busy_job(WORKERS, 25):

        def done():
            rows = server.queues()
            return [
                sum(r["commands_completed"] for r in rows if r["utilization"] == share)
                for share in (25, 75)
            ]

        wait_until(lambda: sum(row["commands_completed"] > 50 for row in server.queues()) > WORKERS)
        before = done()
        time.sleep(8)
        small, large = (after - earlier for after, earlier in zip(done(), before, strict=True))
    return 100 * small / (small + large)


def share():
    part = median(part_of_small_job() for _ in range(3))
    figure = f"A job of {WORKERS} workers at 25, beside one process at 75: {part:.1f}%"
    return verdict(figure, "23 to 27%", 23 <= part <= 27)


def memory():
    with own_server() as server:

        def resident_mb_after(count):
            for _ in range(count):
                run(XSCHED, "run", "--utilization", 10, "--", build("opencl"), input="")
            run(XSCHED, "usage")  # which waits for the history to be written
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024

        before, after = resident_mb_after(WARM_UP), resident_mb_after(SHORT_JOBS)
    figure = (
        f"The server's memory over {SHORT_JOBS} short jobs: from {before:.1f} to {after:.1f} MB"
    )
    return verdict(figure, "under 1 MB more", after - before < 1)


if __name__ == "__main__":
    known = {part.__name__: part for part in (share, memory)}
    met = [known[name]() for name in sys.argv[1:] or known]
    sys.exit(not all(met))
