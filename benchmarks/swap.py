"""What swapping costs, on smallgpu over a lavapipe that has sparse binding.

usage: python -m benchmarks.swap [first_request|llama|turns|alone]...
"""

import contextlib
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

from benchmarks import real_pairs
from benchmarks.support import own_server, verdict, yardstick
from benchmarks.vulkan_programs import llama_command
from tests.support import XSCHED
from tests.swap.support import MIB, Holder, account_of, smallgpu

SIZES_MIB = (100, 512, 2048)
BLOCK_MIB = 256
ROUNDS = 3
BUSY_S, BUSY_ITERATIONS = 30, 200
SWAPPING = f"{XSCHED} run --platform=vulkan --swap --"


@contextlib.contextmanager
def device(mib):
    """Puts later programs on a new device, and gives a stack that ends them."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        os.environ |= smallgpu(folder, mib)
        yield stack


def holder(stack, mib, flags=("--swap",), **variables):
    job = Holder("vulkan", flags, **variables)
    stack.callback(job.kill)
    real_pairs.spread_lavapipe(job.pid)
    for start in range(0, mib, BLOCK_MIB):
        job.tell(f"allocate {min(BLOCK_MIB, mib - start)}")
        job.expect("ok")
    return job


def timed(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def host_mib(job):
    """Leaves out its libraries. On smallgpu, what is on the device is in this figure too."""
    totals = Path(f"/proc/{job.pid}/smaps_rollup").read_text()
    return sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", totals))) / 1024


# ---- A swapped-out job's first request ----


def switch_once(server, mib):
    """Two jobs each fill the device, and answer in turn."""
    with device(mib) as stack:
        bare = holder(stack, mib, None)
        bare.work()
        alone_s, copy_s = bare.work(), float(bare.ask(f"copy {mib}"))
        bare.finish()
        began = time.perf_counter()
        (again := holder(stack, mib, None)).work()
        restart_s = time.perf_counter() - began
        again.finish()

        empty_mib = host_mib(holder(stack, 0))
        first = holder(stack, mib)
        first.work()
        second = holder(stack, mib)
        second.work()
        out_mib = host_mib(first) - empty_mib
        times = []
        for job in (first, second) * 2:
            time.sleep(0.5 + copy_s)  # so that the other is idle
            times.append(job.work())
        assert account_of(server, first)["swapped_in_bytes"] == 2 * mib * MIB
        first.check(), second.check()
    return (mean(times) - alone_s) / copy_s, mean(times), copy_s, restart_s, out_mib


def first_request(server):
    ms_a_mib, host_a_mib = [], []
    for mib in SIZES_MIB:
        rounds = [switch_once(server, mib) for _ in range(ROUNDS)]
        ratio, first_s, copy_s, restart_s, out_mib = map(median, zip(*rounds, strict=True))
        what = f"first request with {mib} MiB out, less its time alone, in plain copies"
        yield verdict(f"{what}: {ratio:.2f}", 1.5, ratio <= 1.5)
        times = f"{first_s:.2f} s, {copy_s:.2f} s, {restart_s:.2f} s"
        print(f"that request, the plain copy, and a restart: {times}", flush=True)
        ms_a_mib.append(1000 * first_s / mib)
        host_a_mib.append(out_mib / mib)

    def by_size(what, values):
        return f"{what} for each MiB out, by size: {', '.join(f'{each:.2f}' for each in values)}"

    is_linear = max(ms_a_mib) <= 1.25 * ms_a_mib[0]
    yield verdict(by_size("ms", ms_a_mib), "1.25 times the first", is_linear)
    yield verdict(by_size("MiB of the host", host_a_mib), 1.1, max(host_a_mib) <= 1.1)


def llama(server):
    """Two of them, each of which needs 70% of the device."""

    def start(stack, *prefix):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = stack.enter_context(subprocess.Popen([*prefix, *llama_command(8)], **pipes))
        answer(process)
        return process

    def answer(process):
        print("next", file=process.stdin, flush=True)
        assert process.stdout.readline()

    with device(2048) as stack:
        mib = account_of(server, start(stack, *SWAPPING.split()))["memory_bytes"] / MIB
    restarts, returns = [], []
    for _ in range(ROUNDS):
        with device(round(mib / 0.7)) as stack:
            restarts.append(timed(start, stack))
    with device(round(mib / 0.7)) as stack:
        jobs = [start(stack, *SWAPPING.split()) for _ in range(2)]
        alone_s = median(timed(answer, jobs[1]) for _ in range(5))
        for job in jobs * ROUNDS:
            time.sleep(0.5)
            returns.append(timed(answer, job))
    times = f"{alone_s:.2f} s alone, {median(returns):.2f} s swapped out"
    times += f", {median(restarts):.2f} s restarted"
    print(f"first token of llama.cpp, with {mib:.0f} MiB: {times}", flush=True)
    return []


# ---- Two busy jobs ----


def work_for(seconds, *jobs):
    """Gives the times at which each one's requests ended."""
    for job in jobs:
        job.tell(f"busy {seconds}")
    return [list(map(float, job.answer().split())) for job in jobs]


