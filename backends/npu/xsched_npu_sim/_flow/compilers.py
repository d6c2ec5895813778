"""Stand-ins for Peano's clang and for Chess, which compile for the host instead."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from xsched_npu_sim._compiler import gcc
from xsched_npu_sim._errors import NpuError

_GENERATIONS = {"aie2": "npu1", "aie2p": "npu2"}
_WITH_VALUE = ("-I", "-D", "-U", "-o", "-include", "-isystem", "-iquote", "-x", "-MF", "-MT")
_IGNORED_WITH_VALUE = ("-mllvm", "-Xclang", "-p", "-P", "-L")
_KEPT = ("-I", "-D", "-U", "-c", "-o", "-E", "-M", "-g")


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
    """Flags that say what the source is are kept. Those that tune AMD's code generators are not."""
    if target not in _GENERATIONS:
        raise NpuError(f"the simulator compiles for aie2 and aie2p, not for {target!r}")
    kept: list[str] = []
    words = iter(arguments)
    for word in words:
        if word in _WITH_VALUE:
            kept += [word, next(words, "")]
        elif word in _IGNORED_WITH_VALUE:
            next(words, "")
        elif word == "-emit-llvm":
            raise NpuError("the simulator's compiler writes object files, and no LLVM IR")
        elif word.startswith(_KEPT) or not word.startswith(("-", "+")):
            kept.append(word)
    print(
        gcc.run(gcc.kernel_command(_GENERATIONS[target], kept), "compile for the simulator"), end=""
    )
