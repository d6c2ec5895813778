"""ONNX Runtime, OpenVINO and LiteRT from Python: results, latency, and what a call costs.

The trained models are fetched: all-MiniLM-L6-v2 in ONNX from Hugging Face, and the face landmark
model from MediaPipe's wheel.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

from huggingface_hub import hf_hub_download

from benchmarks.support import own_server, verdict
from tests.python import models
from tests.support import ROOT, XSCHED, run

PROGRAM = Path(__file__).with_name("runtime_programs.py")
WAYS = ["onnxruntime", "onnxruntime_async", "openvino", "openvino_async", "litert"]
CALL_S, PAUSE_S = 0.020, 0.001
ROUNDS = 5


def trained_model(way):
    if way != "litert":
        return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    if not (folder := ROOT / "build" / "mediapipe").exists():
        pip = [sys.executable, "-m", "pip", "install", "--no-deps"]
        run(*pip, "--target", folder, "mediapipe==0.10.14")
    return folder / "mediapipe/modules/face_landmark/face_landmark.tflite"


@contextlib.contextmanager
def program(way, model, priority=None):
    """Gives a function that has it call one of its own, and with `wait` returns the answer."""
    prefix = [] if priority is None else [XSCHED, "run", f"--priority={priority}", "--"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*prefix, sys.executable, PROGRAM, way, model], **pipes) as process:

        def ask(*request):
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        try:
            yield ask
        finally:
            process.kill()


def latency(urgent, batch=None):
    if batch:
        batch("start_loop")
    seconds = mean(urgent("time_calls", 44, PAUSE_S)[4:])
    if batch:
        batch("stop_loop")
    return seconds


def contention(way):
    model = trained_model(way)
    with contextlib.ExitStack() as stack:
        programs = [stack.enter_context(program(way, model, p)) for p in (None, None, 1, 0)]
        bare, bare_batch, urgent, batch = programs
        size = 16
        for _ in range(4):
            bare("resize", size)
            size = max(1, round(size * CALL_S / latency(bare)))
        digests = {ask("resize", size) for ask in programs}
        rounds = [
            (
                alone := latency(bare),
                latency(bare, bare_batch) / alone,
                latency(urgent, batch) / alone,
            )
            for _ in range(ROUNDS)
        ]
    alone, unscheduled, scheduled = map(median, zip(*rounds, strict=True))
    is_equal = len(digests) == 1
    yield verdict(f"{way}, outputs: {'equal' if is_equal else 'different'}", "equal", is_equal)
    print(f"{way}, no scheduler: {unscheduled:.2f} times {alone * 1000:.1f} ms")
    yield verdict(f"{way}, latency: {scheduled:.2f} times", "1.10", scheduled <= 1.10)


def call_time(ask):
    time.sleep(0.1)  # for the other program's threads to stop spinning
    return median(ask("time_calls", 300, 0))


def cost(way, folder):
    model = folder / ("net.tflite" if way == "litert" else "net.onnx")
    with program(way, model) as bare, program(way, model, 0) as scheduled:
        for ask in (bare, scheduled):
            ask("resize", 1)
        rounds = [[call_time(ask) for ask in (bare, scheduled)] for _ in range(31)]
    us = median(ours - theirs for theirs, ours in rounds) * 1e6
    bare_us = median(theirs for theirs, _ in rounds) * 1e6
    return verdict(f"{way}, cost of a call: {us:.1f} µs on {bare_us:.0f}", "20 µs", us < 20)


def start():
    """Times the interpreter alone, with the variables that `xsched run` gives it."""

    def milliseconds(*prefix):
        began = time.perf_counter()
        subprocess.run(["env", *prefix, sys.executable, "-c", "import argparse, json"], check=True)
        return (time.perf_counter() - began) * 1000

    lines = run(XSCHED, "run", "--", "env").stdout.splitlines()
    variables = [line for line in lines if line.startswith(("LD_PRELOAD=", "XSCHED_"))]
    ms = median(milliseconds(*variables) - milliseconds() for _ in range(101))
    return verdict(f"a Python program that imports no runtime: {ms:.2f} ms more", "5 ms", ms < 5)


if __name__ == "__main__":
    with own_server(), tempfile.TemporaryDirectory() as scratch:
        models.write_onnx(Path(scratch, "net.onnx"))
        models.write_litert(Path(scratch, "net.tflite"))
        met = [start()]
        for way in sys.argv[1:] or WAYS:
            met += [*contention(way), cost(way, Path(scratch))]
    sys.exit(not all(met))
