"""A hundred programs start at once, on far fewer cores."""

import json
import subprocess

import pytest

from tests.support import ROOT, XSCHED, wait_until

CROWD = 100


@pytest.mark.soak
@pytest.mark.timeout(900)
def test_every_one_of_a_crowd_is_right_and_scheduled(server, spawn, compile_c):
    task = [compile_c(ROOT / "benchmarks" / "yardstick" / "cltask.c"), 4, 64, 2000, 1]
    crowd = [
        spawn(XSCHED, "run", "--priority", number % 5, "--", *task, stderr=subprocess.PIPE)
        for number in range(CROWD)
    ]
    results = [(*program.communicate(timeout=800), program.returncode) for program in crowd]
    assert [(errors, status) for _, errors, status in results] == [("", 0)] * CROWD
    assert all(json.loads(output.splitlines()[-1])["correct"] for output, _, _ in results)
    wait_until(lambda: not server.queues())
    scheduled = {q["pid"] for q in server.request("names")["queues"] if q["commands_completed"]}
    assert scheduled == {program.pid for program in crowd}
    assert server.request("status")["fallbacks"]["slow_server"] == 0
