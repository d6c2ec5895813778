"""Kernels of the high level: one in an object file, and one that brings its own source."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from xsched_npu_sim._compiler import builder, gcc, source
from xsched_npu_sim._compiler.source import mistake
from xsched_npu_sim.aie.dialects.aie import external_func

__all__ = ["ExternalFunction", "Kernel"]


class Kernel(external_func):
    def __init__(
        self,
        name: str,
        bin_name: str = "",
        arg_types: Sequence[Any] = (),
        *,
        object_file_name: str = "",
    ) -> None:
        self.bin_name = self.object_file_name = object_file_name or bin_name
        super().__init__(name, arg_types, link_with=self.bin_name)
        self._arg_types = list(arg_types)

    def arg_types(self) -> list[Any]:
        return list(self._arg_types)

    def tile_size(self, arg_index: int = 0) -> int:
        return source.array_type(self._arg_types[arg_index]).shape[0]


class ExternalFunction(Kernel):
    def __init__(
        self,
        name: str,
        object_file_name: str | None = None,
        source_file: str | Path | None = None,
        source_string: str | None = None,
        arg_types: Sequence[Any] = (),
        include_dirs: Sequence[str | Path] = (),
        compile_flags: Sequence[str] = (),
        debug: bool = False,
    ) -> None:
        super().__init__(name, object_file_name or f"{name}.o", arg_types)
        if source_file is not None and Path(source_file).is_file():
            self._source: Path | str = Path(source_file).resolve()
        elif source_file is not None:
            raise mistake(f"there is no file {source_file}")
        elif source_string is not None:
            self._source = source_string
        else:
            raise mistake("an ExternalFunction needs a source_file or a source_string")
        self._flags = (*(f"-I{folder}" for folder in include_dirs), *compile_flags)

    def _object_file(self, design: builder.Builder, link_with: str) -> str:
        content = gcc.compile_source(self._source, design.design.generation, self._flags)
        name = f"{link_with} ({hashlib.sha256(content).hexdigest()[:8]})"
        design.objects[name] = content
        return name
