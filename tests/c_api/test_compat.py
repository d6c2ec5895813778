"""XSched's interface, under its header names."""

import os
import re
from pathlib import Path

import pytest

from tests.autogen.support import DRIVERS, STRICT, build_program
from tests.support import XSCHED, run, xsched

SHIMMED = [XSCHED, "run", "--"]
BOTH_WAYS = pytest.mark.parametrize("prefix", [[], SHIMMED], ids=["alone", "shimmed"])
HEADERS = "#define CL_TARGET_OPENCL_VERSION 110\n#include <xsched/xsched.h>\n"
HEADERS += "#include <xsched/opencl/hal.h>\n#include <stdio.h>\n"
HOUR_US = 3_600_000_000


@pytest.fixture(scope="module")
def flags():
    return xsched("config", "--cflags", "--libs").stdout.split()


@pytest.fixture(scope="module")
def program(tmp_path_factory, flags):
    output = tmp_path_factory.mktemp("compat") / "compat"
    source = Path(__file__).with_name("compat.c")
    return build_program(output, source, None, f"-I{DRIVERS}", *flags, "-lOpenCL")


@BOTH_WAYS
def test_scenarios(program, server, prefix):
    for scenario in (
        "suspension_holds_commands",
        "a_suspension_can_wait_first",
        "a_suspension_can_wait_for_what_is_in_flight",
        "a_hw_queue_launches_directly",
        "making_again_gives_the_same",
        "submitted_commands_are_not_leaked",
        "schedules_itself",
    ):
        assert run(*prefix, program, scenario, timeout=60).stderr == "", scenario


def test_only_held_callbacks_can_be_dropped(program, server):
    assert run(program, "drops_commands").stdout == "ok 0\n"
    assert run(*SHIMMED, program, "drops_commands").stdout == "unsupported 3\n"


def test_ordinary_calls_are_scheduled_by_the_shim(program, server):
    result = run(*SHIMMED, program, "makes_ordinary_calls")
    assert (result.stdout, result.stderr) == ("held 4\n", "")
    run(*SHIMMED, program, "finds_the_shims_xqueue")


@pytest.mark.parametrize(
    ("prefix", "variables", "cure"),
    [([], {}, "`xsched run`"), (SHIMMED, {"XSCHED_AUTO_XQUEUE": "OFF"}, "XSCHED_AUTO_XQUEUE")],
)
def test_ordinary_calls_do_not_escape_in_silence(program, server, prefix, variables, cure):
    result = run(*prefix, program, "makes_ordinary_calls", env=os.environ | variables)
    assert result.stdout == "unseen 0\n"
    assert re.fullmatch(f"xsched: .*saw none of its work: .*{cure}\n", result.stderr)


@BOTH_WAYS
def test_hints_and_policies_reach_the_server(program, server, spawn, prefix):
    process = spawn(*prefix, program, "gives_hints")
    each = {"platform": "opencl", "device": "cpu", "timeslice_us": 10_000_000, "k": 2}
    laxity = {"laxity_us": 900, "lax_priority": -1, "critical_priority": 4}
    server.queue_of(process, **each, **laxity, priority=255, utilization=30, deadline_us=HOUR_US)
    server.queue_of(process, **each, priority=-256, level=3 if prefix else 1)
    names = ["default", "HPF", "HHPF", "CHPF", "UP", "PUP", "SPUP", "KEDF", "LAX", "AWF", "CFS"]
    for number, name in enumerate([*names, "MLFQ"]):
        print(number, file=process.stdin, flush=True)
        server.queue_of(process, scheduler="LCL", policy=name)


@pytest.mark.parametrize("language", [["c", "-std=c99"], ["c++", "-std=c++11"]])
def test_the_headers_stand_alone(flags, language):
    includes = [flag for flag in flags if flag.startswith("-I")]
    command = ["cc", *STRICT, "-pedantic", *includes, "-fsyntax-only", "-x", *language, "-"]
    run(*command, input=HEADERS)
