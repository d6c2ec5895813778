"""The model, the plot, and what the command does on every platform."""

import math
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xsched import XschedError
from xsched.roofline import Roofline, Workload
from xsched.roofline._units import rate_text, time_text

COMPUTE, BANDWIDTH = {"scalar": 10, "vector": 80}, {"cache": 40, "memory": 8, "link": 2}
DEVICE = Roofline("device", COMPUTE, BANDWIDTH)
amounts = st.floats(1e-3, 1e15)


@pytest.mark.parametrize(
    ("traffic", "bound", "attainable"),
    [
        ({"memory": 10, "link": 1}, "compute", 80),
        ({"memory": 400, "link": 1}, "memory", 16),
        ({"memory": 400, "link": 200}, "link", 8),
        ({"cache": 800, "link": 0}, "cache", 40),
    ],
)
def test_the_bound_is_the_lowest_roof(traffic, bound, attainable):
    place = DEVICE.place(Workload("work", 800, traffic, latency=200))
    assert (place.bound, place.attainable, place.throughput) == (bound, attainable, 4)
    assert place.efficiency == 4 / attainable


@given(amounts, st.dictionaries(st.sampled_from(list(BANDWIDTH)), amounts))
def test_attainable_follows_the_formula(operations, traffic):
    roofs = [BANDWIDTH[name] * operations / size for name, size in traffic.items()]
    place = DEVICE.place(Workload("work", operations, traffic, 1))
    assert place.attainable == pytest.approx(min([80, *roofs]))


def test_the_ridges_follow_the_chosen_arithmetic():
    assert DEVICE.describe()["ridge"] == {"cache": 2, "memory": 10, "link": 40}
    assert Roofline("device", COMPUTE, BANDWIDTH, arithmetic="scalar").ridge("link") == 5


def test_a_copy_with_no_operations_is_placed():
    place = DEVICE.place(Workload("copy", 0, {"memory": 100, "link": 100}, latency=100))
    assert (place.bound, place.efficiency) == ("link", 0.5)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Workload("work", math.nan, {}, 1), "0 or more"),
        (lambda: Workload("work", 1, {"link": -1}, 1), "0 or more"),
        (lambda: Workload("work", 1, {}, 0), "takes no time"),
        (lambda: Roofline("device", COMPUTE, {"link": 0}), "above 0"),
        (lambda: Roofline("device", COMPUTE, BANDWIDTH, arithmetic="tensor"), "'tensor'"),
        (lambda: Roofline("device", COMPUTE, BANDWIDTH, [Workload("w", 1, {"bus": 1}, 1)]), "bus"),
    ],
)
def test_nonsense_is_refused(make, cause):
    with pytest.raises(XschedError, match=cause):
        make()


def test_units():
    rates = [rate_text(value, "B", "s") for value in (0, 999.4, 999.6, 4.25e10)]
    assert rates == ["0 B/s", "999 B/s", "1 kB/s", "42.5 GB/s"]
    assert (time_text(2.5e-5, "s"), time_text(1234567, "cycle")) == ("25 us", "1234567 cycles")


def test_the_plot_names_every_ceiling_and_keeps_names_as_text(tmp_path):
    matplotlib = pytest.importorskip("matplotlib")
    workloads = [
        Workload(r"$\nope$ <b>", 800, {"memory": 400, "link": 1}, 200),
        Workload("hidden", 80, {"memory": 40, "link": 0.1}, 20),  # at the same place, and faster
        Workload("copy", 0, {"link": 100}, 100),
    ]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        Roofline("a\x1b[2J", COMPUTE, BANDWIDTH, workloads).plot(tmp_path / "plot.svg")
    texts = {text.strip() for text in ElementTree.parse(tmp_path / "plot.svg").getroot().itertext()}
    assert {r"$\nope$ <b>", r"a\x1b[2J", "scalar: 10 op/s", "vector: 80 op/s"} <= texts
    assert {"cache: 40 B/s", "memory: 8 B/s", "link: 2 B/s", "ridge at 40 op/B"} <= texts
    assert "hidden" not in texts
    assert [path.name for path in tmp_path.iterdir()] == ["plot.svg"]


def test_without_matplotlib_only_the_plot_is_refused(monkeypatch, tmp_path, measure, refusal):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert measure("systolic")["peak"] == 2048
    assert "install xsched[plot]" in refusal("systolic", "--out", tmp_path / "plot.png")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["abacus"], "no platform is called 'abacus'"),
        (["systolic", "--out", "plot.bmp"], ".png, .svg or .pdf"),
        (["systolic", "--out", "missing/plot.png"], "cannot write"),
        (["systolic", "--arithmetic", "int4"], "choose from matrix"),
        (["npu", "--layer", "1,2,3"], "unrecognized arguments"),
    ],
)
def test_the_command_refuses_a_mistake(arguments, cause, refusal):
    assert cause in refusal(*arguments)


@pytest.mark.parametrize("platform", ["opencl", "npu", "systolic"])
def test_each_platform_has_help_with_an_example(platform, cli):
    assert f"example:\n  xsched roofline --platform {platform} " in cli(platform, "--help")[1]
