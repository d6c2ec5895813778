import os
import re
from pathlib import Path

import pytest

from tests.autogen.support import DRIVERS, STRICT, build_program
from tests.support import ROOT, run, xsched
from xsched.build import INCLUDE_FOLDER


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    flags = [f"-I{DRIVERS}", *xsched("config", "--cflags", "--libs").stdout.split()]
    output = tmp_path_factory.mktemp("c_api") / "scenarios"
    return build_program(output, Path(__file__).with_name("scenarios.c"), None, *flags)


@pytest.mark.parametrize(
    "scenario",
    [
        "suspension_holds_commands_in_order",
        "dropped_commands_never_run",
        "each_level_stops_work_in_its_own_way",
        "the_threshold_bounds_commands_in_flight",
        "errors_are_returned_once",
        "a_callback_may_submit_but_not_wait",
        "misuse_is_an_error",
        "many_threads_lose_nothing",
    ],
)
def test_scenario(program, server, scenario):
    assert run(program, scenario, timeout=60).stderr == ""


def test_commands_run_without_a_server(program, socket_path):
    cannot_start_one = os.environ | {"XSCHED_PYTHON": "/bin/false"}
    run(program, "works_without_a_server", env=cannot_start_one, timeout=60)


def test_hints_reach_the_server(program, server, spawn):
    process = spawn(program, "gives_hints")
    server.queue_of(process, platform="test", device="text", priority=7, commands_completed=1)


def test_the_example_runs_as_the_docs_say(tmp_path, server):
    script = re.search(r"```sh\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.DOTALL)[1]
    output = run("bash", "-ec", script, cwd=tmp_path, env=os.environ | {"XSCHED": str(ROOT)}).stdout
    assert re.fullmatch(r"urgent ran 3 commands while batch ran \d+\n.* all 20\n", output)


@pytest.mark.parametrize("language", [["c", "-std=c99"], ["c++", "-std=c++11"]])
def test_the_header_stands_alone(language):
    flags = [*STRICT, "-pedantic", *xsched("config", "--cflags").stdout.split()]
    run("cc", *flags, "-fsyntax-only", "-x", *language, "-", input="#include <xsched.h>\n")


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("XHintTimeslice(queue, 2000)", "XHintTimeslice(2000)"),
        ("XHintKDeadline(queue, 2)", "XHintKDeadline(2)"),
        ('XHintSetScheduler(kSchedulerLocal, "UP")', 'XHintSetLocalPolicy("UP")'),
        ("XQueueSetLaunchConfig(queue, 0, 0)", "XQueueResetLaunchConfig(queue)"),
        ("kXSchedErrorNoServer", "kXSchedErrorBadResponse"),
    ],
)
def test_a_call_whose_meaning_has_changed_does_not_compile(tmp_path, language, old, new):
    def compiles(call):
        source = f"#include <xsched.h>\nXResult use(XQueueHandle queue) {{ return {call}; }}"
        command = ["cc", f"-I{INCLUDE_FOLDER}", "-c", "-o", tmp_path / "use.o", "-x", language, "-"]
        return run(*command, input=source, check=False).returncode == 0

    assert (compiles(old), compiles(new)) == (False, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "--cflags, --libs or both"), (["--libs", "--platform", "nope"], "no platform is called")],
)
def test_config_names_a_mistake(arguments, message):
    result = xsched("config", *arguments, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
