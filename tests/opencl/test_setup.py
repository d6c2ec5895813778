"""A first try, on a machine that has all it needs and on one that has not."""

import os
import re

import pytest

from tests.support import xsched


@pytest.mark.long
def test_the_demo_shows_latency_and_throughput_side_by_side(socket_path):
    enabled = dict(line.split("=", 1) for line in xsched("env").stdout.splitlines())
    result = xsched("demo", "--seconds", 3, env=os.environ | enabled | {"COLUMNS": "120"})
    assert not socket_path.exists()  # as it would, had a bare program been scheduled
    assert "round 5 of 5" in result.stderr
    assert len(re.findall(r"\d ms \(\d+\.\d\dx\)", result.stdout)) == 12
    assert len(re.findall(r"\d/s \(\d+%\)", result.stdout)) == 4


@pytest.mark.parametrize(
    ("variable", "cure"), [("OCL_ICD_VENDORS", "pocl-opencl-icd"), ("PATH", "install")]
)
def test_a_missing_driver_or_compiler_gets_one_line(server, tmp_path, variable, cure):
    lacking = os.environ | {variable: str(tmp_path)}
    if variable == "PATH":
        lacking["XSCHED_CACHE_DIR"] = str(tmp_path / "cache")
    # A job may need only a Python runtime, so a missing driver is news only if it had a hint.
    hint = [] if variable == "PATH" else ["--priority=1"]
    result = xsched("run", *hint, "--", "/bin/echo", "it ran", env=lacking)
    assert result.stdout == "it ran\n"
    (line,) = result.stderr.splitlines()
    assert line.startswith("xsched: ") and cure in line

    demo = xsched("demo", env=lacking, check=False)
    assert demo.returncode == 1 and cure in demo.stderr.splitlines()[-1]
    assert "Traceback" not in demo.stderr
