"""How xsched gets into an interpreter, and what the program can tell of that."""

import os
import re
import shutil
import sys

import pytest

from tests.shared_machine.test_enable import login
from tests.support import ROOT, XSCHED, run, xsched
from xsched import PythonCall, PythonPlatform, XschedError

pytestmark = pytest.mark.usefixtures("server", "plugin")
RUN = [XSCHED, "run", "--platform=sand", "--verbose", "--"]
ONE_CALL = "import sand; sand.Model().run()"
SCHEDULED = re.compile(r"xsched: scheduling sand queue \d+ on sand:0 at Level 1\n")


def both(*command, **options):
    """Its ending, output and errors: bare, and then scheduled."""
    prefixes = [], [XSCHED, "run", "--platform=sand", "--"]
    results = [run(*prefix, *command, check=False, **options) for prefix in prefixes]
    return [(result.returncode, result.stdout, result.stderr) for result in results]


@pytest.mark.parametrize("flags", ["-I", "-E", "-Xdev", "-S"])
def test_the_interpreters_flags_do_not_matter(python, flags):
    folder = next(python.parents[1].glob("lib/*/site-packages"))
    code = f"import sys; sys.path += [{str(folder)!r}]; {ONE_CALL}"
    assert SCHEDULED.fullmatch(run(*RUN, python, flags, "-c", code).stderr)


def test_a_script_may_replace_pythonpath_and_have_a_sitecustomize(python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import importlib; importlib.import_module('sand')")
    code = "import sys; sys.modules['sand'].Model().run()"
    result = run(*RUN, "env", f"PYTHONPATH={tmp_path}", python, "-c", code)
    assert SCHEDULED.fullmatch(result.stderr)


def test_a_program_that_imports_no_sdk_sees_nothing_of_ours(python):
    code = """
import sys
print(sys.path, sorted(sys.modules), sys.builtin_module_names, len(sys.meta_path))
import os
print({name: os.environ[name] for name in os.environ if name.startswith("PYTHON")})
print("libxsched.so" in open("/proc/self/maps").read())
"""
    bare, scheduled = both(python, "-c", code)
    assert bare == scheduled and bare[1].endswith("False\n")


@pytest.mark.parametrize(
    "code",
    [
        "import sand; sand.Model().run(lambda: 1 / 0)",
        "import sand; sand.Model().run(1, 2, 3)",
        "import sand; sand.run_on()",
        "import sand; sand.Model().submit([], print)",
        "import sand; sand.Model().submit([int])",
        "import sand; sand.Model().deprecated()",
        "import sand, traceback; sand.Model().run(traceback.print_stack)",
        "import os; os.environ['SAND_WARNS'] = '1'; import sand",
        "import sys; sys.modules['concurrent'] = None; import sand",
        "import os, sand; sand.Model().run(lambda: [os.kill(os.getpid(), 2), input()])",
    ],
)
def test_exceptions_warnings_and_tracebacks_are_as_they_were(python, script, code):
    bare, scheduled = both(python, script(code), input="")
    assert bare == scheduled and ".py" in bare[2]


def test_a_wrapper_passes_for_its_function(python):
    code = """
import inspect, pickle, sand
from unittest import mock
run = sand.Model.run
print(run.__qualname__, run.__doc__, run.__module__, list(inspect.signature(run).parameters))
print(pickle.loads(pickle.dumps(run)) is run, inspect.ismethod(sand.Model().run))
print(inspect.getsource(run), type(type("Child", (sand.Model,), {}).load(card=1)).__name__)
with mock.patch.object(sand.Model, "run", autospec=True, return_value=3):
    print(sand.Model().run(), sand.Model.run.call_count, len(sand.Model.run.call_args.args))
"""
    bare, scheduled = both(python, "-c", code)
    assert bare == scheduled and bare[0] == 0


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("SAND_VERSION=4.0", "its version is 4.0, and xsched knows 2.5 to 3"),
        ("SAND_VERSION=2.4.9", "its version is 2.4.9, and xsched knows 2.5 to 3"),
        ("SAND_LACKS=1", "type object 'Model' has no attribute 'start'"),
    ],
)
def test_an_unknown_version_runs_unscheduled_and_says_so_once(python, setting, cause):
    result = xsched("run", "--platform=sand", "-p", -256, "env", setting, python, "-c", ONE_CALL)
    assert result.stderr == f"xsched: not scheduling sand: {cause}\n"


