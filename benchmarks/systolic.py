"""The systolic simulator against a NumPy interpreter, and ResNet-50 against float PyTorch.

usage: python benchmarks/systolic.py [interpreter] [resnet]
The second needs torch, transformers and pillow. Exits with 1 if a target is missed.
"""

import os
import re
import runpy
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from xsched_sim_transport import running_devices, stop_devices
from xsched_systolic_sim import Array, Context, Memory, Program, Queue, compile_layers, simulate

ROOT = Path(__file__).parents[1]


def median_seconds(functions, rounds):
    """Each function's median time. They take turns, so that they meet the same machine."""
    times = [[] for _ in functions]
    for _ in range(rounds):
        for function, own in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def verdict(figure, target, is_met):
    print(f"{figure} (target: {target}){'' if is_met else ' MISSED'}")
    return is_met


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

    engines = [lambda: interpret(case), lambda: simulate(case), launch, lambda: queue.run(case)]
    plain, *ours = median_seconds(engines, rounds=7)
    local, shared, with_setup = (plain / seconds for seconds in ours)
    print(f"4 x 4, {bits} bits, {len(case.instructions)} instructions: NumPy takes {plain:.2f} s")
    local_met = verdict(f"  simulate: {local:.0f} times as fast", "50", local >= 50)
    shared_met = verdict(f"  a launch on the device: {shared:.0f} times", "50", shared >= 50)
    print(f"  and with allocating, loading and reading back: {with_setup:.0f} times")
    return local_met and shared_met


def interpreter():
    met = [against_interpreter(bits) for bits in (16, 32)]
    return all(met)


def peak_bytes(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def resnet():
    import torch

    model, inputs = runpy.run_path(ROOT / "examples/systolic/resnet.py")["load"]()
    compiled = torch.compile(model, backend="systolic")
    with torch.no_grad():
        runs = [lambda: model(**inputs), lambda: compiled(**inputs)]
        _, first = median_seconds(runs, rounds=1)
        floats, ours = median_seconds(runs, rounds=9)
    print(f"ResNet-50, 32 x 32: {ours:.2f} s an image, float PyTorch {floats:.3f} s")
    print(f"  the first image, with tracing and loading the weights: {first:.1f} s")
    memory = peak_bytes(os.getpid()) + peak_bytes(running_devices()["systolic-32x32x32-32"])
    fast = verdict(f"  {ours / floats:.1f} times float's time", "at most 30", ours <= 30 * floats)
    small = verdict(f"  program and device peak at {memory / 1e9:.2f} GB", "under 2", memory < 2e9)
    return fast and small


def main(names):
    parts = {"interpreter": interpreter, "resnet": resnet}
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
