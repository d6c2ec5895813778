"""The main help, and what is said of mistyped commands, flags and variables."""

import os
import re

import pytest

from tests.support import ROOT, xsched
from xsched._cli.spelling import known_variables, mistyped_variables
from xsched._plugins import builtin, registry


def test_the_main_help_has_each_command_once_and_the_everyday_ones_first(cli):
    text = cli("help").out
    assert text == cli("--help").out == cli(status=2).out
    names = re.findall(r"(?m)^  (\w[\w-]*)  ", text)
    assert names[:3] == ["run", "top", "list"]
    assert sorted(names) == sorted(registry.commands())
    strays = re.findall(r"(?m)^  (\w[\w-]*)  ", text.partition("from plugins:")[2])
    assert "demo" in strays
    assert not {command.name for command in builtin.xsched_commands()} & set(strays)


@pytest.mark.parametrize("topic", ["run", "help", "systolic cycles"])
def test_help_is_the_commands_own(cli, topic):
    text = cli("help", *topic.split()).out
    assert text.startswith(f"usage: xsched {topic} ")
    assert text == cli(*topic.split(), "--help").out


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("lsit", "list"),
        ("tpo", "top"),
        ("RUN", "run"),
        ("sus --pid 1", "suspend"),
        ("help polcy", "policy"),
        ("--verison", "--version"),
        ("list --jsno", "--json"),
        ("list -json", "--json"),
        ("env --prio=1", "--priority"),
        ("run --priorty 1 -- true", "--priority"),
        ("trace --otu x", "--out"),
        ("suspend --pdi 1", "--pid"),
        ("completion zhs", "zsh"),
        ("systolic cycels", "cycles"),
        ("systolic cycles x.csv --jsn", "--json"),
        ("frobnicate", None),
        ("list --frobnicate", None),
        ("run --frobnicate true --priorty", None),
        pytest.param("x" * 100_000, None, id="long"),
    ],
)
def test_a_mistyped_word_gets_the_nearest(cli, typed, meant):
    (line,) = cli(*typed.split(), status=2).err.splitlines()
    assert re.findall(r"did you mean (\S+)\?", line) == ([meant] if meant else [])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("XSCHED_SOKET", "XSCHED_SOCKET"),
        ("XSCHED_socket", "XSCHED_SOCKET"),
        ("XSCHED_PRIORITY", "XSCHED_AUTO_XQUEUE_PRIORITY"),
        ("XSCHED_AUTO_XQUEUE_PRIORTY", "XSCHED_AUTO_XQUEUE_PRIORITY"),
        ("XSCHED_AUTO_QUEUE_LEVEL", "XSCHED_AUTO_XQUEUE_LEVEL"),
        ("XSCHED_AUTO_XQUEUE_MEMORY", "XSCHED_MEMORY"),
        ("XSCHED_OPENCL_SLCIE", "XSCHED_OPENCL_SLICE"),
        ("XSCHED_TOY_LIB", None),
        ("XSCHED_REFERENCE_DIR", None),
        ("XSCHED_HINTS_CHECKED", None),
        ("XSCHED_HIDDEN_PYTHONPATH", None),
    ],
)
def test_a_mistyped_variable_gets_the_nearest(typed, meant):
    expected = [f"ignoring {typed}: did you mean {meant}?"] if meant else []
    assert list(mistyped_variables([typed, "XSCHED_SOCKET", "PATH"])) == expected


def test_every_start_tells_of_a_mistyped_variable_once(socket_path):
    mistyped = os.environ | {"XSCHED_POLCY": "HPF"}
    for _ in ("which starts a server", "which might have followed a plan"):
        result = xsched("run", "--", "echo", "ran", env=mistyped)
        assert result.stdout == "ran\n"
        assert result.stderr == "xsched: ignoring XSCHED_POLCY: did you mean XSCHED_POLICY?\n"


def test_the_variables_in_the_docs_are_known():
    text = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    documented = set(re.findall(r"\bXSCHED_[A-Z_]*[A-Z]\b", text))
    of_the_tests = {name for name in documented if re.search("SOAK|CLIENTS|REFERENCE|BENCH", name)}
    assert documented - of_the_tests - known_variables() == set()
    assert not list(mistyped_variables(documented))


def test_runs_help_leads_with_the_everyday_flags():
    text = xsched("run", "--help").stdout
    everyday = ["--priority", "--utilization", "--memory", "--level", "--platform", "--verbose"]
    assert max(map(text.index, everyday)) < min(map(text.index, ["KEDF", "LAX"]))
