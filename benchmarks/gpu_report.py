"""`make test-gpu`: correctness and the yardstick on this machine's devices, as one report.

It uses the first device of each API, which OCL_ICD_VENDORS and VK_DRIVER_FILES can choose. It
imports nothing of the tests, so that it runs where only xsched is installed.
"""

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

ROOT = Path(__file__).parents[1]
YARDSTICK = ROOT / "benchmarks" / "yardstick"
REPORT = ROOT / "build" / "gpu-report.md"
XSCHED = os.environ.get("XSCHED", str(Path(sys.executable).with_name("xsched")))
DEADLINE = time.monotonic() + 440
# Each API's cases, its program for the yardstick, its library, and the setting that forces cuts.
APIS = {
    "vulkan": (ROOT / "tests/vulkan/cases.c", "vktask.c", "-lvulkan", "XSCHED_VULKAN_CUT"),
    "opencl": (YARDSTICK / "habits.c", "cltask.c", "-lOpenCL", "XSCHED_OPENCL_SLICE"),
}
FIGURES = [("overhead", "short"), ("priority", "short"), ("priority", "long"), ("share", "long")]
HINTS = {"overhead": "", "priority": "--priority {priority}", "share": "--utilization {share}"}


class FailedError(Exception):
    pass


def run(*command, limit_s=45):
    """Its output. On a failure, or past its time, nothing that it started is left."""
    limit_s = min(limit_s, DEADLINE - time.monotonic())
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


def attempt(*command, **options):
    try:
        return run(*command, **options).strip()
    except FailedError as error:
        return f"FAILED: {error}"


def build(source, library, folder):
    for shader in source.parent.glob("*.comp") if library == "-lvulkan" else ():
        run("glslc", "-mfmt=c", "-o", folder / f"{shader.stem}.inc", shader)
    flags = ["-O1", "-pthread", "-w", "-D_GNU_SOURCE", "-DITERATIONS=100", f"-I{folder}"]
    run("cc", *flags, "-o", folder / source.stem, source, library)
    return folder / source.stem


def check_cases(api, cases, task, forces_cuts):
    """Whatever a case gives bare, it must give scheduled."""
    names = run(cases, "--list").split()
    bare = {name: attempt(cases, name, limit_s=10) for name in names}
    passing = [name for name in names if not bare[name].startswith("FAILED")]
    yield "cases that pass bare", f"{len(passing)} of {len(names)}"
    scheduled = [XSCHED, "run", f"--platform={api}"]
    modes = {
        "alone": [*scheduled, "--"],
        "with every cut forced": ["env", f"{forces_cuts}=always", *scheduled, "--level=2", "--"],
        "beside an urgent program": [*scheduled, "--"],
    }
    urgent = [*scheduled, "--priority=1", "--", task, "20", "64", "100", "300", "p"]
    for mode, prefix in modes.items():
        rival = subprocess.Popen(
            urgent if "urgent" in mode else ["true"], stdout=subprocess.DEVNULL
        )
        found = {name: attempt(*prefix, cases, name, limit_s=10) for name in passing}
        rival.kill()
        rival.wait()
        lost = [f"{name} ({text})" for name, text in found.items() if text != bare[name]]
        yield f"cases {mode}", f"FAILED: {', '.join(lost)}" if lost else "all as bare"


def measure(api, is_cpu):
    contend = [sys.executable, YARDSTICK / "contend.py", f"--api={api}", "--seconds=9"]
    contend += [] if is_cpu else ["--no-spread"]
    for scenario, workload in FIGURES:
        wrap = f"--wrap={shlex.quote(XSCHED)} run --platform={api} {HINTS[scenario]} --"
        for name, flags in (("bare", []), ("scheduled", [wrap])):
            yield f"`{scenario} {workload}`, {name}", attempt(*contend, scenario, workload, *flags)


def rows_for(api, folder):
    cases, task, library, forces_cuts = APIS[api]
    try:
        task = build(YARDSTICK / task, library, folder)
        run(task, 1, 2, 10, 0)
    except FailedError as error:
        yield "device", f"none: {error}"
        return
    try:
        said = run(XSCHED, "run", f"--platform={api}", "--verbose", "--", task, 1, 2, 10, 0)
        queue = said.partition("xsched: ")[2].strip()
        yield "device", queue if queue.startswith("scheduling") else f"FAILED: unscheduled {queue}"
        yield from check_cases(api, build(cases, library, folder), task, forces_cuts)
        yield from measure(api, is_cpu=" on cpu " in queue)
    except FailedError as error:
        yield "setting up", f"FAILED: {error}"


def describe_machine():
    yield f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    tools = [["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv"], ["clinfo", "-l"]]
    for command in [*tools, ["vulkaninfo", "--summary"], [XSCHED, "platforms"]]:
        if shutil.which(command[0]):
            yield attempt(*command).rpartition("Devices:")[2].strip("=\n")


def main(folder):
    os.environ |= {"XSCHED_SOCKET": f"{folder}/socket", "XSCHED_CACHE_DIR": f"{folder}/cache"}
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
            for api in APIS:
                say(f"\n## {api}\n\n| What | Result |\n|---|---|")
                for what, result in rows_for(api, folder):
                    say(f"| {what} | {' '.join(result.replace('|', '/').split())} |")
                    results.append(result)
        finally:
            subprocess.run([XSCHED, "server", "--stop"], capture_output=True)
    print(f"\nThe report is in {REPORT}")
    return any("FAILED" in result for result in results) or all("none" in r for r in results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="xs-") as name:
        sys.exit(main(Path(name)))
