"""The stand-ins that are Python. The first argument says which."""

from __future__ import annotations

import importlib
import sys

from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._flow import compilers


def main(tool: str, *arguments: str) -> None:
    if tool in ("aiecc", "parse_trace"):  # the compilers start sooner without their NumPy
        importlib.import_module(f"{__package__}.{tool}").main(arguments)
    elif tool == "absent":
        raise NpuError(
            f"the simulator has no {arguments[0]}: it takes IRON's Python and C++ kernels"
        )
    else:
        getattr(compilers, tool)(arguments)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (NpuError, OSError) as error:
        sys.exit(f"npu: {error}")
