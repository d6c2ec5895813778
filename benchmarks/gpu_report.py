"""`make test-gpu`: correctness and the yardstick on this machine's devices, as one report.

It uses the first device of each API, which CUDA_VISIBLE_DEVICES, VK_DRIVER_FILES and
OCL_ICD_VENDORS can choose. Its arguments name the APIs, by default all. It imports nothing of the
tests, so that it runs where only xsched is installed.
"""

import contextlib
import json
import math
import os
import platform
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from xsched_cuda._locate import find_driver, find_header
from yardstick import contend

from xsched import XschedError

ROOT = Path(__file__).parents[1]
YARDSTICK = ROOT / "benchmarks" / "yardstick"
REPORT = ROOT / "build" / "gpu-report.md"
XSCHED = os.environ.get("XSCHED", str(Path(sys.executable).with_name("xsched")))
ON_GPU = ROOT / "tests/cuda/on_gpu"
CLIENTS_PYTHON = os.environ.get("CUDA_PYTHON", sys.executable)  # with CuPy and PyTorch
CASES = {
    "cuda": ROOT / "tests/cuda/cases.c",
    "vulkan": ROOT / "tests/vulkan/cases.c",
    "opencl": YARDSTICK / "habits.c",
}
TIME_S = {"cuda": 540, "vulkan": 220, "opencl": 220}
SECONDS = 9
FORCES_CUTS = {"vulkan": "XSCHED_VULKAN_CUT=always", "opencl": "XSCHED_OPENCL_SLICE=always"}
FIGURES = [("overhead", "short"), ("priority", "short"), ("priority", "long"), ("share", "long")]
HINTS = {"overhead": [], "priority": ["--priority={priority}"], "share": ["--utilization={share}"]}
CUDA_TARGETS = {
    "slowdown": (0, 1.02),
    "p99": (0, 1.10),
    "leftover_used": (0.85, math.inf),
    "share_of_75": (73, 77),
}
deadline = math.inf


class FailedError(Exception):
    pass


def run(*command, limit_s=45):
    """Its output. On a failure, or past its time, nothing that it started is left."""
    limit_s = min(limit_s, deadline - time.monotonic())
    if limit_s <= 0:
        raise FailedError("not run: the time is up")
    pipes = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
        "errors": "replace",
    }
    try:
        process = subprocess.Popen(list(map(str, command)), start_new_session=True, **pipes)
    except OSError as error:
        raise FailedError(str(error)) from None
    with process:
        try:
            output, errors = process.communicate(timeout=limit_s)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise FailedError(f"not done in {limit_s:.0f} s") from None
    if process.returncode:
        raise FailedError(
            f"status {process.returncode}: {' '.join((errors or output).split())[-200:]}"
        )
    return output + "".join(line for line in errors.splitlines(True) if line.startswith("xsched: "))


def under(api, *options):
    return [XSCHED, "run", f"--platform={api}", *options, "--"]


def attempt(*command, **options):
    try:
        return run(*command, **options).strip()
    except FailedError as error:
        return f"FAILED: {error}"


def check_cases(cases, modes):
    """Whatever a case gives bare, it must give scheduled."""
    names = run(cases, "--list").split()
    bare = {name: attempt(cases, name, limit_s=10) for name in names}
    passing = [name for name in names if not bare[name].startswith("FAILED")]
    failing = "".join(f"; not {name} ({bare[name]})" for name in names if name not in passing)
    yield "cases that pass bare", f"{len(passing)} of {len(names)}{failing.replace('FAILED: ', '')}"
    for mode, (prefix, rival) in modes.items():
        with beside(rival):
            found = {name: attempt(*prefix, cases, name, limit_s=10) for name in passing}
        lost = [f"{name} ({text})" for name, text in found.items() if text != bare[name]]
        yield f"cases {mode}", f"FAILED: {', '.join(lost)}" if lost else "all as bare"


