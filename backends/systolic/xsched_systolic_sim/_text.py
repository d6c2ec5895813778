"""Reading and writing text files, with errors that name the line."""

from __future__ import annotations

import contextlib
import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import safer

from xsched_systolic_sim._errors import SystolicError

MAX_LINE_CHARACTERS = 1 << 24
MAX_SETTINGS_CHARACTERS = 1 << 26
# A comment, or a spreadsheet's note of its separator. #N/A and #DIV/0! are cells.
_NOT_A_ROW = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])|sep=")


def fault(path: Path, line: int, cause: str) -> SystolicError:
    return SystolicError(f"{path}, line {line}: {cause}")


def quote(text: object) -> str:
    """Users' text, short and safe to print."""
    shown = repr(text)
    return shown if len(shown) <= 48 else f"{shown[:45]}..."


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
            if "\0" in line:
                raise fault(path, number, "this is not UTF-8 text: save the file as UTF-8")
            if len(line) == MAX_LINE_CHARACTERS:
                raise fault(path, number, f"a line has under {MAX_LINE_CHARACTERS} characters")
            yield number, line.rstrip("\n")


def read_settings(path: Path) -> str:
    lines, size = [], 0
    for number, line in read_lines(path):
        size += len(line) + 1
        if size > MAX_SETTINGS_CHARACTERS:
            raise fault(path, number, f"the file is over {MAX_SETTINGS_CHARACTERS} characters")
        lines.append(line)
    return "\n".join(lines)


def read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row that has any, without the empty ones at its end."""
    for number, line in read_lines(path):
        if _NOT_A_ROW.match(line):
            continue
        # A comma wins a tie only if nothing else is there: 1,5;2 has a decimal comma.
        separator = max(";|,\t", key=lambda c: line.count(c) * (1 if c in ",\t" else 2))
        if separator not in line:
            separator, line = " ", line.strip()
        try:
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error as error:
            raise fault(path, number, str(error)) from None
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def whole_number(cell: str) -> int | None:
    """The value of 12, +12, 12.0 or 1.2e1. Not of 12.000, which may mean twelve thousand."""
    with contextlib.suppress(ValueError):
        value = float(cell.replace("\N{MINUS SIGN}", "-"))
        if value.is_integer() and not (value and cell.endswith(".000")):
            return int(value)
    return None


def write_files(contents: Mapping[Path, Iterable[bytes]]) -> None:
    """Replace the files only once all of them are written."""
    with contextlib.ExitStack() as stack:
        for path, chunks in contents.items():
            draft = f"{path.resolve()}.{os.getpid()}"
            is_plain = path.is_file() or not path.exists()  # and not a pipe or a device
            file: Any = stack.enter_context(
                safer.open(path, "wb", make_parents=True, temp_file=draft, enabled=is_plain)
            )
            file.writelines(chunks)
            file.flush()
