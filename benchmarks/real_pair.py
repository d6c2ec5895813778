"""tinygrad's inference, about every 50 ms, beside CLBlast's matrix products, which never rest.

The programs take turns, alone and together, so that the machine's drift cancels. Each is this
file, started with a role: it works for as many seconds as each line of its stdin says.
"""

import contextlib
import ctypes
import json
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from statistics import mean, quantiles

import numpy as np

from benchmarks.support import own_server
from tests.support import XSCHED

PERIOD_S, ROUNDS, TURN_S = 0.05, 12, 1


def inference():
    os.environ["DEV"] = "CL"
    from tinygrad import Tensor, TinyJit

    def noise(*shape):
        return Tensor(np.random.default_rng(0).standard_normal(shape, np.float32)).realize()

    layers, inputs = [noise(512, 512) for _ in range(8)], noise(32, 512)

    @TinyJit
    def forward(x):
        for weights in layers:
            x = (x @ weights / 16).relu()
        return x.realize()

    return lambda: forward(inputs).numpy()


def products(side=512):
    import pyopencl as cl

    context = cl.create_some_context(interactive=False)
    queue, ones = cl.CommandQueue(context), np.ones((side, side), np.float32)
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=ones) for _ in range(3)]
    size, scalar, row_major, as_is = ctypes.c_size_t, ctypes.c_float, 101, 111
    a, b, c = ((size(buffer.int_ptr), size(0), size(side)) for buffer in buffers)
    sgemm = ctypes.CDLL("libclblast.so.1").CLBlastSgemm
    arguments = [row_major, as_is, as_is, *[size(side)] * 3, scalar(1), *a, *b, scalar(0), *c]

    def multiply():
        status = sgemm(*arguments, ctypes.byref(size(queue.int_ptr)), None)
        product = np.empty_like(ones)
        cl.enqueue_copy(queue, product, buffers[2])
        assert status == 0 and (product == side).all()

    return multiply


def serve(role):
    task = {"inference": inference, "products": products}[role]()
    for line in sys.stdin:
        end, durations = time.monotonic() + float(line), []
        while len(durations) < 3 or time.monotonic() < end:
            began = time.perf_counter()
            task()
            durations.append(time.perf_counter() - began)
            if role == "inference":
                time.sleep(max(0, PERIOD_S * random.uniform(0.75, 1.25) - durations[-1]))
        print(json.dumps(durations), flush=True)


def work(*processes):
    for process in processes:
        print(TURN_S, file=process.stdin, flush=True)
    return [json.loads(process.stdout.readline()) for process in processes]


def main():
    latencies, steps = defaultdict(list), defaultdict(list)
    with own_server(), contextlib.ExitStack() as stack:

        def start(role, *prefix):
            command = [*prefix, sys.executable, "-m", "benchmarks.real_pair", role]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            return stack.enter_context(subprocess.Popen(command, **pipes))

        urgent, batch = start("inference"), start("products")
        pairs = {
            "no scheduler": (urgent, batch),
            "chrt -i 0": (urgent, start("products", "chrt", "-i", "0")),
            "**xsched**": (
                start("inference", XSCHED, "run", "--priority=1", "--"),
                start("products", XSCHED, "run", "--"),
            ),
        }
        for pair in [*pairs.values()] * 2:  # compiles
            work(*pair)
        for _ in range(ROUNDS):
            latencies["alone"] += work(urgent)[0]
            steps["alone"] += work(batch)[0]
            for name, pair in pairs.items():
                for record, durations in zip((latencies, steps), work(*pair), strict=True):
                    record[name] += durations

    alone = quantiles(latencies["alone"], n=100)
    left = 1 - mean(latencies["alone"]) / PERIOD_S
    step_ms = 1000 * mean(steps["alone"])
    print(f"each alone: inference {1000 * alone[49]:.1f} ms, product {step_ms:.0f} ms")
    for name in pairs:
        p50, p95 = (quantiles(latencies[name], n=100)[at] / alone[at] for at in (49, 94))
        used = mean(steps["alone"]) / mean(steps[name]) / left
        print(f"{name}: p50 {p50:.2f}, p95 {p95:.2f}, leftover_used {used:.2f}")


if __name__ == "__main__":
    serve(sys.argv[1]) if sys.argv[1:] else main()
