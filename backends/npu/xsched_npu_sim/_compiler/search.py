"""Finds the C++ behind a kernel that a design names only by its function and object file."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from xsched_npu_sim._compiler import gcc
from xsched_npu_sim._compiler.source import mistake

_SUFFIXES = (".cc", ".cpp", ".c")


class Found(NamedTuple):
    path: Path
    content: bytes
    """The object file."""


class Search(NamedTuple):
    folders: Sequence[Path] = (Path(),)
    sources: Sequence[Path] = ()
    flags: Sequence[str] = ()

    def find(self, function: str, object_file: str, generation: str) -> Found | None:
        """A file that is named like the object file must have the function. Others may."""
        for path, certain in self._candidates(function, object_file):
            content = gcc.compile_source(path, generation, self.flags)
            if function in gcc.functions_in(content, str(path)):
                return Found(path, content)
            if certain:
                raise mistake(
                    f'{path} has no extern "C" function named {function!r}: '
                    "does it need --cflags, such as -DBIT_WIDTH=16?"
                )
        return None

    def _candidates(self, function: str, object_file: str) -> Iterator[tuple[Path, bool]]:
        yield from ((path, False) for path in self.sources)
        stem = Path(object_file).name.partition(".")[0]
        named = [folder / f"{stem}{suffix}" for folder in self.folders for suffix in _SUFFIXES]
        yield from (
            (path, True) for path in [*self.sources, *named] if stem == path.stem and path.is_file()
        )
        mention = re.compile(rb"\b%b\s*\(" % re.escape(function.encode()))
        for folder in self.folders:
            for path in sorted(folder.glob("*.cc")):
                if mention.search(path.read_bytes()):
                    yield path, False


_in_use: ContextVar[Search | None] = ContextVar("search", default=None)


def current() -> Search:
    return _in_use.get() or Search()


@contextlib.contextmanager
def using(search: Search) -> Iterator[None]:
    token = _in_use.set(search)
    try:
        yield
    finally:
        _in_use.reset(token)
