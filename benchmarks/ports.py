"""An urgent loop of blocking calls beside a batch loop, on the pebble and on each shipped port."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean, median

from benchmarks.support import own_server, verdict
from tests.ports.support import Port
from tests.support import run, wait_until

JOB_S = 0.020
WARM_UP = 4
ROUNDS = 3
URGENT, BATCH = ["--priority=1"], ["--priority=0"]


def spans(text):
    return [tuple(map(float, line.split()[:2])) for line in text.split("\n")[WARM_UP:-1]]


def jobs(port, size, count, pause_us, flags=None):
    return spans(run(*port.loop(size, WARM_UP + count, pause_us, flags=flags)).stdout)


def latency(timed):
    return mean(end - start for start, end in timed)


def size_of_a_job(port):
    size = 100
    for _ in range(3):
        size = round(size * JOB_S / latency(jobs(port, size, 10, 0)))
    return size


@contextlib.contextmanager
def batch_loop(port, size, flags):
    """Gives a function that returns its jobs so far."""
    log = port.model.with_name("batch.log")
    command = port.loop(size, 10**9, 0, flags=flags)
    with log.open("w") as file, subprocess.Popen(command, stdout=file) as process:
        try:
            wait_until(lambda: spans(log.read_text()), "the batch loop")
            yield lambda: spans(log.read_text())
        finally:
            process.kill()


def one_round(port, size):
    alone, flat_out = latency(jobs(port, size, 60, 1000)), latency(jobs(port, size, 30, 0))
    with batch_loop(port, size, None):
        bare = latency(jobs(port, size, 30, 1000))
    with batch_loop(port, size, BATCH) as batch:
        scheduled = latency(jobs(port, size, 60, 1000, URGENT))
        urgent = jobs(port, size, 20, 100_000, URGENT)
        start, end = urgent[0][1], urgent[-1][1]
        done = sum(start < finish <= end for _, finish in batch())
    left = end - start - (len(urgent) - 1) * alone
    return alone, bare / alone, scheduled / alone, done * flat_out / left


def targets(port):
    size = size_of_a_job(port)
    rounds = [one_round(port, size) for _ in range(ROUNDS)]
    alone, bare, scheduled, leftover = map(median, zip(*rounds, strict=True))
    print(f"{port.name}, pauses of 1 ms, no scheduler: {bare:.2f} times {alone * 1000:.1f} ms")
    yield verdict(f"{port.name}, pauses of 1 ms: {scheduled:.2f} times", 1.15, scheduled <= 1.15)
    figure = f"{port.name}, pauses of 100 ms, the batch loop's part of what is left: {leftover:.2f}"
    yield verdict(figure, 0.85, leftover >= 0.85)


if __name__ == "__main__":
    met = []
    for name in sys.argv[1:] or ["pebble", "openvino", "onnxruntime"]:
        with own_server(), tempfile.TemporaryDirectory() as scratch:
            met += targets(Port(name, Path(scratch)))
    sys.exit(not all(met))
