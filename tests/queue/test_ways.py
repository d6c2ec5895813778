"""One suite of scenarios, against every pair of hold and finish that is in use."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.autogen.support import build_library, build_program, under
from tests.support import ROOT, run
from xsched import XschedError
from xsched.build import INCLUDE_FOLDER, LIBRARY
from xsched.ports import build_shim

MILL = ROOT / "examples" / "gated_driver"
GATING = (MILL / "port.toml").read_text()
QUEUE = GATING.partition("[gate]")[0]
REPLAYING = QUEUE + '[launch.millRun]\nkeep = ["log", "after", "done"]\nunits = "us"\n'
MARKING = f"""include = ["heap.h"]
{QUEUE.replace('wait = "millStreamWait"', "")}
[launch.millRun]
units = "us"
[wait.millStreamWait]
[fence]
type = "MillEvent **"
create = "!(fence = calloc(1, sizeof *fence))"
record = "(*fence ? millEventRelease(*fence) : (void)0, !(*fence = millMark(queue)))"
destroy = "free(fence)"
"""
HERE = Path(__file__).parent


def with_manners(*manners):
    return re.sub(r"manners = .*", f"manners = {list(manners)}", GATING)


# Each is named for its hold, and then its finish.
PORTS = {
    "replay-wait": REPLAYING,
    "block-wait": REPLAYING + "hold = false\n",
    "block-marker": MARKING + 'wait = "millEventWait(*fence)"\n',
    "block-marker-polled": MARKING + 'done = "millEventState(*fence) == MILL_DONE"\n',
    "block-return": 'version = 1\n[call.millRun]\ndevice = "mill:0"\nunits = "us"\n',
    "gate-event": GATING,
    "gate-event-polled": with_manners("takes_gates"),
    "block-event": with_manners("takes_marks", "waits_sleep"),
    "block-event-polled": with_manners(),
}


@pytest.fixture(scope="module")
def library():
    folder = ROOT / "build" / "mill"  # a steady path
    folder.mkdir(parents=True, exist_ok=True)
    return build_library(folder / "libmill.so", MILL / "mill.c")


def shim_for(description, library, folder):
    (folder / "port.toml").write_text(description)
    (folder / "heap.h").write_text("void *calloc(size_t, size_t); void free(void *);")
    header, port = MILL / "mill.h", folder / "port.toml"
    return build_shim(name="mill", header=header, library=library, prefix="mill", port=port)


def environment_for(way, library, folder):
    """Returns the variables that give a program of this way its libmill.so, and its shim."""
    if way == "replay-wait-python":
        return os.environ | {"LD_LIBRARY_PATH": str(library.parent)}
    flags = [f"-I{MILL}", f"-I{INCLUDE_FOLDER}", "-Wno-unused-parameter"]
    if way == "replay-marker":
        source = HERE / "mill_replayed_with_markers.c"
        flags += [LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-Wno-missing-field-initializers"]
        build_library(folder / "libmill.so", source, *flags)
        return os.environ | {"LD_LIBRARY_PATH": str(folder)}
    if way == "block-return":
        library = build_library(folder / "libmill.so", HERE / "mill_to_its_end.c", *flags)
    return under(shim_for(PORTS[way], library, folder), LD_LIBRARY_PATH=str(library.parent))


WAYS = ["replay-wait-python", "replay-marker", *PORTS]
QUICK = {"replay-wait-python", "replay-marker", "block-return", "gate-event"}


@pytest.mark.parametrize(
    "way", [pytest.param(way, marks=[pytest.mark.long] * (way not in QUICK)) for way in WAYS]
)
def test_the_scenarios(server, library, tmp_path, monkeypatch, way):
    monkeypatch.setenv("XSCHED_CACHE_DIR", str(tmp_path / "cache"))
    environment = environment_for(way, library, tmp_path)
    result = run(sys.executable, HERE / "scenarios.py", way, env=environment)
    assert result.stdout.endswith("done\n") and not result.stderr


def test_nobody_asks_about_the_event_that_the_worker_awaits(server, tmp_path, monkeypatch):
    """The driver may have it locked, and whoever waits for that lock can stop no work."""
    monkeypatch.setenv("XSCHED_CACHE_DIR", str(tmp_path / "cache"))
    source = HERE / "mill_that_notes_questions.c"
    library = build_library(tmp_path / "libmill.so", source, f"-I{MILL}")
    program = build_program(tmp_path / "program", HERE / "beside_a_wait.c", library, f"-I{MILL}")
    assert run(program, env=under(shim_for(GATING, library, tmp_path))).stdout == "0\n"


def test_a_gating_port_takes_under_100_lines():
    files = [MILL / "port.toml", MILL / "queues.py", MILL / "test_conformance.py"]
    assert sum(len(path.read_text().splitlines()) for path in files) < 100


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            '"MillEvent *"',
            '"MillEvent"',
            "no function takes a MillEvent; the nearest is MillEvent *",
        ),
        ('"MillEvent *"', '"MillState"', "no function takes"),
        ('"MillEvent *"', '"int"', "an event must be a pointer"),
        ('open = "millEventSet(event)"', "", "gate.open: this key is required"),
        ("millEventSet(event)", "millEventSet(queue)", "there is no argument or name queue"),
        ("takes_marks", "takes_mark", "the nearest is takes_marks"),
        ("= 1000", '= "many"', "give a whole number"),
        ('functions = "millRun"', 'functions = "millMark"', "millMark does not take a queue, a"),
        ('waits = "millEventWait"', 'waits = "millMark"', "millMark takes no event"),
        ('units = "us"', 'nature = "kernel"', "choose one of work, marker"),
        ("[[enqueue]]", "[launch.millRun]", "launch: there is no such key"),
        ("version = 1", 'version = 1\ntable = "MillTable"', "the header has no struct MillTable"),
    ],
)
def test_a_mistake_in_a_gating_port_is_named(library, tmp_path, old, new, message):
    assert old in GATING
    with pytest.raises(XschedError, match=re.escape(message)):
        shim_for(GATING.replace(old, new), library, tmp_path)
