"""A plain OpenCL program for `xsched demo` and `xsched doctor`. It asks nothing of the scheduler.

For each line of stdin, a number of seconds, it works that long and prints its tasks' durations.
"""

import json
import random
import struct
import sys
import time

from xsched import XschedError
from xsched_opencl import _driver

_SOURCE = """
__kernel void churn(__global uint *x, uint rounds) {
    uint v = x[get_global_id(0)];
    for (uint n = 0; n < rounds; n++) v = v * 1664525u + n;
    x[get_global_id(0)] = v;
}
"""
_LOCAL = 64
_PERIOD_S = 0.02
# Kernels in a task, and work-groups in a kernel for each compute unit.
_SHAPES = {"urgent": (10, 32), "restless": (10, 32), "batch": (100, 32), "probe": (1, 1)}


class _Task:
    def __init__(self, role: str) -> None:
        device = _driver.first_device()
        context, self._queue = _driver.open_queue(device)
        self._kernels, groups = _SHAPES[role]
        units = _driver.ask("clGetDeviceInfo", device, _driver.loader().CL_DEVICE_MAX_COMPUTE_UNITS)
        self._items = groups * units * _LOCAL
        self._kernel = _driver.build_kernel(context, _SOURCE, "churn")
        buffer = _driver.create("clCreateBuffer", context, 0, 4 * self._items, None)
        _driver.set_argument(self._kernel, 0, struct.pack("P", buffer))

    def run(self, rounds: int) -> float:
        start = time.perf_counter()
        _driver.set_argument(self._kernel, 1, struct.pack("I", rounds))
        for _ in range(self._kernels):
            _driver.launch(self._queue, self._kernel, [self._items], [_LOCAL])
        _driver.call("clFinish", self._queue)
        return time.perf_counter() - start


def rounds_for_urgent_task(seconds: float) -> int:
    """Sizes the work for this device."""
    task, rounds = _Task("urgent"), 16
    for _ in range(8):
        rounds = max(1, min(int(rounds * seconds / min(map(task.run, [rounds] * 3))), 16 * rounds))
    return rounds


def main(role: str, rounds: str = "1") -> None:
    task = _Task(role)
    task.run(int(rounds))
    for line in () if role == "probe" else sys.stdin:
        end, durations = time.monotonic() + float(line), []
        while time.monotonic() < end:
            durations.append(task.run(int(rounds)))
            if role == "urgent":
                time.sleep(max(0, _PERIOD_S * random.uniform(0.75, 1.25) - durations[-1]))
        print(json.dumps(durations), flush=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except XschedError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
