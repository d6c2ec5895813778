"""What was made with the first release runs unchanged. That release comes from git's history."""

import os
import re
import shutil
import sys

import pytest

from tests.autogen.support import DRIVERS, build_library, build_program, pip_install
from tests.support import ROOT, run, xsched
from xsched.build import LIBRARY

RELEASE = "e8b275a"
PARTS = ["xsched/native/include", "tools/autogen", "examples/toy_driver", "examples/c_api"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = ["git", "-C", ROOT, "archive", "-o", folder / "tar", RELEASE, *PARTS, "tests/c_api"]
    if not shutil.which("git") or run(*archive, check=False).returncode:
        pytest.skip("this copy of the tree has no history")
    run("tar", "-xf", "tar", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def driver(release):
    return build_library(release / "libtoy.so", release / "examples/toy_driver/toy.c")


def completed(server, platform):
    queues = server.request("names")["queues"]
    return sum(queue["commands_completed"] for queue in queues if queue["platform"] == platform)


def test_a_plugin_that_it_generated_schedules_a_program(server, release, driver, tmp_path):
    def autogen(*arguments):
        code = "import sys, xsched_autogen.cli as c; print(c.__file__)\n"
        code += "sys.exit(c.main(sys.argv.pop(1)))"
        old = os.environ | {"PYTHONPATH": str(release / "tools/autogen")}
        result = run(sys.executable, "-c", code, *arguments, env=old, cwd=tmp_path)
        assert result.stdout.startswith(str(release))

    toy, hal = release / "examples/toy_driver", "toy/hal/include/xsched/toy/hal"
    autogen("template", "toy")
    shutil.copy(toy / "toy.h", tmp_path / hal)
    shutil.copy(toy / "port.toml", tmp_path / "toy")
    files = ["--driver", f"{hal}/driver.h", "--intercept", "toy/shim/src/intercept.cpp"]
    names = ["--platform", "toy", "--prefix", "toy"]
    autogen("gen", "--source", f"{hal}/toy.h", "--lib", driver, *names, *files)
    pip_install(tmp_path / "toy", tmp_path / "site")

    program = build_program(tmp_path / "app", toy / "app.c", driver)
    variables = {"PYTHONPATH": str(tmp_path / "site"), "XSCHED_CACHE_DIR": str(tmp_path / "cache")}
    flags = ["--platform", "toy", "--priority", 1, "--verbose"]
    result = xsched("run", *flags, "--", program, "alone", 10, env=os.environ | variables)
    assert result.stderr.endswith("on toy:0 at Level 3\n")
    assert completed(server, "toy") >= 10


def test_c_programs_built_against_its_header_pass(server, release, driver, tmp_path):
    def build(source, *flags):
        includes = [f"-I{release / name}" for name in (PARTS[0], "examples/toy_driver")]
        return build_program(tmp_path / source.stem, source, LIBRARY, *includes, *flags)

    run(build(release / "examples/c_api/two_queues.c", driver, f"-Wl,-rpath,{release}"))
    assert completed(server, "toy") > 0
    source = release / "tests/c_api/scenarios.c"
    program = build(source, f"-I{DRIVERS}")
    scenarios = set(re.findall(r"(?m)^ +SCENARIO\((\w+)\);", source.read_text()))
    assert len(scenarios) > 3
    for scenario in sorted(scenarios - {"works_without_a_server"}):
        run(program, scenario, input="")
