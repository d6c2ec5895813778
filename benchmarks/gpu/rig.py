"""What a part runs its programs with: a server of its own, a deadline, and the log."""

from __future__ import annotations

import contextlib
import math
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchmarks.gpu.report import FailedError, SkippedError

ROOT = Path(__file__).parents[2]
XSCHED = Path(sys.executable).with_name("xsched")
LOGGED_CHARACTERS = 4000
# A process that is stuck in a driver may outlast SIGKILL.
DYING_S = 3
POLL_S = 0.02
T = TypeVar("T")
interrupted = threading.Event()
"""Set at Ctrl-C, so that every thread ends its programs."""


class Output(NamedTuple):
    stdout: str
    stderr: str


class Program:
    """A running command. It writes to files, so that no child of its can keep us waiting."""

    def __init__(self, rig: Rig, command: list[str], variables: dict[str, str]) -> None:
        self._rig, self._began = rig, time.monotonic()
        self._files = [Path(tempfile.mkdtemp(dir=rig.folder), name) for name in Output._fields]
        with self._files[0].open("w") as stdout, self._files[1].open("w") as stderr:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                bufsize=0,
                cwd=rig.folder,
                env=rig.variables | variables,
                start_new_session=True,
            )

    def _output(self) -> Output:
        return Output(*(file.read_text(errors="replace") for file in self._files))

    def line(self, number: int) -> str | None:
        """Waits for a line of its stdout, counted from 0. Gives None if it ends well before."""
        while True:
            has_ended = self.process.poll() is not None
            if len(lines := self._output().stdout.split("\n")) > number + 1:
                return lines[number]
            if has_ended:
                self.finish()
                return None
            self._rig.check_time()
            time.sleep(POLL_S)

    def send_line(self) -> None:
        self.process.stdin.write(b"\n")

    def finish(self, limit_s: float = math.inf) -> Output:
        """Waits for it to end well."""
        while (status := self.process.poll()) is None:
            self._rig.check_time()
            if time.monotonic() > self._began + limit_s:
                raise FailedError(f"it did not end in {limit_s:.0f} s")
            time.sleep(POLL_S)
        output = self._output()
        if status:
            raise FailedError(f"status {status}: {(output.stderr or output.stdout).strip()[-200:]}")
        return output

    def end(self) -> None:
        """Ends whatever is left of it, and logs it."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(DYING_S)
        self.process.stdin.close()
        ending = f"status {self.process.returncode} after {time.monotonic() - self._began:.1f} s"
        texts = "".join(text[-LOGGED_CHARACTERS:] for text in self._output())
        with self._rig.log.open("a") as log:
            log.write(f"\n$ {shlex.join(self.process.args)}\n[{ending}]\n{texts}")


@dataclass
class Rig:
    api: str
    folder: Path
    log: Path
    variables: dict[str, str]
    deadline: float
    is_cut_short: bool = False
    """The deadline is the whole run's, so reaching it is no sign of a hang."""
    _found: dict[tuple[str, str], object] = field(default_factory=dict)

    def check_time(self) -> None:
        if time.monotonic() < self.deadline and not interrupted.is_set():
            return
        if self.is_cut_short or interrupted.is_set():
            raise SkippedError("the run's time is up")
        raise FailedError("the part's time is up")

    @contextlib.contextmanager
    def apart(self) -> Iterator[Rig]:
        """Gives a rig with another server, so that its programs have no rival among this one's."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        own = {"XSCHED_SOCKET": f"{folder}/socket", "XSCHED_STATE_DIR": str(folder)}
        try:
            yield replace(self, variables=self.variables | own)
        finally:
            if (folder / "socket").exists():
                command, variables = [XSCHED, "server", "--stop"], self.variables | own
                with contextlib.suppress(subprocess.TimeoutExpired):
                    subprocess.run(command, env=variables, capture_output=True, timeout=DYING_S)

    @contextlib.contextmanager
    def start(self, *command: object, **variables: str) -> Iterator[Program]:
        self.check_time()
        try:
            program = Program(self, list(map(str, command)), variables)
        except FileNotFoundError:
            raise SkippedError(f"{command[0]} is missing") from None
        try:
            yield program
        finally:
            program.end()

    def run(self, *command: object, limit_s: float = math.inf, **variables: str) -> Output:
        with self.start(*command, **variables) as program:
            return program.finish(limit_s)

    def under(self, *options: str) -> list[str]:
        """Gives the words that schedule a command."""
        return [str(XSCHED), "run", f"--platform={self.api}", *options, "--"]

    def once(self, name: str, find: Callable[[], T]) -> T:
        """Remembers a finding for the later parts of this API."""
        if (self.api, name) not in self._found:
            self._found[self.api, name] = find()
        return self._found[self.api, name]

    def together(self, *jobs: Callable[[Rig], T]) -> Iterator[T]:
        """Runs jobs at once, each with a server of its own, and gives their results in order."""

        def run_apart(job: Callable[[Rig], T]) -> T:
            with self.apart() as rig:
                return job(rig)

        with ThreadPoolExecutor(len(jobs)) as pool:
            yield from pool.map(run_apart, jobs)
