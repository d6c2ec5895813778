"""Tells a script's own faults from its use of a part of mlir-aie that the simulator lacks."""

from __future__ import annotations

import traceback
from types import ModuleType

from xsched_npu_sim._compiler.source import is_of_the_design, location
from xsched_npu_sim._errors import DesignError


def absent_name(error: BaseException) -> DesignError | None:
    """The refusal that takes the place of a traceback, if the script asked for such a name."""
    frames = traceback.extract_tb(error.__traceback__)
    if not frames or not is_of_the_design(frames[-1].filename):
        return None
    if not isinstance(error, AttributeError) or error.name is None:
        return None
    owner = error.obj if isinstance(error.obj, ModuleType | type) else type(error.obj)
    module = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
    if not module.startswith("xsched_npu_sim."):
        return None
    name = owner.__name__.removeprefix("xsched_npu_sim.")
    place = location(frames[-1].filename, frames[-1].lineno)
    return DesignError(place, f"the simulator's {name} has no {error.name}")