def rate(ends):
    return (len(ends) - 1) / (ends[-1] - ends[0])


def whole_rounds(ends):
    """Gives each request's end and job, from the start of one turn of job 0 to that of a later."""
    merged = sorted((end, number) for number, own in enumerate(ends) for end in own)
    last = min(own[-1] for own in ends)
    starts = [
        at + 1
        for at, (before, after) in enumerate(itertools.pairwise(merged))
        if before[1] and not after[1] and after[0] < last
    ]
    return merged[starts[1] : starts[-1] + 1]


def turns(server):
    for shares in [(), (75, 25)]:
        with device(256) as stack:
            options = {"ITERATIONS": BUSY_ITERATIONS}
            flags = [("--swap", f"--utilization={share}") for share in shares] or [("--swap",)] * 2

            def bare_rate(options=options):
                bare = holder(stack, 180, None, **options)
                (ends,) = work_for(3, bare)
                bare.finish()
                return rate(ends)

            before = bare_rate()
            jobs = [holder(stack, 180, each, **options) for each in flags]
            requests = whole_rounds(work_for(BUSY_S, *jobs))
            count = account_of(server, jobs[0])["swaps_in"]
            for job in jobs:
                job.check()
            for job in jobs:
                job.finish()
            total = rate([end for end, _ in requests]) / ((before + bare_rate()) / 2)
        share = 100 * sum(not number for _, number in requests) / len(requests)
        wanted = shares[0] if shares else 50
        figure = f"throughput {total:.2f}, first's share {share:.1f}, {count} turns each"
        is_met = total >= 0.85 and abs(share - wanted) <= 5
        what = f"two busy jobs that each need 70%, at {wanted} to {100 - wanted}"
        yield verdict(f"{what}: {figure}", f"0.85, and {wanted - 5} to {wanted + 5}", is_met)


# ---- A lone job ----


def alone(server):
    with device(1024) as stack:

        def slowdown(workload, *wrap):
            flags = ["--api=vulkan", "--seconds=16", *wrap]
            return yardstick("overhead", workload, *flags, count=1)["slowdown"]

        control = slowdown("short")
        print(f"control for `short`, with no scheduler: {control:.3f}", flush=True)
        is_steady = abs(control - 1) <= 0.03
        found = {f"`{name}`": slowdown(name, "--wrap", SWAPPING) for name in ("short", "long")}
        pair = [real_pairs.start(stack, "llama.cpp", 0, *words) for words in ((), SWAPPING.split())]
        times = [[median(real_pairs.work(each)[0]) for each in pair] for _ in range(20)]
        found["llama.cpp"] = median(ours / bare for bare, ours in times)
    for name, value in found.items():
        yield verdict(
            f"slowdown of {name} under `--swap`: {value:.3f}", 1.03, value <= 1.03, is_steady
        )


PARTS = {part.__name__: part for part in (first_request, llama, turns, alone)}

if __name__ == "__main__":
    with device(1024), own_server() as server:
        met = [each for name in sys.argv[1:] or PARTS for each in PARTS[name](server)]
    sys.exit(not all(met))
