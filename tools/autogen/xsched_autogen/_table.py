"""Reads a TOML table whose keys are known, with errors that say where the mistake is."""

from __future__ import annotations

import difflib
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from xsched_autogen._errors import AutogenError

MAX_BYTES = 256 << 10


def nearest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    lowered = {item.lower(): item for item in sorted(known)}
    best = difflib.get_close_matches(name.lower()[:100], lowered, n=1, cutoff=0)
    return f"; the nearest is {lowered[best[0]]}" if best else ""


class Table:
    def __init__(self, values: dict[str, Any], file: str, path: str = "") -> None:
        self._values = values
        self._file = file
        self._path = path

    @classmethod
    def load(cls, path: Path) -> Table:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise AutogenError(f"{path} is larger than the limit of {MAX_BYTES >> 10} KB")
        try:
            return cls(tomllib.loads(data.decode("utf-8-sig")), str(path))
        except UnicodeDecodeError:
            raise AutogenError(f"{path} is not UTF-8 text: save it as that") from None
        except ValueError as error:
            raise AutogenError(f"{path} is not valid TOML: {error}") from None
        except RecursionError:
            raise AutogenError(f"{path} is nested too deeply") from None

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def names(self) -> list[str]:
        return list(self._values)

    def _dotted(self, key: str) -> str:
        return ".".join(part for part in (self._path, key) if part)

    def error(self, key: str, message: str) -> AutogenError:
        line = ": ".join(part for part in (self._file, self._dotted(key), message) if part)
        return AutogenError("".join(char if char.isprintable() else "?" for char in line))

    def allow(self, *keys: str) -> Table:
        for key in self._values:
            if key not in keys:
                raise self.error(key, f"there is no such key{nearest(key, keys)}")
        return self

    def text(self, key: str, default: str | None = None) -> str:
        """A string, or a number or truth value as C spells it."""
        value = self._values.get(key, default)
        if value is None:
            raise self.error(key, "this key is required")
        return self._as_text(key, value)

    def _as_text(self, key: str, value: object) -> str:
        if isinstance(value, int):
            return str(int(value))
        if not isinstance(value, str) or not value.strip():
            raise self.error(key, "expected text in quotes")
        return value.strip()

    def texts(self, key: str) -> list[str]:
        """A list of strings, or one alone."""
        value = self._values.get(key, [])
        return [
            self._as_text(key, item) for item in (value if isinstance(value, list) else [value])
        ]

    def number(self, key: str, lowest: int, highest: int) -> int:
        """0 if the key is missing."""
        value = self._values.get(key, 0)
        if key in self and (type(value) is not int or not lowest <= value <= highest):
            raise self.error(key, f"give a whole number from {lowest} to {highest}")
        return int(value)

    def flag(self, key: str, *, default: bool) -> bool:
        value = self._values.get(key, default)
        if not isinstance(value, bool):
            raise self.error(key, "expected true or false")
        return value

    def table(self, key: str) -> Table:
        value = self._values.get(key, {})
        if not isinstance(value, dict):
            raise self.error(key, f"expected a table, as in [{self._dotted(key)}]")
        return Table(value, self._file, self._dotted(key))

    def tables(self, key: str) -> list[Table]:
        items = self._values.get(key, [])
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise self.error(key, f"expected tables, as in [[{self._dotted(key)}]]")
        return [Table(item, self._file, f"{key}[{index}]") for index, item in enumerate(items)]

    def flattened(self) -> Table:
        """With `a.b = 1` as the one key "a.b", as it would be had it been quoted."""
        values: dict[str, Any] = {}
        for key, value in self._values.items():
            if isinstance(value, dict):
                inner = self.table(key).flattened()._values
                values |= {f"{key}.{name}": item for name, item in inner.items()}
            else:
                values[key] = value
        return Table(values, self._file, self._path)
