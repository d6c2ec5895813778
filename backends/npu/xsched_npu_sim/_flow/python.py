"""What `import aie` and `import pyxrt` do first in a script that a Makefile runs."""

from __future__ import annotations

import importlib
import sys
from types import TracebackType

from xsched_npu_sim._aliases import install_aliases
from xsched_npu_sim._compiler.absent import absent_name
from xsched_npu_sim._compiler.builder import Module
from xsched_npu_sim._errors import NpuError


def take_over(name: str) -> None:
    Module.for_aiecc = True
    sys.excepthook = _report
    install_aliases()
    del sys.modules[name]
    importlib.import_module(name)


def _report(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
    """A fault in the script's own code keeps its traceback."""
    error = absent_name(error) or error
    if isinstance(error, NpuError):
        print(f"npu: {error}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, frames)
