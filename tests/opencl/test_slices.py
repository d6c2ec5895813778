"""A launch in slices gives what the bare driver gives, and one that might not runs whole."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from tests.conftest import private_socket
from tests.faults.tenants import crowd
from tests.opencl.slices import cases
from tests.opencl.slices.cases import kernel
from tests.opencl.slices.support import LINE, Puppet, assert_same_in_slices
from tests.opencl.support import GPULIKE
from tests.support import XSCHED, Server, wait_until, xsched

CASES = [*cases.chosen(), *map(cases.generated, range(2))]
FUZZED = [*map(cases.tricky, range(6)), *map(cases.with_barriers, range(3))]
LEVEL_2 = {"XSCHED_AUTO_XQUEUE_LEVEL": 2}
PLAIN = kernel("h += get_group_id(0);")
WITH_HEADER = kernel("h += get_group_id(0) * FACTOR;", before='#include "factor.h"')
SURPRISES = Path(__file__).with_name("slices") / "surprises.c"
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


@pytest.fixture(scope="class", params=["always", "preempted"])
def scheduled(request, server):
    settings = {"XSCHED_OPENCL_SLICE": "always"} if request.param == "always" else LEVEL_2
    with crowd() as start, Puppet(server, **settings) as puppet:
        urgent = start("opencl", "--priority=1") if request.param == "preempted" else None
        if urgent:
            urgent.tell("paced")
        yield puppet
        if urgent:
            urgent.rest()


@pytest.mark.long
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
        scheduled.assert_runs_whole(bare.launch(), "not built from source in one step")


@pytest.mark.parametrize("case", FUZZED, ids=lambda case: case.name)
@pytest.mark.long
def test_generated_sources_give_their_bare_results(bare, always, case):
    assert_same_in_slices(case, bare, always)


@pytest.mark.parametrize("name", re.findall(r'\{"([\w-]+)", \w+\}', SURPRISES.read_text()))
def test_a_program_cannot_tell(server, compile_c, name):
    environment = os.environ | {"XSCHED_OPENCL_SLICE": "always"}
    xsched("run", "--", compile_c(SURPRISES), name, env=environment)
    assert max(server.request("names")["queues"], key=lambda queue: queue["id"])["launches_sliced"]


@pytest.mark.long
def test_a_first_launch_is_sliced_only_if_a_more_urgent_queue_exists(server, bare, start):
    def counts_after_one_launch():
        puppet.build(PLAIN)
        # A queue reports its level once it has its rank. Until then it is wary of any neighbour.
        wait_until(lambda: [q["level"] for q in server.queues(puppet.process.pid)] == [2])
        assert puppet.launch() == bare.launch()
        listed = json.loads(xsched("list", "--json").stdout)
        (queue,) = [queue for queue in listed if queue["id"] == puppet.queue["id"]]
        return queue["launches_sliced"], queue["launches_whole"]

    bare.build(PLAIN)
    with Puppet(server, **LEVEL_2) as puppet:
        assert counts_after_one_launch() == (0, 1)
        sharers = [start("opencl", "--priority=-1", "--utilization=50") for _ in range(2)]
        for sharer in sharers:
            server.queue_of(sharer.do("batch"))
        assert counts_after_one_launch() == (0, 1)
        server.queue_of(start("opencl", "--priority=1"))
        assert counts_after_one_launch() == (1, 0)


def test_large_offsets_and_more_groups_than_can_claim(bare, always):
    """PoCL itself drops the top of a small launch's offset, in the same way in a twin."""
    for puppet in bare, always:
        puppet.build(cases.EVERY_BUILT_IN)
    for extent in [((80,), (8,), (1 << 40,)), (((1 << 20) + 999,), (1,), None)]:
        always.assert_slices_give(bare.launch(extent), extent, "a large range")


WITH_LOCALS = "local uint t[4]; t[place % 4] = h; barrier(CLK_LOCAL_MEM_FENCE); h += t[0];"
UNSAFE = {
    "variables of its own": (kernel("h += ++n[place];", "global uint n[64];"), ["-cl-std=CL2.0"]),
    "names that begin": (kernel("", "void xsched_claim(void) {}"), []),
    "when or where": (kernel("h += sizeof __TIME__;"), []),
    "options that we can't follow": (kernel(""), ["-Dbarrier(flags)="]),
    "loses the local memory": (kernel(WITH_LOCALS, "#ifdef k\n#error\n#endif"), []),
}


@pytest.mark.parametrize("reason", UNSAFE)
def test_an_unsafe_program_runs_whole(bare, always, reason):
    for puppet in bare, always:
        puppet.build(*UNSAFE[reason])
    always.assert_runs_whole(bare.launch(), reason)


def test_what_rests_on_a_driver_runs_whole_on_another(server, bare):
    extent = ((1024,), None, None)
    with Puppet(server, under=[GPULIKE, "gpu,as-intel"], XSCHED_OPENCL_SLICE="always") as puppet:
        for each in bare, puppet:
            each.build(PLAIN)
        puppet.assert_runs_whole(bare.launch(extent), "the driver is to choose", extent)
        for each in bare, puppet:
            each.build(cases.HISTOGRAM)
        puppet.assert_runs_whole(bare.launch(), "may wait on each other")


def test_a_binary_needs_its_recipe_intact(server, bare, tmp_path):
    """The shim is built in the shared cache, and only the recipes go to this one."""
    bare.build(PLAIN)
    bare.do("save", tmp_path / "binary")
    with Puppet(server, XSCHED_OPENCL_SLICE="always") as puppet:
        puppet.do("putenv", "XSCHED_CACHE_DIR", tmp_path)
        puppet.do("load", tmp_path / "binary")
        puppet.assert_runs_whole(bare.launch(), "a binary made outside xsched")

        puppet.build(PLAIN)
        puppet.do("save", tmp_path / "binary")
        (entry,) = tmp_path.glob("opencl-sources/*/*")
        entry.write_bytes(entry.read_bytes().replace(b"h += get", b"h -= get"))
        puppet.do("load", tmp_path / "binary")
        puppet.assert_runs_whole(bare.launch(), "a binary made outside xsched")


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


@pytest.mark.long
@pytest.mark.parametrize("library", ["pyopencl", "tinygrad"])
def test_array_libraries_are_sliced(server, spawn, tmp_path, library):
    variables = {"XSCHED_OPENCL_SLICE": "always", "DEV": "CL", "CACHEDB": str(tmp_path / "db")}
    command = [sys.executable, Path(__file__).with_name("slices") / "arrays.py", library]
    program = spawn(XSCHED, "run", "--platform=opencl", "--", *command, env=os.environ | variables)
    assert program.stdout.readline() == "right\n"
    assert sum(queue["launches_sliced"] for queue in server.queues(program.pid))
