"""Counting and caps, on PoCL, lavapipe and a driver that is ported by a description."""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest
from xsched_autogen import AutogenError, parse_header
from xsched_autogen._description import load, read_port

from tests.autogen.support import DRIVERS, build_library, build_program, under
from tests.opencl.support import GPULIKE
from tests.support import ROOT, XSCHED, run, wait_until, xsched
from tests.vulkan.support import driver, lavapipe
from xsched._base.sizes import parse_size
from xsched.ports import build_shim

HERE = Path(__file__).parent
DESCRIPTION = (HERE / "heap.toml").read_text()
MIB = 1 << 20
EACH_PLATFORM = pytest.mark.parametrize("platform", ["opencl", "vulkan", "ported"])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A platform's command, and its variables."""
    folder = tmp_path_factory.mktemp("memory")
    flags = [f"-I{DRIVERS}", "-Wno-missing-field-initializers"]

    @functools.cache
    def build(platform):
        source, program = HERE / f"{platform}.c", folder / platform
        if platform == "ported":
            library = build_library(folder / "libheap.so", HERE / "heap.c")
            files = {"header": HERE / "heap.h", "library": library, "port": HERE / "heap.toml"}
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("XSCHED_CACHE_DIR", str(folder / "cache"))
                shim = build_shim(name="heap", prefix="heap", flags=["-Werror"], **files)
            variables = {shim.variable: under(shim)[shim.variable]}
            return [build_program(program, source, library, *flags)], variables
        link = "-lOpenCL" if platform == "opencl" else "-l:libvulkan.so.1"
        variables = driver(lavapipe()) | {"XDG_RUNTIME_DIR": str(folder)}
        command = [XSCHED, "run", "--", build_program(program, source, None, *flags, link)]
        return command, variables if platform == "vulkan" else {}

    return build


@pytest.fixture
def puppet(built, spawn):
    """Starts one, which is then called with words, and returns their answers."""

    def start(platform, memory="", prefix=(), **more):
        command, variables = built(platform)
        environment = os.environ | variables | more | {"XSCHED_MEMORY": memory}
        process = spawn(
            *command[:-1], *prefix, command[-1], env=environment, stderr=subprocess.PIPE
        )

        def ask(*requests):
            print(*requests, file=process.stdin, flush=True)
            answers = [process.stdout.readline().strip() for _ in requests]
            assert all(answers), process.stderr.read()
            return " ".join(answers)

        ask.process = process
        return ask

    return start


def stderr_at_end(ask):
    errors = ask.process.communicate()[1]
    assert ask.process.returncode == 0, errors
    return errors


