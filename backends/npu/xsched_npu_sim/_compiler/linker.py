"""Links the kernels that a core calls into the executable that the device runs for it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path

from xsched_npu_sim._compiler import gcc
from xsched_npu_sim._design import MAX_XCLBIN_BYTES, Design, Invoke, Kernel, walk
from xsched_npu_sim._errors import DesignError
from xsched_npu_sim._words import read_at_most

_C_TYPES = {None: "void *", "float32": "float", "float64": "double"}


def link(design: Design, compiled: Mapping[str, bytes], folder: Path) -> None:
    """An object file that is not in `compiled` is read from `folder`, or else the current one."""
    objects = dict(compiled)
    for core in design.cores:
        used: dict[int, Kernel] = {}
        for call in walk(core.body):
            if isinstance(call, Invoke):
                kernel = used[call.kernel] = design.kernels[call.kernel]
                name = kernel.object_file
                if name not in objects:
                    path = folder / name if (folder / name).is_file() else Path(name)
                    objects[name] = _read_object(path, call.where)
                if kernel.name not in gcc.functions_in(objects[name], name):
                    raise DesignError(
                        call.where, f'{name} has no extern "C" function named {kernel.name!r}'
                    )
        if used:
            contents = dict.fromkeys(objects[kernel.object_file] for kernel in used.values())
            executable = _executable(_dispatcher(used), tuple(contents))
            if executable not in design.executables:
                design.executables.append(executable)
            core.executable = design.executables.index(executable)


def _read_object(path: Path, where: str) -> bytes:
    if not path.is_file():
        raise DesignError(where, f"the object file {path} is not in {Path.cwd()}")
    content = read_at_most(path, MAX_XCLBIN_BYTES)
    if gcc.COUNTING_SYMBOL not in content:
        raise DesignError(where, f"{path} has no code that was compiled for the simulator")
    return content


def _dispatcher(kernels: dict[int, Kernel]) -> str:
    """C for npu_kernels. Every integer goes as 64 bits, which suits a parameter of any width."""
    lines = ['#include "npu_core.h"']
    for number, kernel in sorted(kernels.items()):
        types = [_C_TYPES.get(dtype, "int64_t") for dtype in kernel.parameters]
        values = [
            f"npu_core_object(a[{n}].integer)"
            if c_type == "void *"
            else f"a[{n}].{'integer' if c_type == 'int64_t' else 'real'}"
            for n, c_type in enumerate(types)
        ]
        symbol = "".join(f"\\{byte:03o}" for byte in kernel.name.encode())
        lines += [
            f'void kernel_{number}({", ".join(types) or "void"}) __asm__("{symbol}");',
            f"static void call_{number}(const union npu_argument *a) {{",
            f"    kernel_{number}({', '.join(values)});",
            "}",
        ]
    table = ", ".join(f"[{number}] = call_{number}" for number in kernels)
    lines.append(f"void (*const npu_kernels[])(const union npu_argument *) = {{{table}}};")
    return "\n".join(lines)


@functools.lru_cache(maxsize=64)
def _executable(dispatcher: str, objects: tuple[bytes, ...]) -> bytes:
    runtime = gcc.CXX_FOLDER / "core"
    with gcc.folder_of(objects) as (folder, files):
        (folder / "calls.c").write_text(dispatcher)
        sources = (f"-I{runtime}", "calls.c", str(runtime / "core.c"), *files)
        libraries = ("-Wl,--as-needed", "-lstdc++", "-lm")
        command = [gcc.find("gcc"), "-O2", "-s", *sources, *libraries, "-o", "core"]
        gcc.run(command, "link the kernels", folder)
        return (folder / "core").read_bytes()
