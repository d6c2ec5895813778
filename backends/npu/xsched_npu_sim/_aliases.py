"""Makes `import aie...` and `import pyxrt` give the simulator's modules."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Upstream has moved its modules about. Each name on the left gives the module on the right.
_MOVED = {
    "aie.dialects.arith": "aie.extras.dialects.ext.arith",
    "aie.dialects.memref": "aie.extras.dialects.ext.memref",
    "aie.extras.dialects.arith": "aie.extras.dialects.ext.arith",
    "aie.extras.dialects.func": "aie.extras.dialects.ext.func",
    "aie.extras.dialects.memref": "aie.extras.dialects.ext.memref",
    "aie.extras.dialects.scf": "aie.extras.dialects.ext.scf",
    "aie.helpers.dialects.func": "aie.helpers.dialects.ext.func",
    "aie.helpers.dialects.scf": "aie.helpers.dialects.ext.scf",
    "aie.helpers.taplib.tap": "aie.helpers.taplib",
    "aie.helpers.taplib.tas": "aie.helpers.taplib",
    "aie.helpers.taplib.tensortiler2d": "aie.helpers.taplib",
    "aie.iron.buffer": "aie.iron.worker",
    "aie.iron.dataflow.objectfifo": "aie.iron.dataflow",
    "aie.iron.device.device": "aie.iron.device",
    "aie.iron.device.tile": "aie.iron.device",
    "aie.iron.globalbuffer": "aie.iron.worker",
    "aie.iron.localbuffer": "aie.iron.worker",
    "aie.utils.npukernel": "aie.utils.hostruntime",
    "aie.utils.trace.config": "aie.utils.trace",
    "aie.utils.trace.events": "aie.utils.trace",
}
_TRACE_PARSERS = ("aie.extras.util", "aie.utils.trace.parse")
"""What upstream's own decoder of traces imports first."""


class _Aliases(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name.partition(".")[0] not in ("aie", "pyxrt"):
            return None
        if name not in _MOVED and importlib.util.find_spec(f"{__package__}.{name}") is None:
            advice = ", since it reads no MLIR: decode a trace with `xsched npu trace`"
            message = f"the NPU simulator has no module {name}{advice * (name in _TRACE_PARSERS)}"
            raise ModuleNotFoundError(message, name=name)
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = _ours(module.__name__)


def _ours(name: str) -> ModuleType:
    module = importlib.import_module(f"{__package__}.{_MOVED.get(name, name)}")
    for moved in _MOVED:
        parent, _, child = moved.rpartition(".")
        if parent == name:
            vars(module).setdefault("__path__", [])  # upstream's is a package
            setattr(module, child, _ours(moved))
    return module


_ALIASES = _Aliases()


def install_aliases() -> None:
    """Make `import aie...` and `import pyxrt` give the simulator's modules in this process."""
    if _ALIASES not in sys.meta_path:
        sys.meta_path.insert(0, _ALIASES)
