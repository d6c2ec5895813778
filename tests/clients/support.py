import os
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.support import ROOT, XSCHED, Server

FETCHED = ROOT / "build" / "clients"
YARDSTICK = ROOT / "benchmarks" / "yardstick"
POCL_CACHE = {"POCL_CACHE_DIR": str(FETCHED / "cache" / "pocl")}
TIMEOUT_S = 1800  # PoCL compiles some of these for minutes
MARKS = [pytest.mark.clients, pytest.mark.timeout(3 * TIMEOUT_S)]


@dataclass(frozen=True)
class Mode:
    slices: str = "auto"
    has_rival: bool = False
    level: str = ""


MODES = {
    "always": Mode(slices="always"),
    "default": Mode(),
    "preempted": Mode(has_rival=True),
    "level-2": Mode(has_rival=True, level="2"),
}


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    queues: list = field(default_factory=list)

    def total(self, name):
        return sum(queue[name] for queue in self.queues)

    def __str__(self):
        return f"status {self.status}\n{self.stdout[-3000:]}\n{self.stderr[-3000:]}\n{self.queues}"


@dataclass
class Runner:
    """Runs programs in one mode, or bare without one."""

    mode: Mode | None = None
    server: Server | None = None
    history: list = field(default_factory=list)

    def __call__(self, *command, cwd=None, **variables):
        # A program's own binaries are kept apart, since one made in a bare run is never sliced.
        own = FETCHED / "cache" / ("scheduled" if self.mode else "bare")
        own.mkdir(parents=True, exist_ok=True)
        environment = os.environ | POCL_CACHE | {"XDG_CACHE_HOME": own, "XDG_DATA_HOME": own}
        if self.mode:
            command = (XSCHED, "run", "--platform=opencl", "--", *command)
            environment["XSCHED_OPENCL_SLICE"] = self.mode.slices
            environment["XSCHED_AUTO_XQUEUE_LEVEL"] = self.mode.level
            environment["XSCHED_SOCKET"] = str(self.server.socket)
        with (
            tempfile.TemporaryDirectory() as scratch,
            subprocess.Popen(
                list(map(str, command)),
                cwd=cwd or scratch,
                env=environment | {name: str(value) for name, value in variables.items()},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
            ) as process,
        ):
            try:
                stdout, stderr = process.communicate(timeout=TIMEOUT_S)
            finally:
                process.kill()
        outcome = Outcome(process.returncode, stdout, stderr)
        if self.mode:
            # The shim speaks only when it could not do its job, and then nothing was tested.
            assert "xsched: " not in stderr, outcome
            queues = self.server.request("names")["queues"]
            outcome.queues = [queue for queue in queues if queue["pid"] == process.pid]
        self.history.append(outcome)
        return outcome

    @property
    def slices_always(self):
        return self.mode.slices == "always"


def require(path):
    assert Path(path).exists(), f"{path} is missing: run tools/fetch_clients.sh"
    return Path(path)
