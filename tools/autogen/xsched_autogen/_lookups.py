"""Finds a driver's get-proc-address functions, and the variants that they choose among."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from xsched_autogen._model import Function
from xsched_autogen._names import Names, variables_of
from xsched_autogen._port import Lookup, Versions
from xsched_autogen._table import Table

_LOOKUP = re.compile(r"proc_?addr|function_?addr|get_?proc$|get_?function$|get_?symbol$", re.I)
_USUAL_SUFFIXES = ("_ptsz", "_ptds")
_MAX_SUFFIXES = 16


class Variant(NamedTuple):
    """cuMemcpyAsync_v2_ptsz has the stem cuMemcpyAsync, the number 2 and the suffix _ptsz."""

    stem: str
    number: int
    suffix: str


def variant_of(symbol: str, suffixes: Iterable[str] = ()) -> Variant:
    suffix = next((item for item in (*suffixes, *_USUAL_SUFFIXES) if symbol.endswith(item)), "")
    plain = symbol.removesuffix(suffix)
    numbered = re.fullmatch(r"(\w+)_v(\d{1,4})", plain)
    return Variant(numbered[1], int(numbered[2]), suffix) if numbered else Variant(plain, 1, suffix)


def _texts(function: Function) -> list[str]:
    return [item.name for item in function.parameters if str(item.type.target) == "const char"]


def _with_address(function: Function, name: str) -> Lookup | None:
    if function.returns.target and function.returns.target.kind in ("void", "function"):
        return Lookup(name, None)
    for parameter in function.parameters:
        address = parameter.type.target
        if address and address.target and address.target.kind in ("void", "function"):
            return Lookup(name, parameter.name)
    return None


def guess_lookup(function: Function) -> Lookup | None:
    texts = _texts(function)
    if not _LOOKUP.search(function.name) or len(texts) != 1 or function.variadic:
        return None
    return _with_address(function, texts[0])


def read_lookups(top: Table, names: Names) -> tuple[dict[str, Lookup], Versions]:
    lookups, versions = {}, Versions({}, [])
    for table, function in names.described(top.table("lookup")):
        table.allow("name", "version", "newest", "suffixes", "since")
        lookups[function.name] = _read(table, function, names, versions)
    return lookups, versions


def _read(table: Table, function: Function, names: Names, versions: Versions) -> Lookup:
    def code(owner: Table, key: str, default: str | None = None) -> str:
        return names.expression(owner, key, owner.text(key, default), variables_of(function))

    texts = _texts(function)
    name = table.text("name", texts[0] if len(texts) == 1 else None)
    names.parameter(table, "name", function, name)
    if not (lookup := _with_address(function, name)):
        raise table.error("", f"{function.name} gives back no address")
    since, suffixes = table.table("since"), table.table("suffixes")
    for symbol in since.names():
        versions.since[symbol] = since.number(symbol, 0, 2**31 - 1)
    for suffix in suffixes.names():
        if not re.fullmatch(r"\w+", suffix, re.ASCII):
            raise suffixes.error(suffix, "a suffix is the end of a function's name")
        if suffix not in versions.suffixes:
            versions.suffixes.append(suffix)
    if len(versions.suffixes) > _MAX_SUFFIXES:
        raise table.error("suffixes", f"the limit is {_MAX_SUFFIXES}")
    wanted = "".join(
        f" | (({code(suffixes, suffix)}) ? {2 << versions.suffixes.index(suffix)} : 0)"
        for suffix in suffixes.names()
    )
    version = code(table, "version", "INT64_MAX")
    newest = code(table, "newest", "INT64_MAX")
    return lookup._replace(choice=f"(int64_t)({version}), (int64_t)({newest}), 1{wanted}")
