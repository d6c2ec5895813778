import os
import sys

import pytest

from tests.cuda.support import HERE, KEY, OTHER_KEY
from tests.support import XSCHED


@pytest.mark.parametrize(
    "variables", [{}, {"CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM": "1", "STAND_IN_HIDES": "1"}]
)
def test_memory_is_capped_and_shown_for_each_gpu(server, spawn, variables):
    command = [XSCHED, "run", "--platform=cuda", "--memory=32MiB", "--", sys.executable]
    program = spawn(*command, HERE / "memory_program.py", env=os.environ | variables)
    assert program.stdout.readline() == "right\n"
    shown = {row["device"]: row["memory_bytes"] >> 20 for row in server.request("list")["memory"]}
    assert shown == {KEY: 5, OTHER_KEY: 1}
