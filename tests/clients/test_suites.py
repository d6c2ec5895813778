"""Other projects' own test suites: whatever passes on the bare driver passes scheduled."""

import ast
import gzip
import json
import re
import sys
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.clients.support import FETCHED, MARKS

pytestmark = MARKS

PIGLIT = next(Path("/usr/lib").glob("*/piglit"), Path("piglit"))
CLBLAST = sorted(path.name for path in Path("/usr/bin").glob("clblast_test_x*"))
PYOPENCL = FETCHED / f"pyopencl-{version('pyopencl')}" / "test"


def piglit_commands():
    """Its `cl` profile, by test name."""
    commands = {}
    for profile in PIGLIT.glob("tests/cl.xml.gz"):
        for test in ElementTree.fromstring(gzip.decompress(profile.read_bytes())):
            value = ast.literal_eval(test[0].get("value"))
            is_kernel_file = test.get("type") == "cl_prog"
            program, *arguments = ["cl-program-tester", PIGLIT / value] if is_kernel_file else value
            commands[test.get("name")] = [PIGLIT / "bin" / program, *arguments]
    return commands


def pyopencl_functions():
    return [
        f"{path.name}::{name}"
        for path in sorted(PYOPENCL.glob("test_*.py"))
        for name in re.findall(r"(?m)^def (test_\w+)", path.read_text())
    ]


PIGLIT_COMMANDS = piglit_commands()


def test_the_suites_are_installed():
    assert PIGLIT_COMMANDS and CLBLAST and pyopencl_functions(), "run tools/fetch_clients.sh"


@pytest.mark.parametrize("name", PIGLIT_COMMANDS)
def test_piglit(scheduled, assert_passes_as_bare, name):
    def verdicts(run):
        command = PIGLIT_COMMANDS[name]
        outcome = run(*command, cwd=Path(command[-1]).parent, PIGLIT_SOURCE_DIR=PIGLIT)
        results = {}
        for line in re.findall(r"(?m)^PIGLIT: (.*)", outcome.stdout):
            report = json.loads(line, strict=False)
            results |= report.get("subtest") or {"whole": report.get("result")}
        passes = {check: result == "pass" for check, result in results.items()}
        return passes | {"exit": outcome.status == 0 and passes.get("whole", False)}

    assert_passes_as_bare(verdicts)


@pytest.mark.parametrize("name", CLBLAST)
def test_clblast(scheduled, assert_passes_as_bare, name):
    """CLBlast skips a case whose kernel does not compile, so such a skip is no pass."""

    def verdicts(run):
        outcome = run(name)
        results = {"exit": outcome.status == 0}
        for section in re.sub(r"\x1b\[\d+m", "", outcome.stdout).split("Starting tests for")[1:]:
            marks = "".join(re.findall(r"(?m)^   ([-:.X/\\o]+)$", section))
            routine = section.split("'")[1]
            results |= {f"{routine} {n}": m in ":." for n, m in enumerate(marks) if m not in "o-"}
        return results

    assert_passes_as_bare(verdicts)
    if scheduled.slices_always and name.removeprefix("clblast_test_") in {"xdot", "xgemm", "xasum"}:
        assert scheduled.history[-1].total("launches_sliced"), scheduled.history[-1]


@pytest.mark.parametrize("name", pyopencl_functions())
def test_pyopencl(scheduled, assert_passes_as_bare, name, tmp_path):
    """A process for each function, so that one crash of the driver hides no other result."""
    (tmp_path / "pytest.ini").write_text("[pytest]\n")

    def verdicts(run):
        report = tmp_path / "report.xml"
        report.unlink(missing_ok=True)
        options = ["-c", tmp_path / "pytest.ini", "--noconftest", f"--junitxml={report}"]
        outcome = run(
            *[sys.executable, "-m", "pytest", *options, PYOPENCL / name],
            PYOPENCL_TEST="0:0",
            PYTEST_DISABLE_PLUGIN_AUTOLOAD=1,
        )
        cases = ElementTree.parse(report).iter("testcase") if report.exists() else []
        # A case's name has the address of its device in it, so cases are known by their place.
        results = {f"case {n}": len(case) == 0 for n, case in enumerate(cases)}
        return results | {"exit": outcome.status == 0 and any(results.values())}

    assert_passes_as_bare(verdicts)
