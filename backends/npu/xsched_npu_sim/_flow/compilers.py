"""Stand-ins for Peano's clang and for Chess, which compile for the host instead."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from xsched_npu_sim._compiler import gcc
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import GENERATION_OF_TARGET


def peano(arguments: Sequence[str]) -> None:
    targets = [word.removeprefix("--target=") for word in arguments if word.startswith("--target=")]
    _compile(targets[-1].partition("-")[0] if targets else "", arguments)


def chess(arguments: Sequence[str]) -> None:
    _compile("".join(arguments[:1]).lower(), [gcc.FOR_CHESS, *arguments[1:]])


def xchesscc(arguments: Sequence[str]) -> None:
    """The folder of libraries, after -P, says what the target is."""
    folders = [
        part
        for flag, path in itertools.pairwise(arguments)
        if flag == "-P"
        for part in path.split("/")
    ]
    chess(["aie2" if "aie_ml" in folders else "aie2p" if "aie2p" in folders else "aie", *arguments])


def _compile(target: str, arguments: Sequence[str]) -> None:
    if target not in GENERATION_OF_TARGET:
        raise NpuError(f"the simulator compiles for aie2 and aie2p, not for {target!r}")
    kept = gcc.source_flags(arguments)
    print(
        gcc.run(
            gcc.kernel_command(GENERATION_OF_TARGET[target], kept), "compile for the simulator"
        ),
        end="",
    )