def test_an_expression_that_fails_costs_only_the_scheduling(python):
    code = "import sand; m = sand.Model(); del m.card; print(m.run(int), m.run(int))"
    result = run(*RUN, python, "-c", code)
    assert result.stdout == "0 0\n" and result.stderr.count("\n") == 1
    assert result.stderr.startswith("xsched: not scheduling Model.run: sand's plugin met Attribute")


@pytest.mark.parametrize(("has_shim", "platform"), [(True, "opencl"), (False, "sand")])
def test_work_that_a_shim_beneath_schedules_is_held_only_there(has_shim, platform):
    code = f"""
import sys; sys.path += [{str(ROOT / "tests/python")!r}]
import pyopencl as cl, sand
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
buffer = cl.Buffer(queue.context, 0, 4)
sand.run_on("gpu", lambda: cl.enqueue_copy(queue, buffer, b"four").wait())
"""
    flags = ["--platform=sand", *["--platform=opencl"] * has_shim, "--verbose"]
    said = xsched("run", *flags, "--", sys.executable, "-c", code).stderr
    assert re.findall(r"scheduling (\w+) queue", said) == [platform]


@pytest.mark.parametrize("way", ["env", "bundle", "enable"])
def test_copies_of_the_shim_need_no_cache(python, tmp_path, monkeypatch, way):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XSCHED_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name)
    if way == "enable":
        xsched("enable", "--platform=sand")
        prefix = login("env")
    else:
        flags = ["--bundle", tmp_path / "bundle"] * (way == "bundle")
        prefix = ["env", *xsched("env", "--platform=sand", *flags).stdout.splitlines()]
    shutil.rmtree(tmp_path / "cache")
    code = f"{ONE_CALL}; print(open('/proc/self/maps').read())"
    result = run(*prefix, "XSCHED_VERBOSE=1", python, "-c", code)
    assert SCHEDULED.fullmatch(result.stderr) and str(ROOT) not in result.stdout


def test_enable_leaves_python_out_unless_it_is_asked(python, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name)
    program = login("env", "XSCHED_VERBOSE=1", python, "-c", ONE_CALL)
    assert re.search(r"left out Python's .*sand.*--python", xsched("enable").stdout)
    assert run(*program).stderr == ""
    assert "left out" not in xsched("enable", "--python").stdout
    assert SCHEDULED.fullmatch(run(*program).stderr)
    assert SCHEDULED.fullmatch(run(*login(*RUN, python, "-c", ONE_CALL)).stderr)
    xsched("disable")
    assert os.listdir(tmp_path) == []


def test_what_cannot_be_scheduled_is_named_only_to_a_job_that_loads_it(python, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", "/nonexistent")
    assert xsched("run", "-p", 1, "--", python, "-c", ONE_CALL).stderr == ""
    said = xsched("run", "--", "clinfo", "--list", check=False).stderr
    assert said.endswith("clinfo loaded rock, which cannot be scheduled here: it lacks a header\n")


@pytest.mark.pythons
@pytest.mark.parametrize("version", ["3.9", "3.14"])
def test_all_of_this_holds_in_other_pythons(tmp_path, version):
    run(
        "micromamba", "create", "-y", "-p", tmp_path / "p", "-c", "conda-forge", f"python={version}"
    )
    variables = os.environ | {"TEST_PYTHON": str(tmp_path / "p/bin/python")}
    run(sys.executable, "-m", "pytest", ROOT / "tests/python", env=variables, timeout=280)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (PythonCall("sand.Model.run", "x"), "not of the form module:Class.method"),
        (PythonCall("../sand:run", "x"), "not of the form"),
        (PythonCall("sand:run"), "needs a device"),
        (PythonCall("sand:run", "{self."), "cannot read the device or kind of sand:run"),
        (PythonCall("sand:run", "x", parameters="a b"), "cannot read the parameters"),
        (PythonCall("sand:run", "x", callback="done"), "done is not among the parameters"),
    ],
)
def test_a_wrong_description_is_refused(call, message):
    with pytest.raises(XschedError, match=message):
        PythonPlatform("sand", call).shims()
