"""Runs ResNet-50 and MiniLM on the array at once, and shows what priority does to MiniLM's latency.

usage: python priority.py [REQUESTS]
needs: torch, transformers and pillow

Each model is an ordinary process under `xsched run`. ResNet classifies images without a pause, and
MiniLM answers one request at a time. The scheduler is a private one, so yours is left as it is.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time

XSCHED = [sys.executable, "-m", "xsched"]


def serve(name):
    """Runs in a model's process. MiniLM answers each line of input with what a request took."""
    import minilm
    import resnet
    import torch
    import transformers
    from xsched_systolic_sim import Array
    from xsched_systolic_sim.pytorch import Backend

    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    model, inputs = {"resnet": resnet, "minilm": minilm}[name].load()
    backend = Backend(Array(8, 8, 8))  # small, so that the array is the bottleneck
    compiled = torch.compile(model, backend=backend)
    compiled(**inputs)
    print("ready", flush=True)
    while name == "resnet":
        compiled(**inputs)
    for _ in sys.stdin:
        before, start = backend.accelerator.queue.stats(), time.perf_counter()
        compiled(**inputs)
        seconds = time.perf_counter() - start
        after = backend.accelerator.queue.stats()
        print(seconds, after.cycles - before.cycles, after.wait_cycles - before.wait_cycles)
        sys.stdout.flush()


@contextlib.contextmanager
def started(name, priority):
    command = [*XSCHED, "run", "--platform", "systolic", "--priority", str(priority), "--"]
    command += [sys.executable, __file__, "--serve", name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            if not process.stdout.readline():
                sys.exit(f"{name} did not start")
            yield process
        finally:
            process.terminate()


def measure(title, minilm, requests):
    answers = []
    for _ in range(requests):
        time.sleep(0.1)
        print(file=minilm.stdin, flush=True)
        answers.append([float(number) for number in minilm.stdout.readline().split()])
    seconds, running, waiting = (statistics.mean(column) for column in zip(*answers, strict=True))
    print(f"{title:<34}{seconds * 1e3:>8.0f}{running:>16,.0f}{waiting:>16,.0f}", flush=True)


def main(requests=10):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XSCHED_SOCKET"] = f"{folder}/socket"
        os.environ |= {"XSCHED_STATE_DIR": folder, "XSCHED_CONFIG": os.devnull}
        try:
            with started("minilm", priority=0) as equal, started("minilm", priority=1) as urgent:
                print(f"{'MiniLM, mean of a request':<40}ms  cycles running  cycles waiting")
                measure("alone", equal, requests)
                with started("resnet", priority=0):
                    measure("beside ResNet, at equal priority", equal, requests)
                    measure("beside ResNet, at higher priority", urgent, requests)
        finally:
            subprocess.run([*XSCHED, "server", "--stop"], stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(sys.argv[2])
    else:
        main(*map(int, sys.argv[1:]))
