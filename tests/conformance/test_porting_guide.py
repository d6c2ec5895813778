import os
import re
import shlex
import sys

import pytest

from tests.autogen.support import PIP_OPTIONS
from tests.support import ROOT, run

GUIDE = (ROOT / "docs" / "porting.md").read_text()


@pytest.mark.long
def test_the_guides_commands_port_the_toy_driver(tmp_path, server):
    site = tmp_path / "site"
    pip = shlex.join([sys.executable, "-m", "pip", "install", *PIP_OPTIONS, "--target", str(site)])
    script = f'set -e\npip() {{ shift; {pip} "$@"; }}\n'
    script += "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL))
    variables = {
        "XSCHED": str(ROOT),
        "PYTHONPATH": str(site),
        "XSCHED_CACHE_DIR": str(tmp_path / "cache"),
        "XSCHED_CFLAGS": os.environ.get("XSCHED_CFLAGS", "") + " -Werror",
    }
    (tmp_path / "work").mkdir()
    result = run("bash", "-c", script, cwd=tmp_path / "work", env=os.environ | variables)

    assert "scheduled up to Level 3" in result.stdout
    calls = ["toyQueueCreate", "toySum", "toyQueueWait", "toyQueueDestroy"]
    assert result.stderr.splitlines() == [f"xsched: {name}" for name in calls]
    assert "urgent: 20 right cubes" in result.stdout
    assert "urgent: 20 right squares" in result.stdout
    assert "urgent: 20 right sums" in result.stdout
    assert "batch: 150 right sums" in result.stdout
    # Fourteen checks and the template's own test. The template's unfilled rig is skipped.
    assert "15 passed" in result.stdout
    assert "7 passed" in result.stdout  # the gating port, which has Level 1 alone


def test_level_1_takes_under_30_lines():
    description = re.search(r"<<'END'\n(.*?)END", GUIDE, re.DOTALL)[1]
    assert len(description.splitlines()) <= 30


def test_each_description_is_one_that_the_tests_use():
    files = [*ROOT.glob("examples/**/port.toml"), ROOT / "tests/autogen/drivers/flow.toml"]
    tested = [set(file.read_text().splitlines()) for file in files]
    descriptions = re.findall(r"(?s)```toml\n(.*?)```", GUIDE)
    assert len(descriptions) == 5
    for lines in (text.splitlines() for text in descriptions):
        assert len(lines) < 30 and any(set(lines) <= known for known in tested)
