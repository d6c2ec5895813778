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
    name: str
    content: bytes
    """An archive of object files."""


class Search(NamedTuple):
    folders: Sequence[Path] = (Path(),)
    sources: Sequence[Path] = ()
    flags: Sequence[str] = ()
    objects: Sequence[Path] = ()

    def object_named(self, name: str) -> Path | None:
        return next((path for path in self.objects if path.name == Path(name).name), None)

    def find(self, function: str, object_file: str, generation: str) -> Found | None:
        """A file that is named like the object file must have the function. Others may."""
        stem = Path(object_file).name.partition(".")[0]
        for paths in self._candidates(function, stem):
            objects = tuple(gcc.compile_source(path, generation, self.flags) for path in paths)
            found = Found(", ".join(map(str, paths)), gcc.archive(objects))
            if function in gcc.functions_in(found.content, found.name):
                return found
            if any(path.stem == stem for path in paths):
                raise mistake(
                    f'{found.name} has no extern "C" function named {function!r}: '
                    "does it need --cflags, such as -DBIT_WIDTH=16?"
                )
        return None

    def _candidates(self, function: str, stem: str) -> Iterator[Sequence[Path]]:
        if self.sources:
            yield self.sources
        named = [folder / f"{stem}{suffix}" for folder in self.folders for suffix in _SUFFIXES]
        yield from ([path] for path in named if path.is_file())
        mention = re.compile(rb"\b%b\s*\(" % re.escape(function.encode()))
        others = [path for folder in self.folders for path in sorted(folder.glob("*.cc"))]
        yield from (
            [path] for path in others if path.is_file() and mention.search(path.read_bytes())
        )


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
