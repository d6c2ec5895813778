"""The steps of a build, for scripts that take them one at a time."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from xsched_npu_sim._compiler import gcc, module_text
from xsched_npu_sim._compiler.builder import Built, linked
from xsched_npu_sim._compiler.source import mistake
from xsched_npu_sim._errors import lacking, warn
from xsched_npu_sim._hardware import GENERATION_OF_TARGET
from xsched_npu_sim._words import FileName, pack_words, replacing
from xsched_npu_sim.aie.dialects._enums import AIEDevice

__all__ = ["compile_cxx_core_function", "compile_mlir_module", "resolve_target_arch"]


def resolve_target_arch(device: Any = None) -> str:
    """Return the compilers' name for a device's cores."""
    generation = getattr(device, "kind", device or AIEDevice.npu1).value[0]
    return "aie2p" if generation == "npu2" else "aie2"


def compile_cxx_core_function(
    source_path: FileName,
    target_arch: str,
    output_path: FileName,
    include_dirs: Sequence[FileName] | None = None,
    compile_args: Sequence[str] | None = None,
    cwd: FileName | None = None,
    use_chess: bool = False,
) -> None:
    if target_arch not in GENERATION_OF_TARGET:
        raise mistake(f"the simulator compiles for aie2 and aie2p, not for {target_arch!r}")
    folder = Path(cwd or ".")
    flags = [
        *(f"-I{folder / path}" for path in include_dirs or ()),
        *gcc.source_flags(compile_args or ()),
        *[gcc.FOR_CHESS] * bool(use_chess),
    ]
    content = gcc.compile_source(folder / source_path, GENERATION_OF_TARGET[target_arch], flags)
    with replacing(folder / output_path, "wb") as file:
        file.write(content)


def compile_mlir_module(
    mlir_module: Any,
    insts_path: FileName | None = None,
    pdi_path: FileName | None = None,
    xclbin_path: FileName | None = None,
    elf_path: FileName | None = None,
    full_elf_path: FileName | None = None,
    verbose: bool = False,
    work_dir: FileName | None = None,
    options: Sequence[str] | None = None,
    use_chess: bool = False,
    device: Any = None,
) -> None:
    """Link a module, with object files from `work_dir` or the current folder, and save it."""
    if full_elf_path:
        raise mistake(lacking("full ELF files: ask for an xclbin and instructions"))
    if pdi_path:
        warn(f"{pdi_path} is not written, since the simulator has no PDI files")
    text = getattr(mlir_module, "text", mlir_module)
    xclbin, words, objects = module_text.decode(text, "the module")
    built = linked(Built(xclbin, words), objects, Path(work_dir or "."))
    outputs = [
        (xclbin_path, built.xclbin),
        (insts_path, pack_words(words)),
        (elf_path, pack_words(words)),
    ]
    for path, content in outputs:
        if path:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            with replacing(Path(path), "wb") as file:
                file.write(content)
    if work_dir:
        module_text.save_in_project(text, Path(work_dir))
