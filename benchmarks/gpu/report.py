"""The report, which is written a row at a time, so that a run that is cut off loses nothing."""

from __future__ import annotations

import sys
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

OK = "ok"
LONGEST_TEXT = 600


class VerdictError(Exception):
    """Ends a check with another verdict than `ok`, and says why."""

    word: str


class FailedError(VerdictError):
    word = "FAILED"


class SkippedError(VerdictError):
    """The check could not be made, so it shows nothing about xsched."""

    word = "SKIPPED"


class MissedError(VerdictError):
    """The results are right, and a figure is outside its target."""

    word = "MISSED"


class Row(NamedTuple):
    what: str
    verdict: str
    text: str


def check(what: str, function: Callable[..., str], *arguments: object, **options: object) -> Row:
    """Calls a function that returns what it found, or raises a verdict. It raises nothing."""
    try:
        return Row(what, OK, function(*arguments, **options))
    except Exception as error:
        return row_for(what, error)


def row_for(what: str, error: Exception) -> Row:
    if isinstance(error, VerdictError):
        return Row(what, error.word, str(error))
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Row(what, FailedError.word, f"{error!r} at {Path(place.filename).name}:{place.lineno}")


def _cell(text: str) -> str:
    """Makes one harmless line of what may be a program's output."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    text = text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}..."
    return text.replace("|", "/").replace("<", "&lt;")


class Report:
    def __init__(self, path: Path) -> None:
        self._file = path.open("w")
        self._verdicts: Counter[str] = Counter()

    def say(self, text: str) -> None:
        for file in (self._file, sys.stdout):
            print(text, file=file, flush=True)

    def begin_part(self, name: str) -> None:
        self.say(f"\n## {name}\n\n| What | Verdict | Found |\n|---|---|---|")

    def add(self, row: Row) -> None:
        self._verdicts[row.verdict] += 1
        self.say(f"| {' | '.join(map(_cell, row))} |")

    def close(self) -> int:
        """Returns the exit status: 1 if a check failed, or else 2 if one was skipped."""
        counts = ", ".join(f"{count} {verdict}" for verdict, count in self._verdicts.items())
        self.say(f"\n## In all\n\n{counts}.")
        self._file.close()
        return 1 if self._verdicts[FailedError.word] else 2 * (SkippedError.word in self._verdicts)
