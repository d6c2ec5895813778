"""Finds the designs in a checkout of mlir-aie, and how each one's own Makefile runs it."""

import itertools
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

FOLDERS = ["programming_guide", *(f"programming_examples/{n}" for n in ("basic", "ml", "vision"))]
RUN_TARGETS = ("run", "run_py", "run_trace_from_py", "all run_py")
BUILD_TARGETS = ("all", "placed")


class Recipe(NamedTuple):
    arguments: list[str]
    """For `xsched npu`, in the design's folder."""
    has_host: bool


def designs(checkout):
    describes = re.compile(r"resolve_program|mlir_mod_ctx|iron\.jit")
    scripts = (path for folder in FOLDERS for path in (checkout / folder).rglob("*.py"))
    return sorted(path for path in scripts if describes.search(path.read_text()))


def is_for_versal(design):
    text = design.read_text().lower()
    return "xcv" in text and not re.search(r"aiedevice\.npu|npu\d", text)


def _lit_tests(folder):
    return [path.read_text() for path in (*folder.glob("*.lit"), *folder.glob("tests/*.lit"))]


def generations(design):
    """NPU1 first, unless upstream's own tests of the folder all ask for NPU2."""
    tests = _lit_tests(design.parent)
    only_npu2 = tests and all(re.search(r"REQUIRES:.*npu2", test) for test in tests)
    return ("npu2",) if only_npu2 else ("npu1", "npu2")


def _settings(folder):
    """No variables; then the Makefile's own switches, and what upstream's tests set."""
    text = (folder / "Makefile").read_text()
    switches = re.findall(r"(?m)^(\w+) *\?= *([01])\s*$", text)
    choices = [f"{name}={1 - int(value)}" for name, value in switches]
    choices += re.findall(r"\btargetname=\w+", " ".join(_lit_tests(folder)))
    for count in range(3):
        yield from itertools.combinations(dict.fromkeys(choices), count)


def _as_upstream_tests_it(folder, settings):
    """A variant may need more variables than those that select it. Takes the plainest test's."""
    runs = re.findall(r"(?m)^.*\bmake\b.* run(?:_py)?\b.*", "\n".join(_lit_tests(folder)))
    tried = [
        [s for s in re.findall(r"(?<!\S)\w+=\w+", run) if "devicename" not in s] for run in runs
    ]
    fitting = [
        given
        for given in tried
        if set(settings) <= set(given) and "chess" not in str(given).lower()
    ]
    return min(fitting, key=len) if settings and fitting else settings


def _dry_run(folder, arguments):
    command, in_english = ["make", "-nk", *arguments], os.environ | {"LC_ALL": "C"}
    return subprocess.run(command, cwd=folder, env=in_english, capture_output=True, text=True)


def recipe(design: Path, generation: str):
    if "iron.jit" in design.read_text():
        return Recipe(["python", design.name], True)
    folder = design.parent
    device = ["devicename=npu2"] if generation == "npu2" else []
    runs_it = re.compile(rf"python3? +(\S*/)?{re.escape(design.name)}\b")
    for targets in (RUN_TARGETS, BUILD_TARGETS) if (folder / "Makefile").exists() else ():
        for settings, target in itertools.product(_settings(folder), targets):
            arguments = [*target.split(), *settings, *device]
            plan = _dry_run(folder, arguments)
            absent = any(f"No rule to make target '{t}'" in plan.stderr for t in target.split())
            if runs_it.search(plan.stdout) and not absent:
                arguments = [*target.split(), *_as_upstream_tests_it(folder, settings), *device]
                return Recipe(["make", *arguments], targets is RUN_TARGETS)
    if (folder / "Makefile").exists() and "aie_py_src" in (folder / "Makefile").read_text():
        return Recipe(["make", "all", f"aie_py_src={design.name}", *device], False)
    return Recipe(["build", design.name, "--out", "build"], False)
