"""Helpers for designs and for their host scripts."""

import importlib
from typing import Any

from xsched_npu_sim._errors import lacking

has_xrt = True

# These are loaded when they are asked for, so that a script pays only for what it uses.
_HOMES = {
    "utils.hostruntime": (
        "DefaultNPURuntime",
        "HostRuntime",
        "NPUKernel",
        "cleanup_npu_runtime",
        "ensure_current_device",
        "get_current_device",
        "set_current_device",
    ),
    "utils.tensors": (
        "Tensor",
        "arange",
        "ceildiv",
        "full",
        "ones",
        "rand",
        "randint",
        "tensor",
        "zeros",
        "zeros_like",
    ),
    "utils.trace.config": ("TraceConfig",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"xsched_npu_sim.aie.{home}"), name)
    raise AttributeError(lacking(f"aie.utils.{name}"))
