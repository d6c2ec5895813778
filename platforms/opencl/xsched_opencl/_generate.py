"""Decides what the shim does with each function of the OpenCL headers, and renders its C."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

import xsched_autogen as autogen
from xsched_autogen import Function

SHIM = Path(__file__).with_name("shim")
# They only order work, and may wait on something outside OpenCL.
_NO_WORK = ("clEnqueueWaitSemaphores", "clEnqueueSignalSemaphores")


class Enqueue(NamedTuple):
    """C expressions for the wrapper of one clEnqueue function."""

    function: Function
    kind: int
    queue: str
    units: str
    wait_list: str
    event: str
    blocking: str
    status: str | None
    """Set when the call returns a pointer, and gives its status through this argument."""
    arguments: str


def _describe(function: Function, kind: int) -> Enqueue | None:
    names = function.names
    types = [str(parameter.type).replace(" ", "") for parameter in function.parameters]
    if "cl_event*" not in types or "constcl_event*" not in types:
        return None
    if types[0] == "cl_command_queue":
        queue = names[0]
    elif function.name == "clEnqueueCommandBufferKHR":
        queue = f"queue_of_command_buffer({names[2]}, {names[0]}, {names[1]})"
    else:
        return None
    at = types.index("constcl_event*")
    count, events, event = names[at - 1], names[at], names[types.index("cl_event*")]
    blocking = next((name for name in names if name.startswith("blocking")), "CL_FALSE")
    status = names[-1] if function.returns.kind == "pointer" else None
    ours = {count: "xs.wait_count", events: "xs.wait_list", event: "&xs.event"}
    ours |= {blocking: "CL_FALSE", status or "": "&xs_status"}
    units = "size" if "size" in names else "volume(region)" if "region" in names else "1"
    arguments = ", ".join(ours.get(name, name) for name in names)
    return Enqueue(
        function, kind, queue, units, f"{count}, {events}", event, blocking, status, arguments
    )


def generate(folder: Path, include_folder: Path, loader: Path | None) -> list[Path]:
    """Writes the generated files, and returns the sources. `loader` is one to stand in for."""
    deprecated = ("1_0", "1_1", "1_2", "2_0", "2_1", "2_2")
    defines = ["CL_TARGET_OPENCL_VERSION=300"]
    defines += [f"CL_USE_DEPRECATED_OPENCL_{version}_APIS" for version in deprecated]
    header = autogen.parse_header(
        include_folder / "CL/cl_icd.h", include_dirs=[include_folder], defines=defines
    )
    functions = {name: f for name, f in header.functions.items() if re.match("cl[A-Z]", name)}
    dispatched = {member.name for member in header.structs["_cl_icd_dispatch"]}
    core = [function for name, function in functions.items() if name in dispatched]

    sources = sorted(SHIM.glob("*.c"))
    handlers = set(re.findall(r"(?m)^\w+ \*?X(\w+)\(", "".join(map(Path.read_text, sources))))
    handled = [function for function in core if function.name[2:] in handlers]
    enqueues = [
        enqueue
        for kind, (name, function) in enumerate(functions.items())
        if name.startswith("clEnqueue") and not name.startswith(_NO_WORK)
        if function not in handled and (enqueue := _describe(function, kind))
    ]
    creators = [f for f in functions.values() if str(f.returns) == "cl_command_queue"]
    wrapped = [*(enqueue.function for enqueue in enqueues), *creators]
    values = {
        "defines": [define.replace("=", " ") for define in defines],
        "core": core,
        "handled": handled,
        "enqueues": enqueues,
        "creators": creators,
        "extensions": [function for function in wrapped if function not in core],
        "wrappers": [(f, f"wrap_{f.name}") for f in wrapped]
        + [(f, f"X{f.name[2:]}") for f in handled],
        "prelude": (SHIM / "prelude.cl").read_text(),
    }
    outputs = ["handlers.h", "prelude.h", "entry.c"]
    if loader:
        library = autogen.read_library(loader)
        values |= {"library": library, "exported": [f for f in core if f.name in library.functions]}
        outputs += ["preload.c", "preload.map"]
        sources = [path for path in sources if path.name not in ("layer.c", "witness.c")]
    for output in outputs:
        (folder / output).write_text(autogen.render(SHIM / f"{output}.j2", **values))
    return [*sources, *(folder / output for output in outputs if output.endswith(".c"))]
