"""Python's side of tools/launcher/xsched.c, which starts programs for `xsched run`.

A plan is a list of steps, each of three strings that end in NUL: a kind, a name and a value.

    file, folder      a file, or the working folder, that must be as it was (see inputs.py)
    present, absent   the same for a variable
    server            its socket, and a request on which it must have no remark
    set, unset        a variable of the program's
    answered          a variable to set if the server did answer
    job               the variable that gains a word for this job, and the end of that word
    watch             start a watcher, with its FIFO in this folder
    clue              a glob for a library, and the watcher's line if the job has loaded that
    bypass            the same, unless the job has also loaded a shim
    exit              start no program, and end with this status
    end               the last step, whose value is the format's version
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from xsched._base import terminal
from xsched._base.errors import XschedError
from xsched._base.paths import cache_folder
from xsched._launch import inputs

_VERSION = "2"
_LIFE_S = 86400  # as in the launcher. Planning again is what marks the shims as still in use.
_HIDDEN = "XSCHED_HIDDEN_"


class Step(NamedTuple):
    kind: str
    name: str
    value: str = ""


def add_python_path() -> None:
    """The program's PYTHONPATH may hold plugins. It comes last, where it shadows nothing."""
    is_ignored = sys.flags.ignore_environment and not sys.flags.isolated
    folders = os.environ.get("PYTHONPATH" if is_ignored else f"{_HIDDEN}PYTHONPATH", "")
    sys.path += [os.path.abspath(folder) for folder in folders.split(":") if folder]


class _ProgramEnvironment(Mapping[str, str]):
    """Ours, with what the launcher hid put back."""

    def __getitem__(self, name: str) -> str:
        return os.environ[_HIDDEN + name if _HIDDEN + name in list(os.environ) else name]

    def __iter__(self) -> Iterator[str]:
        return (name.removeprefix(_HIDDEN) for name in os.environ)

    def __len__(self) -> int:
        return len(os.environ)


class Planner:
    """Gives a plan to the launcher, when that has started this process."""

    def __init__(self, request: str) -> None:
        output, errors, program, path = request.split(" ", 3)
        self._output, self._path = int(output), path
        self.command = sys.argv[int(program) :]
        """The words that the launcher will start."""
        self.environment = _ProgramEnvironment()
        os.set_inheritable(self._output, False)
        if int(errors) >= 0:
            os.dup2(int(errors), 2)
            os.close(int(errors))

    def finish(self, status: int) -> None:
        """If no plan was delivered, tells the launcher to end with this status."""
        if not os.fstat(self._output).st_size:
            os.write(self._output, _encode([Step("exit", "", str(status))]))

    def deliver(self, steps: list[Step], server: Step | None, is_repeatable: bool) -> None:
        """Hands over the steps, and saves them for later starts. `server` has just been asked."""
        if is_repeatable and self._path and not terminal.has_warned:  # or the user is told again
            with contextlib.suppress(OSError, XschedError):  # then the next start is slow too
                self._keep(_encode([*_conditions(steps), *([server] if server else ()), *steps]))
        os.write(self._output, _encode(steps))

    def _keep(self, plan: bytes) -> None:
        import safer

        (folder := cache_folder() / "plans").mkdir(exist_ok=True)
        with safer.open(folder / Path(self._path).name, "wb", temp_file=True) as file:
            file.write(plan)
        for other in [*folder.iterdir(), *folder.with_name("jobs").glob("*")]:
            if other.stat().st_mtime < time.time() - _LIFE_S:
                other.unlink()


def _conditions(steps: list[Step]) -> Iterator[Step]:
    """Yields what must stay as it is for the steps to be right."""
    inputs.depend_on(*_installation(), *(name for name in os.environ if name.startswith("XSCHED_")))
    paths = [str(item) for item in inputs.declared if isinstance(item, Path)]
    paths += [step.value for step in steps]
    for item, value in inputs.declared.items():
        if isinstance(item, Path):
            yield Step("file", str(item), value or "")
            continue
        if not item.startswith("XSCHED_"):  # on which the plan's name depends
            yield Step("absent", item) if value is None else Step("present", item, value)
        relative = [part for part in (value or "").split(":") if part and part[0] != "/"]
        if any(path.startswith(os.path.abspath(part)) for part in relative for path in paths):
            yield Step("folder", os.getcwd())


def _installation() -> Iterator[Path]:
    """Yields the folders in which a plugin may appear, and the code that made this plan."""
    yield from map(Path, (sys.executable, *sys.path))
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__")
        if file and name.partition(".")[0] not in sys.stdlib_module_names:
            yield Path(file)


def _encode(steps: Iterable[Step]) -> bytes:
    words = [word for step in (*steps, Step("end", "", _VERSION)) for word in step]
    return os.fsencode("\0".join(words) + "\0")
