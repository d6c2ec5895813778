"""Builds designs, runs host scripts, decodes traces and disassembles instructions."""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from xsched_npu_sim import _disassemble, _insts
from xsched_npu_sim._aliases import install_aliases
from xsched_npu_sim._compiler import search
from xsched_npu_sim._compiler.absent import absent_name
from xsched_npu_sim._compiler.builder import Built, Module
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._flow.tools import make
from xsched_npu_sim._trace import units
from xsched_npu_sim._trace.decode import Summary, write_perfetto
from xsched_npu_sim._words import (
    MAX_TRACE_WORDS,
    FileName,
    format_words,
    pack_words,
    read_words,
    replacing,
)

__all__ = [
    "Built",
    "Summary",
    "build",
    "decode_trace",
    "disassemble",
    "install_aliases",
    "make",
    "run_script",
    "save",
]


def run_script(
    script: FileName,
    arguments: Sequence[str] = (),
    *,
    sources: Sequence[FileName] = (),
    cflags: Sequence[str] = (),
) -> None:
    """Run a script as `python SCRIPT ARGUMENTS` would, with the aliases installed."""
    install_aliases()
    before = sys.argv, sys.path[:]
    sys.argv = [os.fspath(script), *arguments]
    sys.path.insert(0, str(Path(script).resolve().parent))
    try:
        with search.using(
            search.Search([Path(script).parent, Path()], [*map(Path, sources)], cflags)
        ):
            runpy.run_path(os.fspath(script), run_name="__main__")
    except Exception as error:
        if refusal := absent_name(error):
            raise refusal from None
        raise
    finally:
        sys.argv, sys.path[:] = before


def build(
    script: FileName,
    arguments: Sequence[str] = (),
    kernels: Sequence[FileName] = (),
    *,
    sources: Sequence[FileName] = (),
    cflags: Sequence[str] = (),
) -> Built:
    """The design that a script prints last, or else resolves last.

    A kernel is compiled with `cflags`, from `sources` or else from a file beside the
    script or in the current folder.
    `kernels` are Python files, run first, that bind names with `xsched_npu_sim.kernels.kernel`.
    """
    install_aliases()
    for file in kernels:
        runpy.run_path(os.fspath(file))
    Module.last_printed = Module.last_resolved = None
    try:
        run_script(script, arguments, sources=sources, cflags=cflags)
    except SystemExit as ending:
        if ending.code or not Module.last_resolved:
            raise
    module = Module.last_printed or Module.last_resolved
    if built := module and module.built:
        return built
    raise NpuError(f"{script} made no design: it must call resolve_program, or use @device")


def save(built: Built, folder: FileName) -> None:
    """Write final.xclbin, and the instructions as both insts.txt and insts.bin."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    with (
        replacing(Path(folder, "final.xclbin"), "wb") as xclbin,
        replacing(Path(folder, "insts.txt"), "w") as instructions,
        replacing(Path(folder, "insts.bin"), "wb") as binary,
    ):
        xclbin.write(built.xclbin)
        instructions.write(format_words(built.instructions))
        binary.write(pack_words(built.instructions))


def _read_stream(path: FileName) -> _insts.InstructionStream:
    words = read_words(path, _insts.MAX_WORDS)
    try:
        return _insts.decode(words.tolist())
    except NpuError as error:
        raise NpuError(f"{path}: {error}") from None


def disassemble(insts: FileName) -> Iterator[str]:
    return _disassemble.disassemble(_read_stream(insts))


def decode_trace(
    trace: FileName, out: FileName, *, config: FileName | None = None, insts: FileName | None = None
) -> Summary:
    """Write Perfetto JSON. The units and their events come from either `config` or `insts`."""
    if config is not None and insts is None:
        described = units.units_from_config(Path(config))
    elif insts is not None and config is None:
        described = units.units_from_insts(_read_stream(insts))
    else:
        raise TypeError("decode_trace takes either config or insts")
    for source in (trace, config or insts):
        if source and Path(out).exists() and Path(out).samefile(source):
            raise NpuError(f"the output would overwrite {source}")
    words = read_words(trace, MAX_TRACE_WORDS)
    with replacing(Path(out), "w") as file:
        return write_perfetto(words, described, file)