@contextlib.contextmanager
def beside(command):
    with subprocess.Popen(command or ["true"], stdout=subprocess.DEVNULL) as rival:
        try:
            yield
        finally:
            rival.kill()


def compare_results(command, urgent):
    """A program must be scheduled, and print what it does bare."""
    if (bare := attempt(*command, limit_s=90)).startswith("FAILED"):
        return f"{bare} (bare)"
    try:
        with beside(urgent):
            lines = run(*under("cuda", "--verbose"), *command, limit_s=90).splitlines()
    except FailedError as error:
        return f"FAILED: {error}"
    if not any(line.startswith("xsched: scheduling cuda") for line in lines):
        return "FAILED: it was not scheduled"
    lines = [line for line in lines if not line.startswith("xsched: scheduling")]
    different = sorted(set(lines) ^ set(bare.splitlines()))
    return f"FAILED: {', '.join(different)}" if different else f"all {len(lines)} as bare"


def judge(figures):
    if figures.startswith("FAILED"):
        return figures
    values = json.loads(figures.splitlines()[0])
    targets = [(name, *CUDA_TARGETS[name]) for name in values.keys() & CUDA_TARGETS.keys()]
    missed = sorted(name for name, low, high in targets if not low <= values[name] <= high)
    return f"{figures}: {'MISSED ' + ', '.join(missed) if missed else 'met'}"


def measure(api, task, figures, *options):
    command = [sys.executable, YARDSTICK / "contend.py", f"--api={task}", *options]
    for scenario, workload in figures:
        wrap = f"--wrap={shlex.join(under(api, *HINTS[scenario]))}"
        what = f"{contend.TASKS[task]}, `{scenario} {workload}`"
        if task != "torch" or scenario == "priority":
            yield f"{what}, bare", attempt(*command, scenario, workload, limit_s=70)
        found = attempt(*command, scenario, workload, wrap, limit_s=70)
        yield f"{what}, scheduled", judge(found) if api == "cuda" else found


def cuda_programs(folder):
    """Those that use NVIDIA's runtime library: each one's command, or why it can't run here."""
    nvcc = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    for stream in "legacy", "per-thread":
        program = folder / f"runtime-{stream}"
        if nvcc:
            run(
                nvcc,
                "-arch=native",
                f"--default-stream={stream}",
                "-o",
                program,
                ON_GPU / "runtime.cu",
            )
        yield f"CUDA C, with a {stream} default stream", [program] if nvcc else "nvcc is missing"
    for name, check in ("cupy", "cupy.zeros(1)"), ("torch", "torch.zeros(1, device='cuda')"):
        source = ON_GPU / f"{name}_program.py"
        compile(source.read_text(), source, "exec")
        works = not attempt(CLIENTS_PYTHON, "-c", f"import {name}; {check}").startswith("FAILED")
        yield name, [CLIENTS_PYTHON, source] if works else f"no {name} finds a GPU: set CUDA_PYTHON"


def cuda_rows(programs, urgent):
    for name, command in programs.items():
        if isinstance(command, str):
            yield f"results of {name}", f"skipped: {command}"
        else:
            yield f"results of {name}", compare_results(command, urgent)
    figures = [(scenario, "short") for scenario in HINTS]
    yield from measure("cuda", "cuda", figures, "--no-spread", f"--seconds={SECONDS}")
    if not isinstance(programs["torch"], str):
        yield from measure("cuda", "torch", figures, "--no-spread", f"--seconds={2 * SECONDS}")


def prepare_cuda(folder):
    """Compiles what can be compiled with no driver."""
    header = find_header()
    os.environ["CPATH"] = ":".join(filter(None, [str(header.parent), os.environ.get("CPATH")]))
    try:
        for source in CASES["cuda"], YARDSTICK / contend.TASKS["cuda"]:
            contend.compile_program(source, folder, "-c")
        programs = dict(cuda_programs(folder))
    except (FailedError, subprocess.CalledProcessError) as error:
        yield "compiled", f"FAILED: {error}"
        raise
    built = [name for name in programs if "CUDA C" in name and not isinstance(programs[name], str)]
    yield "compiled", "; ".join(["the cases", contend.TASKS["cuda"], *built])
    folders = [str(find_driver().parent), os.environ.get("LIBRARY_PATH")]
    os.environ["LIBRARY_PATH"] = ":".join(filter(None, folders))
    return programs


