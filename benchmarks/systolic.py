"""The systolic simulator against a NumPy interpreter, sweeps, and ResNet-50 against PyTorch.

usage: python -m benchmarks.systolic [interpreter] [sweep] [resnet] [priority]
The last two need torch, transformers and pillow. Exits with 1 if a target is missed.
"""

import functools
import os
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from xsched_sim_transport import running_devices, stop_devices
from xsched_systolic_sim import Array, Context, Memory, Program, Queue, compile_layers, simulate

from benchmarks.support import verdict
from tests.support import ROOT, xsched


def median_seconds(functions, rounds):
    """Each function's median time. They take turns, so that they meet the same machine."""
    times = [[] for _ in functions]
    for _ in range(rounds):
        for function, own in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def against_interpreter(bits):
    interpret = runpy.run_path(ROOT / "tests/systolic/oracle.py")["interpret"]
    x, *weights = np.random.default_rng(0).integers(-2, 3, (3, 128, 128))
    case = compile_layers(Array(4, 4, 4, bits), x, weights)
    context = Context(case.array)
    queue, memory = Queue(context), Memory(context, len(case.dram))
    program = Program(context, case.instructions, case.layers)
    queue.write(memory, case.dram)
    assert (queue.run(case).dram == interpret(case)[0]).all()

    def launch():
        queue.launch(program, memory)
        queue.synchronize()

    engines = {
        "in the program's process": lambda: simulate(case),
        "a launch on the shared device": launch,
        "a launch with allocating, loading and reading back": lambda: queue.run(case),
    }
    plain, *ours = median_seconds([lambda: interpret(case), *engines.values()], rounds=15)
    work = f"{len(case.instructions):,} instructions on 4 x 4 at {bits} bits"
    met = []
    for name, seconds in zip(engines, ours, strict=True):
        figure = f"{work}, {name}: {plain / seconds:.0f} times as fast as a NumPy interpreter"
        met.append(verdict(figure, "at least 50", plain / seconds >= 50))
    return all(met)


def interpreter():
    met = [against_interpreter(bits) for bits in (16, 32)]
    return all(met)


def sweep():
    sizes = "8,12,16,24,32,48,64,96,128,256"
    network = ROOT / "examples/systolic/resnet50.csv"
    command = ("systolic", "cycles", network, "--rows", sizes, "--cols", sizes, "--csv")
    memories = {
        "without buffers": (),
        "with 64 kB buffers": ("--sram-kb", 64),
        "with 64 kB buffers at 10 words a cycle": ("--sram-kb", 64, "--bandwidth", 10),
    }
    met = []
    for name, options in memories.items():
        runs = [
            functools.partial(xsched, *command, *options, "--dataflow", dataflow)
            for dataflow in ("os", "ws", "is")
        ]
        seconds = max(median_seconds(runs, rounds=1))
        figure = f"ResNet-50 on 100 arrays from 8 x 8 to 256 x 256, {name}: {seconds:.1f} s"
        met.append(verdict(f"{figure} for the slowest dataflow", "under 10 s", seconds < 10))
    return all(met)


def peak_bytes(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def resnet():
    import torch

    model, inputs = runpy.run_path(f"{ROOT}/examples/systolic/resnet.py")["load"]()
    compiled = torch.compile(model, backend="systolic")
    with torch.no_grad():
        runs = [lambda: model(**inputs), lambda: compiled(**inputs)]
        _, first = median_seconds(runs, rounds=1)
        floats, ours = median_seconds(runs, rounds=9)
    memory = peak_bytes(os.getpid()) + peak_bytes(running_devices()["systolic-32x32x32-32"])
    name = "ResNet-50 on 32 x 32"
    print(f"{name}, the first image, with tracing and loading the weights: {first:.1f} s")
    speed = f"{name}, each later image: {ours:.2f} s, {ours / floats:.1f} times float PyTorch"
    size = f"{name}, peak memory of the program and the device: {memory / 1e9:.2f} GB"
    fast = verdict(speed, "at most 30 times", ours <= 30 * floats)
    return verdict(size, "under 2 GB", memory < 2e9) and fast


def priority():
    command = [sys.executable, ROOT / "examples/systolic/priority.py"]
    table = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    for row in table.splitlines()[1:]:
        setting, ms, running, waiting = row.rsplit(None, 3)
        print(f"MiniLM on 8 x 8, {setting}: {ms} ms, {running} cycles running, {waiting} waiting")
    return True


def main(names):
    parts = {"interpreter": interpreter, "sweep": sweep, "resnet": resnet, "priority": priority}
    if not set(names) <= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XSCHED_SIM_DIR"] = folder
        try:
            met = [parts[name]() for name in names or parts]
        finally:
            stop_devices()
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
