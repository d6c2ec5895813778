"""Runs an image pipeline over three devices, beside batch work on each, and shows its latency.

The cases take turns, since a machine's speed drifts. The scheduler and the simulated devices are
private ones, so yours are left as they are. This needs pyopencl.
"""

import argparse
import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from xsched_sim_transport import stop_devices

HERE, PYTHON = Path(__file__).parent, Path(sys.executable)
XSCHED = [PYTHON, "-m", "xsched"]
DEVICES = ("opencl", "npu", "systolic")
POLICIES = ("HPF", "HHPF")


def xsched(*arguments):
    subprocess.run([*XSCHED, *arguments], check=True, stdout=subprocess.DEVNULL)


def start(stack, is_scheduled):
    """The pipeline, and a batch program for each device."""
    programs = {}
    for role in ("pipeline", *DEVICES):
        command = [PYTHON.name, "stages.py", role]  # short, since it labels the timeline's tracks
        if is_scheduled:
            options = [f"--platform={device}" for device in DEVICES]
            options.append(f"--priority={1 if role == 'pipeline' else 0}")
            command = [*XSCHED, "run", *options, "--", *command]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        program = subprocess.Popen(command, cwd=HERE, process_group=0, **pipes)
        programs[role] = stack.enter_context(program)
        stack.callback(program.kill)
    return programs


def work(programs, seconds):
    """The durations of each program's jobs."""
    try:
        for program in programs.values():
            print(seconds, file=program.stdin, flush=True)
        return {role: json.loads(next(program.stdout)) for role, program in programs.items()}
    except (StopIteration, BrokenPipeError):
        sys.exit("one of the programs has ended")


def measure(bare, scheduled, seconds, rounds):
    durations = defaultdict(list)
    turns = [("alone", {role: program}) for role, program in bare.items()]
    turns += [("no scheduler", bare), *((policy, scheduled) for policy in POLICIES)]
    for case, programs in turns * rounds:
        if case in POLICIES:
            xsched("policy", case)
        share = 1 / len(bare) if case == "alone" else 1
        for role, found in work(programs, seconds * share / rounds / 4).items():
            durations[case, role] += found
    return durations


def show(durations):
    print(f"{'':14}{'pipeline latency, ms':>24}{'batch throughput, of that alone':>36}")
    print(f"{'':14}{'median':>12}{'p95':>12}" + "".join(f"{name:>12}" for name in DEVICES))
    for case in ("alone", "no scheduler", *POLICIES):
        latencies = sorted(1000 * seconds for seconds in durations[case, "pipeline"])
        row = f"{case:14}{statistics.median(latencies):12.1f}"
        row += f"{latencies[len(latencies) * 95 // 100]:12.1f}"
        for device in DEVICES:
            alone, here = (statistics.mean(durations[c, device]) for c in ("alone", case))
            row += f"{alone / here:12.0%}"
        print(row)


def record(scheduled, out):
    with subprocess.Popen([*XSCHED, "trace", "--seconds=1", f"--out={out}"]) as trace:
        while trace.poll() is None:
            work(scheduled, 0.5)
    return trace.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=24, help="to measure for; default 24")
    parser.add_argument("--out", type=Path, default="pipeline.json", help="the timeline to write")
    options = parser.parse_args()
    if not 0 < options.seconds <= 3600:
        parser.error("--seconds must be above 0, and at most 3600")
    if options.out.is_dir() or not os.access(options.out.parent, os.W_OK):
        parser.error("--out must name a file, in a folder that you may write to")
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="xs-"))
        os.environ["PATH"] = f"{PYTHON.parent}:{os.environ['PATH']}"
        os.environ |= {"XSCHED_SOCKET": f"{folder}/socket", "XSCHED_SIM_DIR": folder}
        os.environ |= {"XSCHED_STATE_DIR": folder, "XSCHED_CONFIG": os.devnull}
        stack.callback(stop_devices, Path(folder))
        stack.callback(xsched, "server", "--stop")
        bare, scheduled = start(stack, is_scheduled=False), start(stack, is_scheduled=True)
        work(bare, 0)
        work(scheduled, 0.5)
        show(measure(bare, scheduled, options.seconds, rounds=max(1, int(options.seconds // 4))))
        sys.stdout.flush()
        return record(scheduled, options.out)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
