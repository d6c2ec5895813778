import json

import pytest

from tests.support import xsched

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


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_module", "no_such_module"),
        (HOOK + "xsched_commands(): return 1 / 0", "ZeroDivisionError"),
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
