import json
from importlib import metadata

import pytest

from tests.support import xsched
from xsched import HwCommand, HwQueue
from xsched._plugins import registry
from xsched._plugins.entry_points import entry_points

GOOD = """
import xsched

class Abacus(xsched.Platform):
    name = "abacus"
    def why_unavailable(self):
        return "no beads: buy some"

@xsched.hookimpl
def xsched_platforms():
    return [Abacus()]

@xsched.hookimpl
def xsched_commands():
    return [xsched.Command("count", "count beads", __name__)]

def configure(parser):
    parser.add_argument("beads")

def run(options):
    print(options.beads)
    return 0
"""
HOOK = "import xsched\n@xsched.hookimpl\ndef "
WRAPPER = "import xsched\n@xsched.hookimpl(wrapper=True)\ndef "


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[xsched]\n{name} = {name}\n")

    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return install


def test_an_entry_point_adds_a_platform_and_a_command(install):
    install("good", GOOD)
    rows = {row["name"]: row for row in json.loads(xsched("platforms", "--json").stdout)}
    assert not rows["abacus"]["available"]
    assert rows["abacus"]["reason"] == "no beads: buy some"
    assert xsched("count", "3").stdout == "3\n"


def test_a_platform_that_is_opted_into_is_used_only_when_named(install, server):
    shim = "def shims(self): return [xsched.Shim('BEADS', __import__('pathlib').Path('/beads'))]"
    source = GOOD.replace('"no beads: buy some"', f"None\n    opt_in = 'it is new'\n    {shim}")
    install("good", source)
    assert "abacus runs only under --platform: it is new" in xsched("platforms").stdout
    assert "BEADS=" not in xsched("run", "--", "env").stdout
    assert "BEADS=/beads" in xsched("run", "--platform=abacus", "--", "env").stdout


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_module", "no_such_module"),
        (HOOK + "xsched_commands(): return 1 / 0", "ZeroDivisionError"),
        (WRAPPER + "xsched_commands(): return (yield) + 1", "TypeError"),
        (HOOK + "xsched_comands(): pass", "unknown hook"),
        (HOOK + "xsched_commands(): return [xsched.Command('run', '', '')]", "run is taken"),
    ],
)
def test_a_broken_plugin_is_named_and_the_others_go_on(install, source, cause):
    install("broken", source)
    install("good", GOOD)
    result = xsched("count", "3")
    assert result.stdout == "3\n"
    assert result.stderr.startswith("xsched: skipping the plugin broken: ")
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


def test_a_wrapper_sees_and_changes_what_the_other_plugins_offer(install):
    install("good", GOOD)
    only_abacus = '[[p for p in offered if p.name == "abacus"] for offered in (yield)]'
    install("censor", f"{WRAPPER}xsched_platforms(): return {only_abacus}")
    result = xsched("platforms", "--json")
    assert ([row["name"] for row in json.loads(result.stdout)], result.stderr) == (["abacus"], "")


def test_entry_points_are_read_as_the_standard_library_reads_them(tmp_path, monkeypatch):
    text = "[a]\nx = y\n[xsched]\r\n# not = this\r\n\r\n my one=a.b:C.d [extra]\r\n[b]\nz = y"
    for folder, name in [("first", "twice-2.dist-info"), ("second", "Twice-1.dist-info")]:
        (info := tmp_path / folder / name).mkdir(parents=True)
        (info / "entry_points.txt").write_text(text.replace("my", folder))
        monkeypatch.syspath_prepend(info.parent)
    assert ("second one", "a.b:C.d") in entry_points("xsched")
    for group in ("xsched", "console_scripts", "pytest11"):
        expected = metadata.entry_points(group=group)
        assert sorted(entry_points(group)) == sorted((p.name, p.value.split()[0]) for p in expected)


@pytest.mark.parametrize("name", ["opencl", "systolic", "npu"])
def test_each_platform_s_hook_gives_its_python_classes(name):
    queue, command = registry.platforms()[name].hw_classes()
    assert issubclass(queue, HwQueue) and issubclass(command, HwCommand)
    assert queue.platform == name and not queue.__abstractmethods__
