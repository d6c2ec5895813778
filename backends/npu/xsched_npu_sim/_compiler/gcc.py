"""Compiles a kernel for the host's processor, against the AIE API in cxx/kernel."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from xsched_npu_sim._errors import NpuError

CXX_FOLDER = Path(__file__).parents[1] / "cxx"
COUNTING_SYMBOL = b"__sanitizer_cov_trace_pc"
"""Every object file with code that was compiled here names this."""
FOR_CHESS = "-DNPU_FOR_CHESS"
"""The flag for a kernel that upstream gives to Chess, whose types differ from Peano's."""

_ARCHITECTURES = {"npu1": 20, "npu2": 21}
# These follow the design's own flags. The same optimization always gives the same cycles.
_FLAGS = (
    *("-O2", "-fsanitize-coverage=trace-pc", "-fno-finite-loops"),
    "-fsanitize=shift-exponent",  # core.c warns of a shift that the host does in its own way
    *("-fwrapv", "-fsigned-char", "-ffp-contract=off", "-fno-strict-aliasing"),
    *("-w", "-fpermissive", "-fmax-errors=5"),  # AMD's compilers take some things that GCC does not
)

_WITH_VALUE = ("-I", "-D", "-U", "-o", "-include", "-isystem", "-iquote", "-x", "-MF", "-MT")
_IGNORED_WITH_VALUE = ("-mllvm", "-Xclang", "-p", "-P", "-L")
_KEPT = ("-I", "-D", "-U", "-c", "-o", "-E", "-M", "-g")

_compiled: dict[object, tuple[bytes, dict[Path, bytes | None]]] = {}


def find(tool: str) -> str:
    if path := shutil.which(tool):
        return path
    raise NpuError(f"C++ kernels need GCC 12 or later, and {tool} is missing: install g++")


def source_flags(arguments: Sequence[str]) -> list[str]:
    """Keep the flags that say what the source is, and drop those that tune AMD's compilers."""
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
    return kept


def kernel_command(generation: str, arguments: Sequence[str]) -> list[str]:
    headers = CXX_FOLDER / "kernel"
    architecture = (f"-D__AIE_ARCH__={_ARCHITECTURES[generation]}", "-D__AIENGINE__")
    prelude = (f"-I{headers}", "-include", str(headers / "intrinsics.hpp"))
    return [find("gcc"), *architecture, *prelude, *arguments, "-std=gnu++20", *_FLAGS]


def run(command: Sequence[str | Path], purpose: str, folder: Path | None = None) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=folder)
    if done.returncode:
        raise NpuError(f"cannot {purpose}:\n{done.stderr.rstrip()}")
    return done.stdout


def compile_source(source: Path | str, generation: str, flags: Sequence[str]) -> bytes:
    """The object file of a file, or of a string. It is kept until a file that it read changes."""
    key = (source, Path.cwd(), generation, *flags)
    if key not in _compiled or any(_read(path) != was for path, was in _compiled[key][1].items()):
        with tempfile.TemporaryDirectory(prefix="xsched-npu-") as name:
            path = source if isinstance(source, Path) else Path(name, "source_string.cc")
            if isinstance(source, str):
                path.write_text(source)
            output, rule = Path(name, "kernel.o"), Path(name, "kernel.d")
            files = (
                "-c",
                str(path.absolute()),
                "-o",
                str(output),
                "-MMD",
                "-MF",
                str(rule),
                "-MT",
                "o",
            )
            run(
                kernel_command(generation, [*flags, *files]),
                f"compile {path.name} for the simulator",
            )
            inputs = [path for path in _prerequisites(rule) if not path.is_relative_to(name)]
            _compiled[key] = output.read_bytes(), {path: _read(path) for path in inputs}
    return _compiled[key][0]


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _prerequisites(rule: Path) -> list[Path]:
    words = re.findall(r"(?:\\[ #]|\S)+", os.fsdecode(rule.read_bytes()).replace("\\\n", " "))
    return [Path(re.sub(r"\\([ #])|\$(\$)", r"\1\2", word)) for word in words[1:]]


@functools.lru_cache(maxsize=64)
def archive(objects: tuple[bytes, ...]) -> bytes:
    with folder_of(objects) as (folder, files):
        run([find("ar"), "rcs", "kernels.a", *files], "archive the kernels", folder)
        return (folder / "kernels.a").read_bytes()


@functools.lru_cache(maxsize=64)
def with_function_renamed(content: bytes, old: str, new: str) -> bytes:
    with folder_of([content]) as (folder, files):
        run([find("objcopy"), f"--redefine-sym={old}={new}", *files], f"rename {old}", folder)
        return (folder / files[0]).read_bytes()


@contextlib.contextmanager
def folder_of(objects: Sequence[bytes]) -> Iterator[tuple[Path, list[str]]]:
    """A temporary folder with a file for each, and their names."""
    with tempfile.TemporaryDirectory(prefix="xsched-npu-") as name:
        files = [f"kernel_{number}.o" for number in range(len(objects))]
        for file, content in zip(files, objects, strict=True):
            Path(name, file).write_bytes(content)
        yield Path(name), files


@functools.lru_cache(maxsize=64)
def functions_in(content: bytes, name: str) -> frozenset[str]:
    """What an object file, or an archive of them, defines."""
    with folder_of([content]) as (folder, files):
        command = [find("nm"), "--defined-only", "--extern-only", "--just-symbols", *files]
        return frozenset(run(command, f"read {name}", folder).split())
