"""Traces an error in a merged header back to the header that it came from."""

import re
from pathlib import Path

from xsched_autogen._errors import AutogenError
from xsched_autogen._merge import BANNER

_PLACE = re.compile(r"(.+?):(\d+):(?:\d+:)? ")
_MARKER = re.compile(r"/\* ---- (end of )?(.+) ---- \*/")
_CXX = re.compile(
    r'\s*(?:#\s*include\s*[<"](?:\w+|.*\.hpp)[>"]|(?:namespace|class|using)\s+\w|template\s*<)'
    r'|\s*extern\s+"C|.*\w::\w'
)


def blame(error: AutogenError) -> AutogenError:
    place = _PLACE.match(message := str(error))
    if not place or not Path(place[1]).is_file():
        return error
    text = Path(place[1]).read_text(errors="replace")
    lines = text.split("\n")[: int(place[2])]
    is_cxx = _CXX.match(lines[-1] if lines else "")
    parts: list[str] = []
    for marker in filter(None, map(_MARKER.fullmatch, lines if text.startswith(BANNER) else ())):
        parts = parts[:-1] if marker[1] else [*parts, marker[2]]
    if not parts:
        return (
            AutogenError(f"{place[1]} is C++, and only C can be read: {message}")
            if is_cxx
            else error
        )
    if is_cxx:
        cure = f"merge again with `-e {parts[-1]}`"
        return AutogenError(f"{parts[-1]} is C++, and only C can be read: {cure} ({message})")
    return AutogenError(f"{parts[-1]} cannot be read as C ({message})")
