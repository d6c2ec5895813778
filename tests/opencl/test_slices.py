"""A launch in slices gives what the bare driver gives, and one that might not runs whole."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.conftest import private_socket
from tests.faults.tenants import crowd
from tests.opencl.slices import cases
from tests.opencl.slices.cases import kernel
from tests.opencl.slices.support import LINE, Puppet, assert_same_in_slices
from tests.support import XSCHED, Server, xsched

CASES = [*cases.chosen(), *map(cases.generated, range(4))]
PLAIN = kernel("h += get_group_id(0);")
WITH_HEADER = kernel("h += get_group_id(0) * FACTOR;", before='#include "factor.h"')
CHANGED = "have changed since the build"


@pytest.fixture(scope="module")
def server():
    with pytest.MonkeyPatch.context() as patch, private_socket(patch) as socket:
        server = Server(socket)
        server.start()
        yield server
        server.kill()


@pytest.fixture(scope="module")
def bare():
    with Puppet() as puppet:
        yield puppet


@pytest.fixture(scope="module")
def always(server):
    with Puppet(server, XSCHED_OPENCL_SLICE="always") as puppet:
        yield puppet


@pytest.fixture(scope="class", params=["always", "default", "preempted"])
def scheduled(request, server):
    setting = "always" if request.param == "always" else "auto"
    with crowd() as start, Puppet(server, XSCHED_OPENCL_SLICE=setting) as puppet:
        urgent = start("opencl", "--priority=1") if request.param == "preempted" else None
        if urgent:
            urgent.tell("paced")
        yield puppet
        if urgent:
            urgent.rest()


class TestInEveryMode:
    @pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
    def test_slices_change_nothing(self, bare, scheduled, case):
        assert_same_in_slices(case, bare, scheduled)

    def test_a_binary_that_another_run_saved_is_sliced(self, bare, always, scheduled, tmp_path):
        for puppet in bare, always:
            puppet.build(PLAIN)
        always.do("save", tmp_path / "binary")
        scheduled.do("load", tmp_path / "binary")
        scheduled.assert_slices_give(bare.launch(), LINE, "a binary")

    def test_a_linked_program_runs_whole(self, bare, scheduled):
        helper = "uint group(void) { return get_group_id(0); }"
        for puppet in bare, scheduled:
            puppet.do("link", [kernel("h += group();", before="uint group(void);"), helper])
        expected = bare.launch()
        for rounds in (1 << shift for shift in range(14, 26)):
            assert scheduled.launch(rounds=rounds) == expected
            if reason := scheduled.queue["why_whole"].removeprefix(
                "its twin was still being built"
            ):
                break
        assert reason == "the program was not built from source in one step"
        assert not scheduled.queue["launches_sliced"]


def test_a_first_launch_is_sliced_only_if_a_more_urgent_queue_exists(server, bare, start):
    def counts_after_one_launch():
        puppet.build(PLAIN)
        assert puppet.launch() == bare.launch()
        listed = json.loads(xsched("list", "--json").stdout)
        (queue,) = [queue for queue in listed if queue["id"] == puppet.queue["id"]]
        return queue["launches_sliced"], queue["launches_whole"]

    bare.build(PLAIN)
    with Puppet(server) as puppet:
        assert counts_after_one_launch() == (0, 1)
        server.queue_of(start("opencl", "--priority=1"))
        assert counts_after_one_launch() == (1, 0)


def test_offsets_fill_their_fields(bare, always):
    """PoCL itself drops the top of a small launch's offset, unless told not to specialize."""
    most = (1 << 20) - 1
    with Puppet(POCL_WORK_GROUP_SPECIALIZATION=0) as exact:
        for puppet in exact, always:
            puppet.build(cases.EVERY_BUILT_IN)
        for extent in [((80,), (8,), ((1 << 40) - 1,)), ((8, 9, 4), (2, 3, 2), (most,) * 3)]:
            always.assert_slices_give(exact.launch(extent), extent, "a large offset")
    for puppet in bare, always:
        puppet.build(cases.EVERY_BUILT_IN)
    for extent in [((80,), (8,), (1 << 40,)), ((8, 9, 4), (2, 3, 2), (0, most + 1, 0))]:
        always.assert_runs_whole(bare.launch(extent), "offset is too large", extent)


