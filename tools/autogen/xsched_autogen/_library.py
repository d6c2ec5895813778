"""Reads what a shared library exports."""

import re
from pathlib import Path

from xsched_autogen._errors import AutogenError
from xsched_autogen._model import Library
from xsched_autogen._tools import run_tool

_FUNCTION = re.compile(
    r"^ *\d+: \w+ +\w+ I?FUNC +(?:GLOBAL|WEAK) +(?:DEFAULT|PROTECTED) +(?:\[.*?\] +)?\d+ "
    r"(\w+)(?:@@(\S+))?$",
    re.MULTILINE,
)
_VERSION = re.compile(r"Flags: (?!BASE)\S+ +Index: \d+ +Cnt: \d+ +Name: (\S+)")
_SONAME = re.compile(r"\(SONAME\).*\[(.+)\]")


def read_library(path: Path) -> Library:
    with path.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            raise AutogenError(f"{path} is not a shared library: name the driver's .so file")
    command = ["readelf", "--wide", "--dynamic", "--dyn-syms", "--version-info"]
    listing = run_tool([*command, str(path.absolute())], "binutils")
    soname = _SONAME.search(listing)
    return Library(
        path=path.absolute(),
        soname=soname[1] if soname else path.name,
        functions={name: version or None for name, version in sorted(_FUNCTION.findall(listing))},
        versions=tuple(_VERSION.findall(listing)),
    )
