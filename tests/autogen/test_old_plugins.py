"""A plugin that a release generated is generated again at first use. Releases come from git."""

import os
import shutil
import sys

import pytest

from tests.autogen.support import build_library, build_program, register_plugin
from tests.support import ROOT, run, xsched

HAL = "toy/hal/include/xsched/toy/hal"


@pytest.fixture(params=["e8b275a", pytest.param("c3ea1b6", marks=pytest.mark.long)])
def old_plugin(request, tmp_path, monkeypatch):
    """Returns a function that installs one, with more arguments for `gen`, and gives a program."""
    parts = ["tools/autogen", "examples/toy_driver"]
    archive = ["git", "-C", ROOT, "archive", "-o", tmp_path / "tar", request.param, *parts]
    if not shutil.which("git") or run(*archive, check=False).returncode:
        pytest.skip("this copy of the tree has no history")
    monkeypatch.chdir(tmp_path)
    run("tar", "-xf", "tar")
    toy = tmp_path / "examples/toy_driver"

    def autogen(*arguments):
        code = "import sys, xsched_autogen.cli as c; print(c.__file__)\n"
        code += "sys.exit(c.main(sys.argv.pop(1)))"
        old = os.environ | {"PYTHONPATH": str(tmp_path / "tools/autogen")}
        assert run(sys.executable, "-c", code, *arguments, env=old).stdout.startswith(str(tmp_path))

    def install(*more):
        driver = build_library(tmp_path / "libtoy.so", toy / "toy.c")
        autogen("template", "toy")
        shutil.copy(toy / "toy.h", HAL)
        shutil.copy(toy / "port.toml", "toy")
        files = ["--driver", f"{HAL}/driver.h", "--intercept", "toy/shim/src/intercept.cpp"]
        names = ["--platform", "toy", "--prefix", "toy", "-D", "UNUSED=2"]
        autogen("gen", "--source", f"{HAL}/toy.h", "--lib", driver, *names, *files, *more)
        monkeypatch.setenv("PYTHONPATH", str(register_plugin(tmp_path / "toy")))
        return build_program(tmp_path / "app", toy / "app.c", driver)

    return install


def test_it_schedules_a_program_without_its_old_code(server, old_plugin, tmp_path):
    program = old_plugin()
    for generated in (f"{HAL}/driver.h", "toy/shim/src/intercept.cpp"):
        with (tmp_path / generated).open("a") as file:
            file.write("#error the old code was compiled\n")
    result = xsched("run", "--platform", "toy", "--verbose", "--", program, "alone", 10)
    assert result.stderr.endswith("on toy:0 at Level 3\n")
    assert sum(queue["commands_completed"] for queue in server.request("names")["queues"]) >= 10


def test_one_whose_description_is_lost_gives_the_command(server, old_plugin):
    program = old_plugin("--port", "examples/toy_driver/port.toml")
    (line,) = xsched("run", "--platform", "toy", "--", program, "alone", 1).stderr.splitlines()
    assert "run `xsched autogen gen`" in line
