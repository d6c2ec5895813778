"""MLIR's vector dialect. Designs import it, and it is refused only where they use it."""

from typing import Any

from xsched_npu_sim._compiler.source import not_simulated


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return not_simulated(f"vector.{name}: write a C++ kernel")
