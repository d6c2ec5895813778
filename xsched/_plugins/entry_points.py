"""Reads entry points. importlib.metadata would add a third to the time that `xsched run` takes."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator

_ENTRY = re.compile(r"(?m)^[ \t]*([^#;=\s][^=\n]*?)\s*=\s*([\w.]+(?:\s*:\s*[\w.]+)?)")


def _metadata_folders() -> Iterator[str]:
    """Of a package that is installed twice, the one that Python would import."""
    seen = set()
    for folder in sys.path:
        with contextlib.suppress(OSError):
            for name in sorted(os.listdir(folder or ".")):
                stem, suffix = os.path.splitext(name)
                package = stem.partition("-")[0].lower()
                if suffix in (".dist-info", ".egg-info") and package not in seen:
                    seen.add(package)
                    yield os.path.join(folder, name)


def entry_points(group: str) -> Iterator[tuple[str, str]]:
    """Each one's name, and its `module` or `module:attribute`."""
    for folder in _metadata_folders():
        path = os.path.join(folder, "entry_points.txt")
        with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            section = f"\n{file.read()}".partition(f"\n[{group}]")[2].partition("\n[")[0]
            for name, target in _ENTRY.findall(section):
                yield name, "".join(target.split())
