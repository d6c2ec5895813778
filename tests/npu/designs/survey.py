"""Builds and runs a checkout's designs, each by its own Makefile and host, and says how each did.

usage: python -m tests.npu.designs.survey CHECKOUT [--only REGEX] [--logs FOLDER]
The checkout is copied, and nothing is written to it.
"""

import argparse
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from xsched_sim_transport import stop_devices

from tests.npu.designs import recipes

TIMEOUT_S = 600
RIGHT, WRONG, REFUSED, NO_HOST, VERSAL = "right", "WRONG", "refused", "no host", "Versal"
_SIMULATOR_ERROR = re.compile(r"(?m)^(?:.*what\(\): +)?(?:npu|xsched): (?!warning)(.*(?:\n +.*)?)")
_OTHER_ERROR = re.compile(r"(?m)^(\w+Error: .*|.*\berror: .*|CMake Error.*|make.*\*\*\* .*)")


class Result(NamedTuple):
    verdict: str
    built: bool = False
    ran: bool = False
    cause: str = ""


def judge(recipe, status, log, has_xclbin):
    """WRONG is a host that ran to its check and failed it, with no word from the simulator."""
    error = _SIMULATOR_ERROR.search(log)
    if status == 0 and not error:
        if not recipe.has_host:
            return Result(NO_HOST, built=True)
        if re.search(r"(?i)\bpass(ed)?\b", log) and not re.search(r"(?i)\bfail(ed)?\b", log):
            return Result(RIGHT, built=True, ran=True)
        return Result(WRONG, True, True, "its host ends with status 0, and does not say PASS")
    if recipe.arguments[0] == "make":
        started = re.search(r"\*\*\* \[.*\brun\w*\] ", log)
    else:
        started = recipe.has_host
    crashed = "Traceback (most recent call last)" in log and "AssertionError" not in log
    if started and not error and not crashed:
        return Result(WRONG, True, True, "its host's check fails")
    other = _OTHER_ERROR.search(log)
    cause = other if not error or (other and error[1].startswith("cannot compile")) else error
    return Result(
        REFUSED, has_xclbin, False, " ".join(cause[1].split()) if cause else f"status {status}"
    )


def _run(arguments, folder, environment):
    command = [sys.executable, "-m", "xsched", "npu", *arguments]
    with subprocess.Popen(
        command, cwd=folder, env=environment, start_new_session=True, text=True, errors="replace",
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    ) as process:  # fmt: skip
        try:
            log = process.communicate(timeout=TIMEOUT_S)[0]
        except subprocess.TimeoutExpired:
            log = f"error: not done in {TIMEOUT_S} s"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return process.returncode, log


def try_design(design, original, environment):
    """Its result, its command and its output. `original` is its folder in the checkout."""
    if recipes.is_for_versal(design):
        return Result(VERSAL), [], ""
    attempts = []
    for generation in recipes.generations(design):
        shutil.rmtree(design.parent)
        shutil.copytree(original, design.parent, symlinks=True, ignore=_BUILD_PRODUCTS)
        recipe = recipes.recipe(design, generation)
        chosen = environment | {"NPU2": str(int(generation == "npu2"))}
        status, log = _run(recipe.arguments, design.parent, chosen)
        result = judge(recipe, status, log, any(design.parent.rglob("*.xclbin")))
        attempts.append((result, recipe.arguments, log))
        if result.built:
            return attempts[-1]
    return attempts[0]


_BUILD_PRODUCTS = shutil.ignore_patterns(".git", "build", "_build", "*.exe", "ironenv")


def survey(checkout, only="", logs=None):
    """Prints a line for each design and a total, and returns each design's result."""
    results = {}
    with tempfile.TemporaryDirectory(prefix="xs-") as name:
        copy, devices = Path(name, "checkout"), Path(name, "devices")
        shutil.copytree(checkout, copy, symlinks=True, ignore=_BUILD_PRODUCTS)
        devices.mkdir(mode=0o700)
        environment = os.environ | {
            "XSCHED_SIM_DIR": str(devices),
            # Variants share a host, whose option parser compiles far sooner without <regex>.
            "CXX": "ccache g++ -DCXXOPTS_NO_REGEX",
            "CCACHE_BASEDIR": name,
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
        }
        try:
            for design in recipes.designs(copy):
                path, start = design.relative_to(copy), time.monotonic()
                if re.search(only, str(path)):
                    result, command, log = try_design(design, checkout / path.parent, environment)
                    results[str(path)] = result
                    stages = f"{'built' * result.built:5} {'ran' * result.ran:3} {result.verdict:7}"
                    note = f"({' '.join(command)}; {time.monotonic() - start:.0f} s) {result.cause}"
                    print(stages, path, note.replace(f"{copy}/", "").rstrip(), flush=True)
                    if logs:
                        (logs / f"{str(path).replace('/', '.')}.log").write_text(log)
        finally:
            stop_devices(devices)
    print(summary(results))
    return results


def summary(results):
    counted = [result for result in results.values() if result.verdict != VERSAL]
    verdicts = Counter(result.verdict for result in counted)
    return (
        f"{len(counted)} designs, Versal's apart: {sum(r.built for r in counted)} built, "
        f"{sum(r.ran for r in counted)} ran, {verdicts[RIGHT]} right, {verdicts[WRONG]} wrong, "
        f"{verdicts[NO_HOST]} with no host, {verdicts[REFUSED]} refused"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--only", default="", help="the designs whose paths match")
    parser.add_argument("--logs", type=Path, help="a folder for each design's output")
    survey(**vars(parser.parse_args()))
