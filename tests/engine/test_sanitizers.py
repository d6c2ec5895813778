"""Our C under the sanitizers. Each library is built apart, and loaded in the usual one's place."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.autogen.support import DRIVERS
from tests.engine.support import NATIVE, build_library
from tests.faults.tenants import hog, hold
from tests.faults.wire import Wire
from tests.opencl.support import EVENT_GRAPHS, LIGHT
from tests.support import ROOT, run, wait_until, xsched
from xsched.build import INCLUDE_FOLDER
from xsched.ports import build_shim

# Unoptimized, they build in a third of the time, and no access is optimized out of sight.
ADDRESS = ["-O0", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
THREAD = ["-O0", "-g1", "-fsanitize=thread", "-Wno-tsan"]
# Older sanitizers cannot cope with the wide address randomization of newer kernels.
FIXED_ADDRESSES = ["setarch", "--addr-no-randomize"]
HABITS = ROOT / "benchmarks/yardstick/habits.c"
HERE = Path(__file__).parent

pytestmark = pytest.mark.long


def build_backend(backend, name, output_folder):
    folder = ROOT / "backends" / backend / f"xsched_{backend}_sim" / "native"
    return build_library(folder, name, ADDRESS, output_folder)


def build_program(source, flags, output_folder, *libraries):
    includes = [f"-I{path}" for path in (NATIVE, INCLUDE_FOLDER, DRIVERS)]
    paths = [f"-Wl,-rpath,{library.parent}" for library in libraries]
    program = output_folder / source.stem
    run("cc", *flags, "-pthread", "-o", program, source, *includes, *libraries, *paths)
    return [*FIXED_ADDRESSES, program]


def preloading(*libraries):
    """PoCL, LLVM and Python keep memory until the end. tests/faults looks for leaks of ours."""
    runtime = run("cc", "-print-file-name=libasan.so").stdout.strip()
    preloads = ":".join(map(str, [runtime, *libraries]))
    return {"LD_PRELOAD": preloads, "ASAN_OPTIONS": "detect_leaks=0:abort_on_error=1"}


@pytest.fixture(scope="module")
def checked_library(tmp_path_factory):
    return build_library(NATIVE, "libxsched.so", ADDRESS, tmp_path_factory.mktemp("asan"))


@pytest.fixture(scope="module")
def racing_library(tmp_path_factory):
    return build_library(NATIVE, "libxsched.so", THREAD, tmp_path_factory.mktemp("tsan"))


@pytest.fixture
def checked_environment(server, checked_library):
    def for_platform(name):
        building = os.environ | {"XSCHED_CFLAGS": " ".join(ADDRESS)}
        lines = xsched("env", "--platform", name, env=building).stdout.splitlines()
        variables = dict(line.split("=", 1) for line in lines)
        return os.environ | variables | preloading(checked_library, variables.get("LD_PRELOAD", ""))

    return for_platform


def our_libraries_in(process):
    maps = Path(f"/proc/{process.pid}/maps").read_text()
    return set(re.findall(r"/\S*(?:xsched|systolic)[^/\s]*\.so\S*", maps))


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_engines_under_many_threads(server, spawn, tmp_path, request, sanitizer):
    if sanitizer == "thread":
        flags, library = THREAD, request.getfixturevalue("racing_library")
    else:
        flags, library = ADDRESS, request.getfixturevalue("checked_library")
    command = build_program(HERE / "stress.c", [*flags, "-D_GNU_SOURCE"], tmp_path, library)
    process = spawn(*command, stderr=subprocess.PIPE)

    def see_queues_come_and_go():
        def newest():
            assert process.poll() is None, process.stderr.read()
            return max((queue["id"] for queue in server.queues()), default=0)

        first = newest()
        wait_until(lambda: newest() > first + 30)

    see_queues_come_and_go()
    with Wire(server.socket) as wire:
        wire.hello()
        wire.table.traced_until_ns = 2**63
        server.request("policy", name="CFS")
        see_queues_come_and_go()
    output, errors = process.communicate(timeout=200)
    assert (process.returncode, output) == (0, "done\n"), errors


def test_mangled_replies_are_read_safely(checked_library, tmp_path):
    run(*build_program(HERE / "replies.c", [*ADDRESS, "-D_GNU_SOURCE"], tmp_path, checked_library))


def scenarios_in(source):
    names = re.findall(r"^ +SCENARIO\((\w+)\);", source.read_text(), re.MULTILINE)
    assert names
    return names


@pytest.mark.parametrize("name", ["timing.c", "pacing.c"])
def test_what_a_queue_makes_of_measured_times(checked_library, tmp_path, name):
    source = HERE / name
    command = build_program(source, [*ADDRESS, "-D_GNU_SOURCE"], tmp_path, checked_library)
    for scenario in scenarios_in(source):
        run(*command, scenario)


def test_the_c_api(server, checked_library, tmp_path):
    source = ROOT / "tests" / "c_api" / "scenarios.c"
    command = build_program(source, ADDRESS, tmp_path, checked_library)
    scenarios = scenarios_in(source)
    scenarios.remove("works_without_a_server")
    for scenario in scenarios:
        run(*command, scenario, input="")


def test_a_generated_shim(server, checked_library, tmp_path, monkeypatch):
    driver, source = tmp_path / "libtick.so", DRIVERS / "tick_scenarios.c"
    run("cc", "-shared", "-fPIC", "-Wl,-soname,libtick.so", "-o", driver, DRIVERS / "tick.c")
    monkeypatch.setenv("XSCHED_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XSCHED_CFLAGS", " ".join(ADDRESS))
    header, port = DRIVERS / "tick.h", DRIVERS / "tick.toml"
    shim = build_shim(name="tick", header=header, library=driver, prefix="tick_", port=port)
    enable_new_tags = [*ADDRESS, "-Wl,--enable-new-dtags"]  # so that the shim's folder comes first
    command = build_program(source, enable_new_tags, tmp_path, driver, checked_library)
    environment = os.environ | {shim.variable: str(shim.path)}
    for scenario in scenarios_in(source):
        run(*command, scenario, input="", env=environment)


@pytest.mark.parametrize("flags", [ADDRESS, THREAD], ids=["address", "thread"])
def test_fences_and_implicit_queues(server, tmp_path, monkeypatch, request, flags):
    library = request.getfixturevalue("racing_library" if flags is THREAD else "checked_library")
    driver, source = tmp_path / "libflow.so", DRIVERS / "flow_scenarios.c"
    run("cc", "-shared", "-fPIC", "-Wl,-soname,libflow.so", "-o", driver, DRIVERS / "flow.c")
    monkeypatch.setenv("XSCHED_CACHE_DIR", str(tmp_path / "cache"))
    header, port = DRIVERS / "flow.h", DRIVERS / "flow.toml"
    shim = build_shim(name="flow", header=header, library=driver, prefix="flow_", port=port)
    command = build_program(source, [*flags, "-Wl,--enable-new-dtags"], tmp_path, driver, library)
    variables = {shim.variable: str(shim.path), "ASAN_OPTIONS": "detect_leaks=0"}  # the driver's
    for scenario in ("many_threads_lose_nothing", "each_thread_has_a_queue_that_ends_after_it"):
        run(*command, scenario, env=os.environ | variables)


def test_shims_under_faults(server, start, platform, checked_environment):
    urgent = start(platform, "--priority", 1)  # first, so that no device starts under the sanitizer
    environment = checked_environment(platform)
    tenant = start(platform, wrapped=False, env=environment, prefix=FIXED_ADDRESSES)
    checked = [b"__asan_init" in Path(path).read_bytes() for path in our_libraries_in(tenant)]
    assert checked.count(True) == 2  # the engine and the shim
    for act in ("threads", "churn", "open-second", "follow-second", "fork"):
        tenant.do(act)
    hog(server, urgent)
    hold(server, tenant)
    server.kill()
    tenant.expect()
    urgent.kill()
    server.start()
    server.queue_of(tenant)
    tenant.do("leave-work").finish()
    assert all("running unscheduled" in line for line in tenant.errors.splitlines())


def run_opencl(server, start, build, environment, skipped=()):
    """Random graphs of events, and then the habits in forced slices, beside an urgent program."""
    rival = start("opencl", "--priority", 1)
    rival.tell("paced")
    run(*FIXED_ADDRESSES, build(EVENT_GRAPHS), 0, 5, env=environment)
    program = build(HABITS, LIGHT)
    for case in run(program, "--list").stdout.split():
        if case not in skipped:
            run(
                *FIXED_ADDRESSES, program, case, env=environment | {"XSCHED_OPENCL_SLICE": "always"}
            )
    queues = [queue for queue in server.request("names")["queues"] if queue["pid"] != rival.pid]
    assert sum(queue["launches_sliced"] for queue in queues) > 500


def test_the_opencl_layer_under_the_address_sanitizer(
    server, start, checked_environment, compile_c
):
    run_opencl(server, start, compile_c, checked_environment("opencl"))


def test_the_opencl_layer_under_the_thread_sanitizer(server, start, racing_library, compile_c):
    building = os.environ | {"XSCHED_CFLAGS": " ".join(THREAD)}
    lines = xsched("env", "--platform", "opencl", env=building).stdout.splitlines()
    environment = os.environ | dict(line.split("=", 1) for line in lines)
    environment["LD_PRELOAD"] = str(racing_library)
    # PoCL and LLVM are not built for it, so only what our own code does is judged.
    environment["TSAN_OPTIONS"] = (
        "halt_on_error=1 ignore_noninstrumented_modules=1 detect_deadlocks=0"
    )
    assert b"__tsan_init" in Path(environment["OPENCL_LAYERS"]).read_bytes()

    def build(source, *flags):
        return compile_c(source, *flags, "-fsanitize=thread")

    run_opencl(server, start, build, environment, ["deep-backlog"])


def test_the_npus_shim_and_driver(server, checked_environment, tmp_path):
    example = ROOT / "examples" / "npu" / "add_one"
    xsched("npu", "build", example / "design.py", "--out", tmp_path)
    flags = xsched("config", "--platform", "npu", "--cflags", "--libs").stdout.split()
    run("cc", "-o", tmp_path / "host", example / "host.c", *flags)
    command = [tmp_path / "host", tmp_path / "final.xclbin", tmp_path / "insts.txt"]
    plain = run(*command)  # which starts the device
    over_driver = os.environ | preloading(build_backend("npu", "libnpu.so", tmp_path))
    for environment in (checked_environment("npu"), over_driver):
        assert run(*FIXED_ADDRESSES, *command, env=environment).stdout == plain.stdout
    assert any(queue["commands_completed"] for queue in server.request("names")["queues"])


def test_the_systolic_driver(start, tmp_path):
    start("systolic", wrapped=False)  # which starts the device
    driver = build_backend("systolic", "libsystolic.so", tmp_path)
    environment = os.environ | preloading(driver)
    tenant = start("systolic", wrapped=False, env=environment, prefix=FIXED_ADDRESSES)
    assert our_libraries_in(tenant) == {str(driver)}
    tenant.do("threads").do("churn").do("leave-work").finish()


def test_the_systolic_simulator_on_random_and_damaged_programs(tmp_path):
    library = build_backend("systolic", "libsystolic_array.so", tmp_path)
    script = f"""
import contextlib
import numpy as np
from xsched_systolic_sim import SystolicError, _simulator
from tests.systolic.oracle import random_array, random_case

_simulator.native = _simulator._ffi.dlopen({str(library)!r})
chance = np.random.default_rng(1)
for largest in [5] * 100 + [40] * 10:
    case = random_case(chance, random_array(chance, largest))
    _simulator.simulate(case)
    for _ in range(5 if len(case.instructions) else 0):
        case.instructions[chance.integers(len(case.instructions))] ^= 1 << int(chance.integers(32))
        with contextlib.suppress(SystolicError):
            _simulator.simulate(case)
"""
    run(*FIXED_ADDRESSES, sys.executable, "-c", script, env=os.environ | preloading(), cwd=ROOT)
