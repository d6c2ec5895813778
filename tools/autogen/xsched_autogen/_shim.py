"""Generates a shim: driver.h for its hand-written part, and the file of wrappers."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from xsched_autogen._description import load, read_port, table_members
from xsched_autogen._errors import AutogenError
from xsched_autogen._function_tables import handovers, read_tables
from xsched_autogen._header import parse_header
from xsched_autogen._library import read_library
from xsched_autogen._lookups import guess_lookup, variant_of
from xsched_autogen._model import Function, Generated, Header, Library, Recipe
from xsched_autogen._port import Lookup, Port, Versions
from xsched_autogen._render import TEMPLATES, render
from xsched_autogen._table import nearest


class Wrapper(NamedTuple):
    function: Function
    handler: str
    exported: bool
    """If not, programs can reach it only through a get-proc-address function or a table."""
    lookup: Lookup | None
    has_variants: bool
    """Asked for this name, the driver may return a function with another signature."""


def generate(recipe: Recipe, driver: Path, intercept: Path, root: Path) -> Generated:
    flags = [f"-I{folder}" for folder in recipe.include_dirs]
    header = parse_header([recipe.header], flags + [f"-D{item}" for item in recipe.defines])
    description = load(recipe.port) if recipe.port else None
    members = table_members(description, header) if description else []
    if description and "dispatch" in description:
        if recipe.library:
            raise description.error("dispatch", "this describes a layer, which takes no library")
        members = list(header.functions)
    if recipe.library:
        library = read_library(recipe.library)
    elif members:
        library = Library(Path(), f"libxsched_{recipe.platform}.so", tuple(members))
    else:
        raise AutogenError("a shim needs the driver's library, or a description with a table")
    wrappers, left_out = _choose(recipe, header, library)
    tables = read_tables(description, header) if description else []
    methods = {item.name: item for table in tables for item in table.functions.values()}
    header = header._replace(functions=header.functions | methods)
    for name, function in methods.items():
        handler = _handler(name, recipe.prefix, header)
        wrappers.append(Wrapper(function, handler, False, guess_lookup(function), False))
    wrappers.sort(key=lambda wrapper: wrapper.function.name)
    symbols = dict.fromkeys(wrapper.function.name for wrapper in wrappers)
    port = Port("0", [], None, {})
    if recipe.port and description:
        port = read_port(description, recipe.port.parent, header, symbols)
    values: dict[str, object] = {
        "platform": recipe.platform,
        "library": library if recipe.library else None,
        "members": members,
        "wrappers": wrappers,
        "port": port,
        "tables": tables,
        "handovers": {item.function.name: handovers(item.function, tables) for item in wrappers},
        "variants": {symbol: _variant_row(symbol, port.versions) for symbol in symbols},
        "defines": [(*item.split("=", 1), "1")[:2] for item in recipe.defines],
        "header": _include(recipe.header, driver, root),
        "driver": _include(driver, intercept, Path("/")),
        "includes": [_include(path, intercept, root) for path in port.includes],
        "aliases": {
            _handler(name, recipe.prefix, header): _handler(symbol, recipe.prefix, header)
            for name, symbol in sorted(header.renames.items())
            if symbol in symbols and name not in symbols and name.startswith(recipe.prefix)
        },
        "renames": {
            name: symbol
            for name, symbol in sorted(header.renames.items())
            if symbol in symbols and name not in symbols
        },
    }
    return Generated(
        driver=render(TEMPLATES / ("layer.h.j2" if port.dispatch else "driver.h.j2"), values),
        intercept=render(TEMPLATES / ("layer.j2" if port.dispatch else "intercept.j2"), values),
        soname=library.soname,
        wrapped=[wrapper.function.name for wrapper in wrappers if wrapper.exported] + [*methods],
        left_out=left_out,
        schedules=port.schedules,
        max_level=port.queues.max_level if port.queues else 1,
        bypassed_by=description.texts("bypassed_by") if description else [],
    )


def _include(path: Path, includer: Path, root: Path) -> str:
    """Relative within `root`, which moves as a whole when a plugin is installed."""
    path, folder = Path(os.path.abspath(path)), Path(os.path.abspath(includer.parent))
    together = path.is_relative_to(root) and folder.is_relative_to(root)
    text = os.path.relpath(path, folder) if together else str(path)
    if re.search(r'["\n\r]', text):
        raise AutogenError(f"C cannot include a path with a quote or a line break: {text!r}")
    return text


def _handler(name: str, prefix: str, header: Header) -> str:
    """XFlush for clFlush, unless the header has a use for that name, as it does with Xlib."""
    handler = "X" + name.removeprefix(prefix)
    is_taken = handler in header.functions or handler in header.constants
    return f"X_{name}" if is_taken else handler


def _variant_row(symbol: str, versions: Versions) -> tuple[str, int, int, int]:
    """Its stem, its number, its suffix's bit, and its first version or else -1."""
    stem, number, suffix = variant_of(symbol, versions.suffixes)
    bit = 2 << versions.suffixes.index(suffix) if suffix in versions.suffixes else int(not suffix)
    return stem, number, bit, versions.since.get(symbol.removesuffix(suffix), -(number > 1))


def _why_left_out(function: Function, *, exported: bool, has_lookup: bool) -> str | None:
    if function.inline and not exported:
        return "the header defines it, so calls never reach the library"
    if not exported:
        found = ", so it is caught only through get-proc-address" if has_lookup else ""
        return f"the library does not export it{found}"
    if function.variadic and platform.machine() != "x86_64":
        return "it is variadic, and those are wrapped only on x86-64"
    return None


def _choose(
    recipe: Recipe, header: Header, library: Library
) -> tuple[list[Wrapper], dict[str, str]]:
    prefix = recipe.prefix
    declared = [item for name, item in sorted(header.functions.items()) if name.startswith(prefix)]
    # In C before C23, `f()` may take anything. Like `...`, that is passed on without a look.
    declared = [f if f.prototyped else f._replace(variadic=True) for f in declared]
    if not any(function.name in library.functions for function in declared):
        raise AutogenError(_nothing_to_wrap(recipe, declared, header, library))
    has_lookup = any(guess_lookup(item) for item in declared if item.name in library.functions)
    stems = {stem for name in library.functions if (stem := variant_of(name).stem) != name}
    wrappers, left_out = [], {}
    for function in declared:
        name = function.name
        exported = name in library.functions
        if why := _why_left_out(function, exported=exported, has_lookup=has_lookup):
            left_out[name] = why
        if not why or (has_lookup and not function.inline and not function.variadic):
            has_variants = name in header.renames or name in stems
            handler = _handler(name, prefix, header)
            wrappers.append(
                Wrapper(function, handler, exported, guess_lookup(function), has_variants)
            )
    for name in library.functions:
        if name.startswith(prefix) and name not in header.functions:
            left_out[name] = "the header does not declare it"
    return wrappers, left_out


def _nothing_to_wrap(
    recipe: Recipe, declared: Sequence[Function], header: Header, library: Library
) -> str:
    if declared:
        source = recipe.library or "the table"
        return f"{source} exports none of the {recipe.prefix} functions of {recipe.header}"
    shared = [name for name in library.functions if name in header.functions]
    hint = nearest(recipe.prefix, {name[: len(recipe.prefix)] for name in shared})
    return f"{recipe.header} declares no function with the prefix {recipe.prefix}{hint}"
