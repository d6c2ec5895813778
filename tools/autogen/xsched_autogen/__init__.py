"""Reads a driver's headers and library, and generates the shim that schedules its programs.

`xsched run` imports this package on every start, so each function loads what it needs when called.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from xsched_autogen._errors import AutogenError
from xsched_autogen._model import Function, Generated, Header, Library, Parameter, Recipe, Type
from xsched_autogen._record import RECORD, read_record

__all__ = [
    "RECORD",
    "AutogenError",
    "Function",
    "Generated",
    "Header",
    "Library",
    "Parameter",
    "Recipe",
    "Type",
    "declarations",
    "generate",
    "generator_files",
    "merge_headers",
    "parse_header",
    "read_library",
    "read_record",
    "render",
]


def merge_headers(
    directory: Path, exclude: Iterable[str] = (), include_dirs: Iterable[Path] = ()
) -> str:
    """The folder's .h files as one, in dependency order, without those that match a glob."""
    from xsched_autogen import _merge

    return _merge.merge_headers(directory, list(exclude), list(include_dirs))


def parse_header(
    *paths: Path, include_dirs: Iterable[Path] = (), defines: Iterable[str] = ()
) -> Header:
    """What a C file sees that includes these headers. A define is `NAME` or `NAME=VALUE`."""
    from xsched_autogen import _header

    flags = [f"-I{folder}" for folder in include_dirs] + [f"-D{define}" for define in defines]
    return _header.parse_header(paths, flags)


def declarations(header: Path, names: Iterable[str], flags: Iterable[str] = ()) -> str:
    """Returns, for cffi, these functions, types and constants, with the types that they use.

    Handles become integers. `flags` are for the preprocessor.
    """
    from xsched_autogen import _declarations

    return _declarations.declarations(header, list(names), list(flags))


def read_library(path: Path) -> Library:
    """A shared library's SONAME and functions. It is read, not loaded."""
    from xsched_autogen import _library

    return _library.read_library(path)


def render(template: Path, **values: object) -> str:
    """Fill a Jinja template, in which an undefined name is an error.

    It may import "macros.j2", and use the filter `c_string`.
    """
    from xsched_autogen import _render

    return _render.render(template, values)


def generate(recipe: Recipe, driver: Path, intercept: Path, root: Path | None = None) -> Generated:
    """The text of a shim's two generated files, which are to be saved at these paths.

    Files under `root` include each other by relative paths, so that it can be moved.
    """
    from xsched_autogen import _shim

    return _shim.generate(recipe, driver, intercept, (root or driver.parent).absolute())


def generator_files() -> list[Path]:
    """The generator's own sources: inputs to the cache key of whatever it generates."""
    package = Path(__file__).parent
    return sorted([*package.glob("*.py"), *package.glob("templates/*.j2")])