UNSAFE = {
    "may wait on each other": (kernel("while (atomic_or(out + 64, 0) != 64);"), []),
    "variables of its own": (kernel("h += ++n[place];", "global uint n[64];"), ["-cl-std=CL2.0"]),
    "assembly": (kernel('__asm__("");'), []),
    "redefines or tests": (kernel("h += get_num_groups(0);", "#undef get_num_groups"), []),
    "does not build after our": (kernel("", "void xsched_word(void) {}"), []),
}


@pytest.mark.parametrize("reason", UNSAFE)
def test_an_unsafe_program_runs_whole(bare, always, reason):
    for puppet in bare, always:
        puppet.build(*UNSAFE[reason])
    always.assert_runs_whole(bare.launch(), reason)


def test_a_local_size_that_shows_is_left_to_the_driver(bare, always):
    extent = ((1024,), None, None)
    for puppet in bare, always:
        puppet.build(PLAIN)
    always.assert_runs_whole(bare.launch(extent), "the driver is to choose", extent)


def test_a_binary_needs_its_recipe_intact(server, bare, tmp_path):
    """The shim is built in the shared cache, and only the recipes go to this one."""
    bare.build(PLAIN)
    bare.do("save", tmp_path / "binary")
    with Puppet(server, XSCHED_OPENCL_SLICE="always") as puppet:
        puppet.do("putenv", "XSCHED_CACHE_DIR", tmp_path)
        puppet.do("load", tmp_path / "binary")
        puppet.assert_runs_whole(bare.launch(), "a binary that we did not see")

        puppet.build(PLAIN)
        puppet.do("save", tmp_path / "binary")
        (entry,) = tmp_path.glob("opencl-sources/*/*")
        entry.write_bytes(entry.read_bytes().replace(b"h += get", b"h -= get"))
        puppet.do("load", tmp_path / "binary")
        puppet.assert_runs_whole(bare.launch(), "a binary that we did not see")


@pytest.mark.parametrize("change", ["nothing", "edit", "delete", "relink", "move"])
def test_a_twin_never_reads_other_headers_than_the_program_did(bare, always, tmp_path, change):
    for name, factor in [("old", 3), ("new", 5), ("elsewhere/current", 5)]:
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "factor.h").write_text(f"#define FACTOR {factor}\n")
    header, link = tmp_path / "old/factor.h", tmp_path / "current"
    link.symlink_to("old")
    for puppet in bare, always:
        puppet.do("chdir", tmp_path)
        puppet.build(WITH_HEADER, ["-Icurrent", "-Inew"])
    expected = bare.launch()
    if change == "nothing":
        header.write_text(header.read_text())
        return always.assert_slices_give(expected, LINE, "a header that was written again")
    if change == "edit":
        header.write_text("#define FACTOR 5\n")
    elif change == "delete":
        header.unlink()
    elif change == "relink":
        link.unlink()
        link.symlink_to("new")
    else:
        always.do("chdir", tmp_path / "elsewhere")
    return always.assert_runs_whole(expected, CHANGED)


@pytest.mark.parametrize("library", ["pyopencl", "tinygrad"])
def test_array_libraries_are_sliced(server, spawn, tmp_path, library):
    variables = {"XSCHED_OPENCL_SLICE": "always", "DEV": "CL", "CACHEDB": str(tmp_path / "db")}
    command = [sys.executable, Path(__file__).with_name("slices") / "arrays.py", library]
    program = spawn(XSCHED, "run", "--platform=opencl", "--", *command, env=os.environ | variables)
    assert program.stdout.readline() == "right\n"
    assert sum(queue["launches_sliced"] for queue in server.queues(program.pid))