def shown(server, pid):
    rows = server.request("list")["memory"]
    return {row["device"]: row["memory_bytes"] // MIB for row in rows if row["pid"] == pid}


@EACH_PLATFORM
def test_a_cap_holds_across_threads_and_frees(server, puppet, platform):
    ask = puppet(platform, "32MiB")
    assert ask("bytes", "take 33", "take 20", "take 13") == f"{32 * MIB} full ok full"
    assert ask("take 12", "take 1", "give", "crowd", "give", "room") == "ok full ok 12 ok 32"
    assert stderr_at_end(ask) == ""


@pytest.mark.parametrize(
    ("platform", "scenarios"),
    [
        ("opencl", ["references", "images", "svm", "contexts", "temporaries", "mistakes"]),
        ("vulkan", ["devices", "budget"]),
        ("ported", ["contexts", "mistakes"]),
    ],
)
def test_each_kind_of_memory_is_counted_until_it_is_gone(server, puppet, platform, scenarios):
    ask = puppet(platform, "32MiB")
    for scenario in scenarios:
        assert ask(scenario, "room") == "ok 32", scenario


def test_usm_is_counted_on_an_imitation_of_intels_driver(server, puppet):
    assert puppet("opencl", "32MiB", prefix=[GPULIKE, "gpu,usm"])("usm", "room") == "ok 32"


@EACH_PLATFORM
def test_a_program_is_counted_and_capped_as_it_runs(server, puppet, built, platform):
    command, variables = built(platform)
    bare = run(command[-1], input="bytes", env=os.environ | variables | {"LD_LIBRARY_PATH": ""})
    device = "heap:0" if platform == "ported" else "cpu"
    ask = puppet(platform)
    pid = ask.process.pid
    assert int(ask("bytes")) == pytest.approx(int(bare.stdout), rel=0.5)  # PoCL's may vary
    assert ask("take 20", "take 30") == "ok ok"
    wait_until(lambda: shown(server, pid) == {device: 50}, "the account to have its place")
    xsched("hint", "--pid", pid, "--memory", "24MiB")
    assert ask("bytes", "take 1", "give", "room") == f"{24 * MIB} full ok 4"
    assert shown(server, pid) == {device: 20}


def test_a_cap_and_a_count_outlast_the_server(server, puppet):
    ask = puppet("ported", "32MiB")
    assert ask("take 20") == "ok"
    server.kill()
    assert ask("take 2", "room") == "ok 10"
    server.start()
    wait_until(lambda: shown(server, ask.process.pid) == {"heap:0": 22}, "the count to return")


def test_a_forked_child_has_an_account_of_its_own(server, puppet):
    ask = puppet("ported", "32MiB")
    child = int(ask("take 20", "fork").split()[1])
    assert ask("take 2", "room") == "ok 10"
    assert (shown(server, ask.process.pid), shown(server, child)) == (
        {"heap:0": 20},
        {"heap:0": 2},
    )
    stderr_at_end(ask)


@pytest.mark.parametrize("size", ["1000", "2b", " 1.5 GiB ", "3k", ".5MB", "7.Tb", "1gIB"])
def test_with_no_server_the_program_reads_its_cap_as_a_server_would(puppet, size):
    assert int(puppet("ported", size, XSCHED_SCHEDULER="APP")("bytes")) == parse_size(size)


@pytest.mark.parametrize("size", ["lots", "-1", "2iB", "1GiBs", "1,5G", "0.1", ".", "9" * 5000])
def test_a_cap_that_is_no_size_is_named(puppet, size):
    ask = puppet("ported", size, XSCHED_SCHEDULER="APP")
    assert int(ask("bytes")) == 1 << 50
    assert stderr_at_end(ask).count("ignoring XSCHED_MEMORY") == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('exhausted = "HEAP_FULL"', "", "heapAlloc.exhausted: this key is required"),
        ("HEAP_FULL", "HEAP_FUL", "memory.exhausted: .*the nearest is HEAP_FULL"),
        ("allocate.", "alocate.", "the nearest is allocate"),
        ("allocate.", "#", "memory: name the functions that allocate"),
        ("heapAlloc", "heapAloc", "the nearest is heapAlloc"),
        ('bytes = "size"', 'bytes = "size; abort()"', "; cannot be part of a C expression"),
        ('"*buffer"', '"buffer"', 'say handle = "\\*NAME"'),
        ('"*buffer"', '"*size"', "heapAlloc cannot leave a value in size"),
        ('{ context = "context" }', "{}", "give the handle, or a context"),
        ('{ context = "context" }', '{ context = "context", span = "8" }', "with one handle"),
        ("free.heapClose", "free.heapAlloc", "already under memory.allocate"),
        ('total = "*total", free = "*left", ', "", "say where it leaves the total"),
    ],
)
def test_a_mistake_in_a_description_is_named(tmp_path, old, new, message):
    header, path = parse_header(HERE / "heap.h"), tmp_path / "port.toml"
    path.write_text(DESCRIPTION.replace(old, new))
    with pytest.raises(AutogenError, match=message):
        read_port(load(path), tmp_path, header, header.functions)


def test_the_docs_show_the_table_that_is_tested():
    example = re.search(r"(?s)```toml\n(.*?)```", (ROOT / "docs/port-memory.md").read_text())[1]
    assert example in DESCRIPTION
