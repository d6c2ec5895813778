"""Kernels of the high level: one in an object file, and one that brings its own source."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from xsched_npu_sim._compiler import builder, gcc, source
from xsched_npu_sim._compiler.source import mistake, renamed
from xsched_npu_sim._design import DTYPES, ArrayType
from xsched_npu_sim.aie.dialects.aie import external_func
from xsched_npu_sim.aie.utils.config import cxx_header_path

__all__ = ["ExternalFunction", "Kernel"]


class Kernel(external_func):
    """A function in an object file, which may be the one that an ExternalFunction makes."""

    @renamed(bin_name="object_file_name")
    def __init__(
        self,
        name: str,
        object_file_name: str = "",
        arg_types: Sequence[Any] | None = None,
        *,
        link_with_mode: str | None = None,
    ) -> None:
        self.bin_name = self.object_file_name = str(object_file_name)
        self._arg_types = list(arg_types or ())
        self._maker = ExternalFunction._instances.get(self.object_file_name)
        super().__init__(name, self._arg_types, link_with=self.object_file_name)

    def resolve(self, loc: Any = None, ip: Any = None) -> None:
        """Do nothing, since a kernel joins the design when it is called."""

    def arg_types(self) -> list[Any]:
        return list(self._arg_types)

    def _array_type(self, index: int) -> ArrayType:
        if index >= len(self._arg_types):
            raise mistake(f"{self.name} has no argument {index}")
        return source.array_type(self._arg_types[index])

    def arg_shape(self, arg_index: int = 0) -> tuple[int, ...]:
        return self._array_type(arg_index).shape

    def arg_dtype(self, arg_index: int = 0) -> np.dtype[Any]:
        return DTYPES[self._array_type(arg_index).dtype]

    def tile_size(self, arg_index: int = 0) -> int:
        return self.arg_shape(arg_index)[0]

    def _object_file(self, design: builder.Builder, link_with: str) -> str | None:
        if maker := self._maker or ExternalFunction._instances.get(link_with):
            return maker._object_file(design, link_with)
        return super()._object_file(design, link_with)


class ExternalFunction(Kernel):
    _instances: ClassVar[dict[str, ExternalFunction]] = {}
    """Those made for the design at hand, by their object files. Scripts clear it by this name."""

    def __init__(
        self,
        name: str,
        object_file_name: str | None = None,
        source_file: str | Path | None = None,
        source_string: str | None = None,
        arg_types: Sequence[Any] | None = None,
        include_dirs: Sequence[str | Path] | None = None,
        compile_flags: Sequence[str] | None = None,
        debug: bool = False,
        *,
        symbol_prefix: str | None = None,
        use_chess: bool = False,
        inline: bool = False,
    ) -> None:
        symbol = f"{symbol_prefix}_{name}" if symbol_prefix else name
        super().__init__(symbol, object_file_name or f"{symbol}.o", arg_types)
        if source_file is not None and Path(source_file).is_file():
            self._source: Path | str = Path(source_file).resolve()
        elif source_file is not None:
            raise mistake(f"there is no file {source_file}")
        elif source_string is not None:
            self._source = source_string
        else:
            raise mistake("an ExternalFunction needs a source_file or a source_string")
        self._name_in_source = name
        folders = (*(include_dirs or ()), cxx_header_path())
        self._flags = (*(f"-I{item}" for item in folders), *gcc.source_flags(compile_flags or ()))
        self._flags += (gcc.FOR_CHESS,) * bool(use_chess)
        self._instances[self.object_file_name] = self

    def _object_file(self, design: builder.Builder, link_with: str) -> str | None:
        content = gcc.compile_source(self._source, design.design.generation, self._flags)
        if self.name != self._name_in_source:
            content = gcc.with_function_renamed(content, self._name_in_source, self.name)
        name = f"{link_with} ({hashlib.sha256(content).hexdigest()[:8]})"
        design.objects[name] = content
        return name