def rows_for(api, folder):
    try:
        if api == "cuda":
            programs = yield from prepare_cuda(folder)
        task = contend.build(api, folder)
        run(task, 1, 2, 10, 0)
    except (FailedError, XschedError, OSError, subprocess.CalledProcessError) as error:
        yield "device", f"none: {error}"
        return
    said = attempt(*under(api, "--verbose"), task, 1, 2, 10, 0)
    queue = said.partition("xsched: ")[2].strip()
    yield "device", queue if queue.startswith("scheduling") else f"FAILED: unscheduled {said}"
    urgent = [*under(api, "--priority=1"), task, "20", "64", "100", "300", "p"]
    modes = {"alone": (under(api), None), "beside an urgent program": (under(api), urgent)}
    if api in FORCES_CUTS:
        modes["with every cut forced"] = (["env", FORCES_CUTS[api], *under(api, "--level=2")], None)
    try:
        flags = ["-w", "-DITERATIONS=100", contend.LIBRARIES[api], "-ldl"]
        yield from check_cases(contend.compile_program(CASES[api], folder, *flags), modes)
        if api == "cuda":
            yield from cuda_rows(programs, urgent)
        else:
            spread = [] if " on cpu " in queue else ["--no-spread"]
            yield from measure(api, api, FIGURES, f"--seconds={SECONDS}", *spread)
    except (FailedError, subprocess.CalledProcessError) as error:
        yield "setting up", f"FAILED: {error}"


def describe_machine():
    yield f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    tools = [["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv"], ["clinfo", "-l"]]
    for command in [*tools, ["vulkaninfo", "--summary"], [XSCHED, "platforms"]]:
        if shutil.which(command[0]):
            yield attempt(*command).rpartition("Devices:")[2].strip("=\n")


def main(apis, folder):
    global deadline
    os.environ |= {"XSCHED_SOCKET": f"{folder}/socket", "XSCHED_CACHE_DIR": f"{folder}/cache"}
    os.environ |= {"XSCHED_STATE_DIR": str(folder), "XSCHED_CONFIG": os.devnull}
    os.environ.setdefault("XDG_RUNTIME_DIR", str(folder))
    REPORT.parent.mkdir(exist_ok=True)
    with REPORT.open("w") as report:

        def say(text):
            for file in (report, sys.stdout):
                print(text, file=file, flush=True)

        say(
            "# xsched on this machine's devices\n\n```text\n{}\n```".format(
                "\n".join(describe_machine())
            )
        )
        results = []
        try:
            for api in apis:
                deadline = time.monotonic() + TIME_S[api]
                say(f"\n## {api}\n\n| What | Result |\n|---|---|")
                for what, result in rows_for(api, folder):
                    say(f"| {what} | {' '.join(result.replace('|', '/').split())} |")
                    results.append((what, result))
        finally:
            subprocess.run([XSCHED, "server", "--stop"], capture_output=True)
    print(f"\nThe report is in {REPORT}")
    has_device = any(what == "device" and not text.startswith("none") for what, text in results)
    return any("FAILED" in text for _, text in results) or not has_device


if __name__ == "__main__":
    if unknown := set(chosen := [word.lower() for word in sys.argv[1:]]) - CASES.keys():
        sys.exit(f"test-gpu: no API is called {unknown.pop()!r}: choose from {', '.join(CASES)}")
    with tempfile.TemporaryDirectory(prefix="xs-") as name:
        sys.exit(main(chosen or CASES, Path(name)))
