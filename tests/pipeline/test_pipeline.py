"""The example that uses OpenCL, the NPU and the systolic array in one process."""

import json
import re
import runpy
import sys
from collections import defaultdict

import numpy as np
import pytest

from tests.support import ROOT, run

pytest.importorskip("pyopencl")
EXAMPLE = ROOT / "examples" / "pipeline"


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """The output and the timeline of the README's command, made shorter."""
    folder = tmp_path_factory.mktemp("pipeline")
    (folder / "examples").symlink_to(ROOT / "examples")
    command = re.search(r"```sh\n(.*?)```", (EXAMPLE / "README.md").read_text(), re.DOTALL)[1]
    result = run("sh", "-ec", command.replace("--seconds 24", "--seconds 1"), cwd=folder)
    assert result.stderr == ""
    return result.stdout, json.loads((folder / "pipeline.json").read_text())


@pytest.mark.long
def test_each_case_has_a_latency_and_every_batch_program_works_in_it(outcome):
    rows = [re.split("  +", line) for line in outcome[0].splitlines() if line.endswith("%")]
    assert [row[0] for row in rows] == ["alone", "no scheduler", "HPF", "HHPF"]
    for _, median, p95, *batch in rows:
        assert 0 < float(median) <= float(p95)
        assert len(batch) == 3


@pytest.mark.long
def test_one_timeline_shows_the_pipeline_holding_batch_work_on_all_three_devices(outcome):
    events = outcome[1]["traceEvents"]
    labels = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = {tid: label.rpartition(" (")[0] for tid, label in labels.items()}  # less the user
    running, waits = defaultdict(set), []
    for event in (event for event in events if event["ph"] == "X"):
        role = tracks[event["tid"]].split()[-1]
        if event["name"] == "running":
            running[role].add(event["pid"])
        elif behind := re.match(r"waiting for queue (\d+)", event["name"]):
            waits.append((role, event["pid"], int(behind[1])))
    assert len({name.split()[3] for name in tracks.values() if name.endswith("pipeline")}) == 1
    devices = running.pop("pipeline")
    assert sorted(map(list, running.values())) == [[device] for device in sorted(devices)]
    assert len(devices) == 3

    assert {role for role, _, _ in waits} == {"opencl", "npu", "systolic"}
    assert all(tracks[behind].endswith("pipeline") for _, _, behind in waits)
    device_of = {event["tid"]: event["pid"] for event in events if "tid" in event}
    assert any(device != device_of[behind] for _, device, behind in waits), "HHPF spans devices"


def test_the_stages_agree_with_numpy():
    stages = runpy.run_path(EXAMPLE / "stages.py")
    image = stages["noise"](128, 128)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 2, "edge"), (5, 5))
    assert (stages["Filter"](128, 128)(image) == windows.sum(axis=(2, 3)) // 25).all()
    blocks = image.reshape(32, 4, 32, 4)
    assert (stages["Scale"](128, 128)(image) == blocks.sum(axis=(1, 3)) // 16).all()
    patterns = np.random.default_rng(1).integers(-50, 50, (10, 128))
    assert (stages["Classify"](128, patterns)(image) == (image @ patterns.T).argmax(axis=1)).all()


@pytest.mark.parametrize("option", ["--seconds=0", "--out=missing/timeline.json"])
def test_a_mistake_is_refused_before_the_measurement(option, tmp_path):
    result = run(sys.executable, EXAMPLE / "run.py", option, cwd=tmp_path, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"error: {option.partition('=')[0]} must" in result.stderr
