"""Builds the simulated devices' shims, which are the same on every machine, into the package.

tools/build_native.py calls it with the plugins' modules, which have no entry points yet.
"""

import importlib
import os
import shutil
import tempfile
from collections.abc import Iterable

from xsched import build
from xsched._launch import store


def prebuild(plugins: Iterable[str]) -> None:
    build.library_folder = f"$ORIGIN/{os.path.relpath(build.LIBRARY.parent, store.PREBUILT / '*')}"
    modules = map(importlib.import_module, plugins)
    offers = [item.xsched_platforms() for item in modules if hasattr(item, "xsched_platforms")]
    simulated = [platform for offer in offers for platform in offer if platform.simulated]
    current = set()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XSCHED_CACHE_DIR"] = cache
        for entry in (shim.path.parent for platform in simulated for shim in platform.shims()):
            current.add(prebuilt := store.prebuilt(entry.name))
            if not prebuilt.exists():
                shutil.copytree(entry, prebuilt, ignore=store.NO_SOURCES)
    for outdated in set(store.PREBUILT.iterdir()) - current:
        shutil.rmtree(outdated)
