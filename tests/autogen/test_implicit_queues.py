"""Default and per-thread queues, fences of the shim's own, and look-up with versions."""

import functools
import re

import pytest
from xsched_autogen import AutogenError, parse_header
from xsched_autogen._description import load, read_port

from tests.autogen.support import DRIVERS, STRICT, build_library, build_program, under
from tests.support import run, xsched
from xsched.build import INCLUDE_FOLDER
from xsched.ports import build_shim

FENCED = (DRIVERS / "flow.toml").read_text()
WAITED = re.sub(r"(?s)\[fence\].*?\n\n|per_thread[^\n]*\n", "", FENCED).replace(
    "[queue]", '[queue]\nwait = "flow_sync"\nwait_clears_error = false'
)
DESCRIPTIONS = {
    "polled": FENCED,
    "patient": FENCED.replace("[queue]", "[queue]\npatience_ms = 10").replace(
        'done = "flow_event_query(fence) != FLOW_BUSY"', 'wait = "flow_event_wait(fence)"'
    ),
    "replayed": WAITED.replace("kind =", 'keep = ["flag"]\nkind ='),
    "single": WAITED.replace("kind =", "hold = false\nkind =").replace(
        "[queue]", "[queue]\none_at_a_time = true"
    ),
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("flow") / "libflow.so", DRIVERS / "flow.c")


@pytest.fixture(scope="module")
def shim(library):
    @functools.cache
    def build(name):
        (port := library.with_name(f"{name}.toml")).write_text(DESCRIPTIONS[name])
        header = DRIVERS / "flow.h"
        return build_shim(
            name="flow", header=header, library=library, prefix="flow_", port=port, flags=["-O0"]
        )

    return build


@pytest.fixture(scope="module")
def program(library):
    flags = xsched("config", "--cflags", "--libs").stdout.split()
    return build_program(library.with_name("main"), DRIVERS / "flow_scenarios.c", library, *flags)


@pytest.mark.parametrize(
    ("description", "scenario"),
    [
        ("polled", "the_default_queue_is_scheduled"),
        ("polled", "a_fence_lets_the_next_launch_go"),
        ("polled", "a_refused_launch_gets_its_error_and_no_fence"),
        ("polled", "some_launches_pass_straight_through"),
        ("polled", "each_thread_has_a_queue_that_ends_after_it"),
        ("polled", "destroying_a_queue_does_not_wait"),
        ("polled", "fences_are_reused_and_go_before_their_context"),
        ("polled", "a_look_up_gives_the_variant_that_was_asked_for"),
        ("patient", "fences_are_reused_and_go_before_their_context"),
        ("patient", "launches_go_on_behind_work_that_waits_for_them"),
        ("replayed", "the_default_queue_does_not_overtake"),
        ("replayed", "the_default_queue_is_not_overtaken"),
        ("single", "a_busy_queue_leaves_the_refusing_to_its_driver"),
    ],
)
def test_scenario(program, shim, description, scenario):
    alone = under(shim(description), XSCHED_SCHEDULER="APP")
    assert run(program, scenario, env=alone, timeout=60).stderr == ""


@pytest.mark.parametrize("description", ["polled", "patient"])
def test_many_threads_lose_nothing(program, shim, server, description):
    assert run(program, "many_threads_lose_nothing", env=under(shim(description))).stderr == ""


def test_overdue_work_holds_no_other_program_back(program, shim, server, spawn):
    urgent = under(shim("patient"), XSCHED_AUTO_XQUEUE_PRIORITY="1")
    stuck = spawn(program, "leaves_work_running", env=urgent)
    assert stuck.stdout.readline() == "launched\n"
    server.queue_of(stuck, platform="flow", device="flow:7", priority=1)
    run(program, "runs_one_command", env=under(shim("patient")), timeout=60)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"flow_event *"', '"flow_evnt *"', r"fence.type: .*the nearest is flow_event \*"),
        ("done =", 'wait = "1"\ndone =', "fence.wait: give either"),
        ('type = "flow_stream *"', "", "queue.type: with no `create`"),
        ("record =", "# ", "fence.record: this key is required"),
        ("[queue]", '[queue]\nwait = "flow_sync"', r"queue.wait: with a \[fence\]"),
        ("[queue]", "[queue]\npatience_ms = -1", "a whole number from 1 to"),
        ("kind =", "hold = false\nkind =", r"hold: with a \[fence\]"),
        ("context_type", "# ", "implicit.context_type: this key is required"),
        ("flow_close =", "flow_clsoe =", "the nearest is flow_close"),
        ("= 20", '= "new"', "since.flow_launch_v2: give a whole number"),
        ("{ _own =", '{ "a b" =', "a suffix is the end"),
        ("lookup.flow_get", "lookup.flow_unit", "name: this key is required"),
        ("[call.flow_run]", '[call.flow_run]\ndevice = "x"', "takes a queue"),
    ],
)
def test_a_mistake_is_named(header, tmp_path, old, new, message):
    assert old in FENCED
    (path := tmp_path / "port.toml").write_text(FENCED.replace(old, new, 1))
    with pytest.raises(AutogenError, match=message):
        read_port(load(path), tmp_path, header, header.functions)


@pytest.fixture(scope="module")
def header():
    return parse_header(DRIVERS / "flow.h")


@pytest.mark.parametrize("description", ["polled", "replayed"])
def test_the_shim_compiles_as_cxx(shim, description):
    source = shim(description).path.with_name("intercept.c")
    run("c++", *STRICT, f"-I{INCLUDE_FOLDER}", "-fsyntax-only", "-x", "c++", source)


def test_a_driver_whose_calls_name_no_queue(tmp_path, server):
    (header := tmp_path / "one.h").write_text("int one_launch(int x);\nint one_sync(void);")
    (tmp_path / "one.c").write_text(
        "static int sum; int one_launch(int x) { return sum += x, 0; }\n"
        "int one_sync(void) { return sum != 3; }"
    )
    (tmp_path / "main.c").write_text(
        '#include "one.h"\nint main(void) { return one_launch(1) || one_launch(2) || one_sync(); }'
    )
    text = '[implicit]\n[queue]\nwait = "one_sync"\nwait_clears_error = false\n[launch.one_launch]'
    (port := tmp_path / "port.toml").write_text(f"version = 1\n{text}")
    library = build_library(tmp_path / "libone.so", tmp_path / "one.c")
    shim = build_shim(name="one", header=header, library=library, prefix="one_", port=port)
    main = build_program(tmp_path / "main", tmp_path / "main.c", library)
    assert run(main, env=under(shim, XSCHED_VERBOSE="1")).stderr.count("scheduling one") == 1
