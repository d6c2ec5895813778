"""Reads what a shared library exports."""

import re
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from xsched_autogen._errors import AutogenError
from xsched_autogen._model import Library

_VERSYM_HIDDEN = 0x8000  # an old version of a symbol, which no new program links to
_FUNCTIONS = ("STT_FUNC", "STT_LOOS")  # the second is GNU's IFUNC


def read_library(path: Path) -> Library:
    if not path.is_file():
        cure = "give the library's path; `ldconfig -p` lists those that are installed"
        raise AutogenError(f"{path} is not a file: {cure}")
    with path.open("rb") as file:
        try:
            return _read(path, ELFFile(file))
        except (ELFError, ValueError, OverflowError):
            cure = "name the driver's .so file"
            raise AutogenError(f"{path} is not a shared library: {cure}") from None


def _read(path: Path, elf: ELFFile) -> Library:
    def section(kind: str) -> Any:
        return next(elf.iter_sections(kind), None)

    dynamic, symbols = section("SHT_DYNAMIC"), section("SHT_DYNSYM")
    indices = section("SHT_GNU_versym")
    if dynamic is None or symbols is None:
        raise ELFError
    functions = set()
    for number, symbol in enumerate(symbols.iter_symbols()):
        if _is_exported_function(symbol):
            index = indices.get_symbol(number)["ndx"] if indices else None
            if not (isinstance(index, int) and index & _VERSYM_HIDDEN):
                functions.add(symbol.name)
    return Library(
        path=path.absolute(),
        soname=next((tag.soname for tag in dynamic.iter_tags("DT_SONAME")), path.name),
        functions=tuple(sorted(functions)),
    )


def _is_exported_function(symbol: Any) -> bool:
    return (
        symbol["st_info"]["type"] in _FUNCTIONS
        and symbol["st_info"]["bind"] in ("STB_GLOBAL", "STB_WEAK")
        and symbol["st_other"]["visibility"] in ("STV_DEFAULT", "STV_PROTECTED")
        and isinstance(symbol["st_shndx"], int)
        and re.fullmatch(r"\w+", symbol.name, re.ASCII) is not None  # it goes into generated C
    )
