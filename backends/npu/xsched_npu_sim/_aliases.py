"""Makes `import aie...` and `import pyxrt` give the simulator's modules."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from xsched_npu_sim._compiler.absent import AbsentModule

# Upstream has moved its modules about. Each name on the left gives the module on the right.
_MOVED = {
    "aie.dialects._aie_enum_gen": "aie.dialects._enums",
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
    "aie.iron.compile": "aie.utils.compile.jit",
    "aie.iron.dataflow.cascadeflow": "aie.iron.dataflow.flow",
    "aie.iron.device.device": "aie.iron.device",
    "aie.iron.device.tile": "aie.iron.device",
    "aie.iron.globalbuffer": "aie.iron.buffer",
    "aie.iron.hostruntime": "aie.utils.jit",
    "aie.iron.localbuffer": "aie.iron.buffer",
    "aie.iron.scratchpad_parameter": "aie.iron.runtime",
    "aie.utils.callabledesign": "aie.utils.jit",
    "aie.utils.hostruntime.tensor_class": "aie.utils.tensors",
    "aie.utils.npukernel": "aie.utils.hostruntime.hostruntime",
    "aie.utils.tensor_factory": "aie.utils.tensors",
    "aie.utils.trace_events_enum": "aie.utils.trace.events",
    **{
        f"{package}.{part}": package
        for package, parts in {
            "aie.iron.kernels": "activation conv eltwise linalg reduce vision",
            "aie.iron.runtime": "data dmataskhandle endpoint runtime taskgroup",
            "aie.utils.compile": "utils",
            "aie.utils.compile.jit": "compilabledesign context markers",
        }.items()
        for part in parts.split()
    },
}


class _Aliases(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name.partition(".")[0] not in ("aie", "pyxrt"):
            return None
        if name not in _MOVED and not _exists(name):
            raise AbsentModule(name)
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = _ours(module.__name__)


def _exists(name: str) -> bool:
    try:
        return importlib.util.find_spec(f"{__package__}.{name}") is not None
    except ModuleNotFoundError:  # its parent is one that has moved
        return False


def _ours(name: str) -> ModuleType:
    module = importlib.import_module(f"{__package__}.{_MOVED.get(name, name)}")
    vars(module).setdefault("__path__", [])  # upstream's may be a package
    for moved, home in _MOVED.items():
        parent, _, child = moved.rpartition(".")
        # `from parent import child` looks for an attribute, and then only under our own name.
        if parent == name:
            setattr(module, child, module if home == name else _ours(moved))
    return module


_ALIASES = _Aliases()


def install_aliases() -> None:
    """Make `import aie...` and `import pyxrt` give the simulator's modules in this process."""
    if _ALIASES not in sys.meta_path:
        sys.meta_path.insert(0, _ALIASES)
