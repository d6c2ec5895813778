"""Compiles a kernel for the host's processor, against the AIE API in cxx/kernel."""

from __future__ import annotations

import functools
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from xsched_npu_sim._errors import NpuError

CXX_FOLDER = Path(__file__).parents[1] / "cxx"
COUNTING_SYMBOL = b"__sanitizer_cov_trace_pc"
"""Every object file with code that was compiled here names this."""

_ARCHITECTURES = {"npu1": 20, "npu2": 21}
# These follow the design's own flags. The same optimization always gives the same cycles.
_FLAGS = (
    *("-O2", "-fsanitize-coverage=trace-pc", "-fno-finite-loops"),
    *("-fwrapv", "-fsigned-char", "-ffp-contract=off", "-fno-strict-aliasing"),
    *("-w", "-fpermissive", "-fmax-errors=5"),  # AMD's compilers take some things that GCC does not
)


def find(tool: str) -> str:
    if path := shutil.which(tool):
        return path
    raise NpuError(f"C++ kernels need GCC 12 or later, and {tool} is missing: install g++")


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


def compile_file(source: Path, generation: str, flags: Sequence[str]) -> bytes:
    return compile_text(source.read_bytes(), source.resolve(), generation, tuple(flags))


@functools.lru_cache(maxsize=64)
def compile_text(
    text: bytes, source: Path | None, generation: str, flags: tuple[str, ...]
) -> bytes:
    """The object file. `source` is where the text is, if it is in a file."""
    with tempfile.TemporaryDirectory(prefix="xsched-npu-") as name:
        if source is None:
            source = Path(name, "source_string.cc")
            source.write_bytes(text)
        output = Path(name, "kernel.o")
        arguments = [*flags, "-c", str(source), "-o", str(output)]
        run(kernel_command(generation, arguments), f"compile {source.name} for the simulator")
        return output.read_bytes()


@functools.lru_cache(maxsize=64)
def functions_in(content: bytes, name: str) -> frozenset[str]:
    """What an object file, or an archive of them, defines."""
    with tempfile.NamedTemporaryFile(prefix="xsched-npu-") as file:
        file.write(content)
        file.flush()
        command = [find("nm"), "--defined-only", "--extern-only", "--just-symbols", file.name]
        return frozenset(run(command, f"read {name}").split())
