import contextlib
import json
import math
import os
import subprocess
import sys
from pathlib import Path

from tests.support import XSCHED, wait_until

LINE = ((64,), (4,), None)


class Puppet:
    """Drives puppet.py. It runs under the server if there is one, and otherwise bare."""

    def __init__(self, server=None, under=(), **variables):
        self.server = server
        command = [*under, sys.executable, Path(__file__).with_name("puppet.py")]
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        if server:
            command = [XSCHED, "run", "--platform=opencl", "--", *command]
            environment["XSCHED_SOCKET"] = str(server.socket)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, env=environment, text=True, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with contextlib.suppress(BrokenPipeError), self.process:
            self.process.kill()

    def do(self, *act):
        print(json.dumps(act, default=str), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"the program ended with {self.process.wait()} on {act}"
        return json.loads(answer)

    def build(self, source, options=()):
        self.do("build", source, options)

    def launch(self, extent=LINE, rounds=0):
        return self.do("launch", *extent, rounds)

    @property
    def queue(self):
        """That of the latest program."""
        return max(self.server.queues(self.process.pid), key=lambda queue: queue["id"])

    def assert_slices_give(self, expected, extent, what):
        """Makes the launch longer until it is sliced, and checks its results each time."""
        before, work = self.queue["launches_sliced"], 1 << 20

        def is_sliced():
            nonlocal work
            assert self.launch(extent, work // math.prod(extent[0])) == expected, (what, extent)
            work = min(2 * work, 1 << 27)
            return self.queue["launches_sliced"] > before

        wait_until(is_sliced, f"{what} to be sliced on {extent}")

    def assert_runs_whole(self, expected, reason, extent=LINE):
        assert self.launch(extent) == expected
        queue = self.queue
        assert (queue["launches_sliced"], reason in queue["why_whole"]) == (0, True), queue


def assert_same_in_slices(case, bare, scheduled):
    for puppet in bare, scheduled:
        puppet.build(case.source, case.options)
    for extent in case.ranges:
        scheduled.assert_slices_give(bare.launch(extent), extent, case.name)
