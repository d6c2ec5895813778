"""One suite of scenarios, against the Python XQueue and each way in which the runner holds work."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.autogen.support import build_library
from tests.support import ROOT, run
from xsched import XschedError
from xsched.ports import build_shim

MILL = ROOT / "examples" / "gated_driver"
GATING = (MILL / "port.toml").read_text()
REPLAYING = (
    GATING.partition("[gate]")[0]
    + '[launch.millRun]\nkeep = ["log", "after", "done"]\nunits = "us"\n'
)


def with_manners(*manners):
    return re.sub(r"manners = .*", f"manners = {list(manners)}", GATING)


PORTS = {
    "replay": REPLAYING,
    "gate": GATING,
    "gate-polled": with_manners("takes_gates"),
    "block": with_manners(),
    "block-marked": with_manners("takes_marks", "waits_sleep"),
}


@pytest.fixture(scope="module")
def library():
    folder = ROOT / "build" / "mill"  # a steady path
    folder.mkdir(parents=True, exist_ok=True)
    return build_library(folder / "libmill.so", MILL / "mill.c")


def shim_for(description, library, folder):
    (folder / "port.toml").write_text(description)
    header, port = MILL / "mill.h", folder / "port.toml"
    return build_shim(name="mill", header=header, library=library, prefix="mill", port=port)


@pytest.mark.parametrize("way", ["python", *PORTS])
def test_the_scenarios(server, library, tmp_path, monkeypatch, way):
    monkeypatch.setenv("XSCHED_CACHE_DIR", str(tmp_path / "cache"))
    folder = library.parent if way == "python" else shim_for(PORTS[way], library, tmp_path).path
    environment = os.environ | {"LD_LIBRARY_PATH": str(folder)}
    result = run(sys.executable, Path(__file__).with_name("scenarios.py"), way, env=environment)
    assert result.stdout.endswith("done\n") and not result.stderr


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
