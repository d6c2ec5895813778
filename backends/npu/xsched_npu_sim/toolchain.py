"""Builds designs, runs host scripts, decodes traces and disassembles instructions."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import runpy
import sys
from collections.abc import Iterator, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from xsched_npu_sim import _disassemble, _insts
from xsched_npu_sim._compiler.builder import Built, Module
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._trace import units
from xsched_npu_sim._trace.decode import Summary, write_perfetto
from xsched_npu_sim._words import MAX_TRACE_WORDS, FileName, format_words, read_words

__all__ = [
    "Built",
    "Summary",
    "build",
    "decode_trace",
    "disassemble",
    "install_aliases",
    "run_script",
    "save",
]


class _Aliases(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name.partition(".")[0] not in ("aie", "pyxrt"):
            return None
        if importlib.util.find_spec(f"{__package__}.{name}") is None:
            raise ModuleNotFoundError(f"the NPU simulator has no module {name}", name=name)
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"{__package__}.{module.__name__}")


_ALIASES = _Aliases()


def install_aliases() -> None:
    """Make `import aie...` and `import pyxrt` give the simulator's modules in this process."""
    if _ALIASES not in sys.meta_path:
        sys.meta_path.insert(0, _ALIASES)


def run_script(script: FileName, arguments: Sequence[str] = ()) -> None:
    """Run a script as `python SCRIPT ARGUMENTS` would, with the aliases installed."""
    install_aliases()
    before = sys.argv, sys.path[:]
    sys.argv = [os.fspath(script), *arguments]
    sys.path.insert(0, str(Path(script).resolve().parent))
    try:
        runpy.run_path(os.fspath(script), run_name="__main__")
    finally:
        sys.argv, sys.path[:] = before


def build(
    script: FileName, arguments: Sequence[str] = (), kernels: Sequence[FileName] = ()
) -> Built:
    """The design that a script prints last, or else resolves last.

    `kernels` are Python files, run first, that bind names with `xsched_npu_sim.kernels.kernel`.
    """
    install_aliases()
    for file in kernels:
        runpy.run_path(os.fspath(file))
    Module.last_printed = Module.last_resolved = None
    try:
        run_script(script, arguments)
    except SystemExit as ending:
        if ending.code or not Module.last_resolved:
            raise
    if built := Module.last_printed or Module.last_resolved:
        return built
    raise NpuError(f"{script} made no design: it must call resolve_program, or use @device")


@contextlib.contextmanager
def _replacing(path: Path, mode: str) -> Iterator[IO[Any]]:
    """Write beside a file and then rename, so that a failure leaves what was there."""
    if path.exists() and not path.is_file():  # a pipe or a terminal
        with path.open(mode) as file:
            yield file
        return
    path = path.resolve()
    if not path.parent.is_dir():
        raise NpuError(f"there is no folder {path.parent}")
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open(mode) as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def save(built: Built, folder: FileName) -> None:
    """Write final.xclbin and insts.txt."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    with (
        _replacing(Path(folder, "final.xclbin"), "wb") as xclbin,
        _replacing(Path(folder, "insts.txt"), "w") as instructions,
    ):
        xclbin.write(built.xclbin)
        instructions.write(format_words(built.instructions))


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
    with _replacing(Path(out), "w") as file:
        return write_perfetto(words, described, file)
