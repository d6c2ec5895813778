"""Calls that run to completion, function tables, and the word on a program that escaped."""

import os

import pytest

from tests.autogen.support import (
    DRIVERS,
    build_library,
    build_program,
    register_plugin,
    tool,
    traced,
)
from tests.support import XSCHED, run

DESCRIPTION = """
version = 1
function_tables = ["shelf_base", "shelf_api"]
bypassed_by = ["libinner.so*"]

[call.shelf_api_run]
device = "shelf:{unit}"
pass = "unit < 0"
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shelf")
    (folder / "inner.c").write_text("int inner(void) { return 0; }")
    inner = build_library(folder / "libinner.so.2", folder / "inner.c")
    flags = ["-Wl,--no-as-needed", inner, f"-Wl,-rpath,{folder}"]
    return build_library(folder / "libshelf.so", DRIVERS / "shelf.c", *flags)


def generate(plugin, library, description, **options):
    (plugin / "port.toml").write_text(description)
    arguments = ["-s", DRIVERS / "shelf.h", "--platform", "shelf", "--prefix", "shelf_"]
    arguments += ["--lib", library, "--driver", plugin / "hal/include/xsched/shelf/hal/driver.h"]
    return tool("gen", *arguments, "--intercept", plugin / "shim/src/intercept.cpp", **options)


@pytest.fixture(scope="module", autouse=True)
def plugin(library):
    tool("setup_template", folder := library.with_name("shelf"))
    generate(folder, library, DESCRIPTION)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(register_plugin(folder)))
        yield


@pytest.fixture(scope="module")
def program(library):
    return build_program(library.with_name("main"), DRIVERS / "shelf_scenarios.c", library)


def command(*words, flags=()):
    return [XSCHED, "run", "--platform", "shelf", *flags, "--", *words]


@pytest.mark.long
def test_tables_are_caught_however_they_are_given(program, server):
    words = command(program, "tables_are_caught_however_they_are_given", flags=["--trace-calls"])
    result = run(*words)
    assert result.stdout == "42"
    calls = [name for name in traced(result) if name.startswith("shelf_api")]
    assert calls == ["shelf_api_add", "shelf_api_add", "shelf_api_run"]


def test_a_call_waits_for_a_more_urgent_one_on_its_device(program, server, spawn):
    urgent = spawn(*command(program, "runs_until_a_line", flags=["--priority=1"]))
    assert urgent.stdout.readline() == "running\n"
    run(*command(program, "runs_on_another_device"), timeout=60)
    batch = spawn(*command(program, "runs_until_a_line"))
    server.queue_of(batch, platform="shelf", device="shelf:0", preemptions=1)
    print(file=urgent.stdin, flush=True)
    assert batch.stdout.readline() == "running\n"
    server.queue_of(urgent, commands_completed=1)


def test_calls_overlap_nest_and_go_on_after_a_fork(program, server, spawn):
    process = spawn(*command(program, "calls_overlap_nest_and_go_on_after_a_fork"))
    assert process.stdout.readline() == "ran\n"
    counts = [queue["commands_completed"] for queue in server.queues(process.pid)]
    assert (len(counts), sum(counts)) == (64, 64)  # a lone program's further callers do not wait


def test_a_thread_that_ends_inside_its_call_gives_up_the_device(program, server, spawn):
    server.queue_of(spawn(*command(program, "a_thread_ends_inside_its_call")), commands_completed=1)


def test_a_table_that_no_function_gives_is_refused(library, tmp_path):
    result = generate(tmp_path, library, DESCRIPTION.replace('_api"]', '_apu"]'), check=False)
    assert "named shelf_apu; the nearest is shelf_api" in result.stderr


def test_a_program_that_escapes_says_so(program, library, server):
    def said(*words, **variables):
        result = run(*command(*words), env=os.environ | variables)
        return [line for line in traced(result) if "nothing was scheduled" in line]

    (line,) = said(program, "passes_through")
    assert "main loaded shelf, but no work reached its shim" in line
    inner, beneath = library.with_name("libinner.so.2"), library.with_name("beneath")
    beneath.with_suffix(".c").write_text("int inner(void); int main(void) { return inner(); }")
    assert said(build_program(beneath, beneath.with_suffix(".c"), inner))

    assert not said(program, "runs_on_another_device")
    assert not said(program, "passes_through", XSCHED_AUTO_XQUEUE="OFF")
    assert not said("true")


def test_a_library_given_by_name_alone_is_refused_with_the_cure(tmp_path):
    result = generate(tmp_path, "libshelf.so.1", DESCRIPTION, check=False)
    assert "libshelf.so.1 is not a file: give the library's path" in result.stderr


def test_a_long_list_of_what_is_left_out_is_cut_short(tmp_path):
    extras = "".join(f"void shelf_extra{i}(void) {{}}\n" for i in range(9))
    (tmp_path / "extras.c").write_text(extras)
    library = build_library(tmp_path / "libshelf.so", DRIVERS / "shelf.c", tmp_path / "extras.c")
    report = generate(tmp_path, library, DESCRIPTION).stdout
    assert report.count("left out shelf_extra") == 5 and "left out 4 more" in report
    assert (tmp_path / "shim/src/generated.json").read_text().count("shelf_extra") == 9


def test_an_unscheduled_user_of_the_driver_is_listed(program, server, spawn):
    process = spawn(program, "runs_until_a_line")
    assert process.stdout.readline() == "running\n"
    lines = run(XSCHED, "list", "--all").stdout.splitlines()
    assert any(str(process.pid) in line and "shelf:?" in line for line in lines)
