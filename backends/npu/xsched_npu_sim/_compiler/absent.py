"""Tells a script's own faults from its use of a part of mlir-aie that the simulator lacks."""

from __future__ import annotations

import re
import sys
import traceback
from types import FrameType, ModuleType
from typing import Any

from xsched_npu_sim._compiler.source import is_of_the_design, location
from xsched_npu_sim._errors import DesignError, lacking

_PACKAGE = "xsched_npu_sim."
_STAR_IMPORTS = {"aie.dialects.aie": "object_fifo", "aie.dialects.aiex": "runtime_sequence"}
"""The modules that designs take with `import *`, and a name that shows that they have."""


class AbsentModule(ModuleNotFoundError):
    def __init__(self, name: str) -> None:
        super().__init__(lacking(f"module {name}"), name=name)


def absent_name(error: BaseException) -> DesignError | None:
    """Return the refusal that takes the place of a traceback, if the script used such a name."""
    frames = list(traceback.walk_tb(error.__traceback__))
    own = [(frame, line) for frame, line in frames if _is_the_scripts(frame)]
    if not own:
        return None
    (frame, line), innermost = own[-1], frames[-1][0]
    # What our own code fails to find is not a name that the script asked for.
    is_ours = innermost is not frame and innermost.f_code.co_name != "__getattr__"
    if is_ours and isinstance(error, AttributeError | NameError):
        return None
    what = _what_is_absent(error, frame)
    return DesignError(location(frame.f_code.co_filename, line), lacking(what)) if what else None


def _is_the_scripts(frame: FrameType) -> bool:
    file_name = frame.f_code.co_filename
    return is_of_the_design(file_name) and not file_name.startswith("<frozen")


def _what_is_absent(error: BaseException, frame: FrameType) -> str | None:
    if isinstance(error, AbsentModule):
        return f"module {error.name}"
    if isinstance(error, ImportError) and str(error.name).startswith(_PACKAGE):
        named = re.match(r"cannot import name '(\w+)'", str(error))
        return named and f"{str(error.name).removeprefix(_PACKAGE)}.{named[1]}"
    if isinstance(error, AttributeError) and error.name and _is_ours(error.obj):
        owner = error.obj if isinstance(error.obj, ModuleType | type) else type(error.obj)
        return f"{owner.__name__.removeprefix(_PACKAGE)}.{error.name}"
    if isinstance(error, NameError) and error.name:
        starred = [m for m, sign in _STAR_IMPORTS.items() if _is_ours(frame.f_globals.get(sign))]
        if starred:
            return f"{error.name} in {' or '.join(starred)}, and the script does not define it"
    if isinstance(error, TypeError):
        return _absent_option(str(error), frame)
    return None


def _absent_option(message: str, frame: FrameType) -> str | None:
    called = re.match(r"((\w+)[\w.]*)\(\) got an unexpected keyword argument '(\w+)'", message)
    if not called:
        return None
    function, first_name, option = called.groups()
    modules = (vars(module) for name, module in sys.modules.items() if name.startswith(_PACKAGE))
    spaces = (frame.f_locals, frame.f_globals, *modules)
    meant = next((space[first_name] for space in spaces if first_name in space), None)
    return f"option {option} of {function.removesuffix('.__init__')}" if _is_ours(meant) else None


def _is_ours(item: Any) -> bool:
    home = item.__name__ if isinstance(item, ModuleType) else getattr(item, "__module__", "")
    return str(home).startswith((f"{_PACKAGE}aie", f"{_PACKAGE}pyxrt", f"{_PACKAGE}_compiler"))
