"""A function that describes a design, with what it needs to be built."""

from __future__ import annotations

import atexit
import contextlib
import functools
import inspect
import shutil
import tempfile
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeVar

from xsched_npu_sim._compiler import gcc, search
from xsched_npu_sim._compiler.builder import Module
from xsched_npu_sim._compiler.source import mistake
from xsched_npu_sim._words import FileName
from xsched_npu_sim.aie.extras.context import mlir_mod_ctx
from xsched_npu_sim.aie.utils.compile import compile_mlir_module

__all__ = [
    "CompilableDesign",
    "CompileTime",
    "In",
    "InOut",
    "Out",
    "compile_context",
    "compileconfig",
    "get_compile_arg",
]

_T = TypeVar("_T")
_COMPILE_TIME = "known when the design is built"

CompileTime = Annotated[_T, _COMPILE_TIME]
"""Marks a parameter that the design depends on."""
OPTIONS = (
    "use_cache",
    "compile_flags",
    "source_files",
    "include_paths",
    "aiecc_flags",
    "object_files",
    "full_elf",
)


class In:
    """Marks a parameter as a tensor that the design reads."""


class Out:
    """Marks a parameter as a tensor that the design writes."""


class InOut:
    """Marks a parameter as a tensor that the design reads and writes."""


class _NoTensorYet:
    """What the function gets for a marked tensor, so that the design cannot depend on one."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *_: Any) -> NoReturn:
        raise mistake(
            f"the tensor {self._name} is not known while the design is built: pass its size or "
            "type as a CompileTime argument"
        )

    __getitem__ = __len__ = __array__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()


_arguments: ContextVar[Mapping[str, Any] | None] = ContextVar("compile_context", default=None)


@contextlib.contextmanager
def compile_context(**values: Any) -> Iterator[Mapping[str, Any]]:
    """Make values known to `get_compile_arg`, beside those that already are."""
    known = {**(_arguments.get() or {}), **values}
    token = _arguments.set(known)
    try:
        yield known
    finally:
        _arguments.reset(token)


def get_compile_arg(key: str, default: Any = None) -> Any:
    return (_arguments.get() or {}).get(key, default)


def _is_compile_time(annotation: Any) -> bool:
    return annotation is _COMPILE_TIME or any(map(_is_compile_time, typing.get_args(annotation)))


def scratch_folder() -> Path:
    """Return a new folder, which lasts until the program ends."""
    folder = tempfile.mkdtemp(prefix="xsched-npu-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


class CompilableDesign:
    """`aiecc_flags` and `full_elf` choose how the real tools work, and change no result here."""

    def __init__(
        self,
        mlir_generator: Callable[..., Any],
        *,
        compile_kwargs: Mapping[str, Any] | None = None,
        use_cache: bool = True,
        compile_flags: Sequence[str] | None = None,
        source_files: Sequence[FileName] | None = None,
        include_paths: Sequence[FileName] | None = None,
        aiecc_flags: Sequence[str] | None = None,
        object_files: Sequence[FileName] | None = None,
        full_elf: bool = False,
    ) -> None:
        if not callable(mlir_generator):
            raise mistake(f"a design is a function: the simulator cannot read {mlir_generator}")
        self.mlir_generator = mlir_generator
        self.generator_name = getattr(mlir_generator, "__name__", "the design")
        self.compile_kwargs = dict(compile_kwargs or {})
        self.use_cache, self.full_elf = use_cache, full_elf
        self.compile_flags, self.aiecc_flags = tuple(compile_flags or ()), tuple(aiecc_flags or ())
        self.source_files, self.include_paths, self.object_files = (
            tuple(map(Path, paths or ())) for paths in (source_files, include_paths, object_files)
        )
        try:
            self.signature = inspect.signature(mlir_generator, eval_str=True)
        except NameError:  # its annotations name what only a type checker imports
            self.signature = inspect.signature(mlir_generator)
        marks = {name: item.annotation for name, item in self.signature.parameters.items()}
        self.tensor_params = [name for name, mark in marks.items() if mark in (In, Out, InOut)]
        self.compile_params = [name for name, mark in marks.items() if _is_compile_time(mark)]
        if unknown := [name for name in self.compile_kwargs if name not in marks]:
            raise mistake(f"{self.generator_name} has no parameter {unknown[0]}")

    def specialize(self, **overrides: Any) -> CompilableDesign:
        """Return the design with more of its parameters, or of its options, given."""
        options = {name: overrides.pop(name, getattr(self, name)) for name in OPTIONS}
        values = self.compile_kwargs | overrides
        return CompilableDesign(self.mlir_generator, compile_kwargs=values, **options)

    def bind(self, *arguments: Any, **keywords: Any) -> inspect.BoundArguments:
        try:
            return self.signature.bind_partial(*arguments, **self.compile_kwargs | keywords)
        except TypeError as error:
            raise mistake(f"cannot call {self.generator_name}: {error}") from None

    def generate_mlir(self, *arguments: Any, **keywords: Any) -> Module:
        """Call the function, and return the design that it describes."""
        call = self.bind(*arguments, **keywords)
        with_values = {
            name: call.arguments[name] for name in self.compile_params if name in call.arguments
        }
        call.arguments.update({name: _NoTensorYet(name) for name in self.tensor_params})
        try:
            self.signature.bind(*call.args, **call.kwargs)
        except TypeError as error:
            raise mistake(f"cannot build {self.generator_name}: {error}") from None
        with (
            search.using(self._search()),
            compile_context(**with_values),
            mlir_mod_ctx() as context,
        ):
            returned = self.mlir_generator(*call.args, **call.kwargs)
        module = returned if isinstance(returned, Module) else context.module
        if module.is_empty:
            raise mistake(
                f"{self.generator_name} must return what resolve_program gives, or use @device"
            )
        return module

    def _search(self) -> search.Search:
        outer = search.current()
        includes = (f"-I{path}" for path in self.include_paths)
        return outer._replace(
            sources=[*outer.sources, *self.source_files],
            flags=[*outer.flags, *includes, *gcc.source_flags(self.compile_flags)],
            objects=self.object_files,
        )

    def compile(
        self,
        xclbin_path: FileName | None = None,
        inst_path: FileName | None = None,
        elf_path: FileName | None = None,
        full_elf_path: FileName | None = None,
        pdi_path: FileName | None = None,
    ) -> tuple[Path, Path]:
        """Write the xclbin and the instructions, by default to a scratch folder. Return both."""
        if (xclbin_path is None) != (inst_path is None):
            raise mistake("give both xclbin_path and inst_path, or neither")
        xclbin = Path(xclbin_path or scratch_folder() / "final.xclbin").absolute()
        instructions = Path(inst_path or xclbin.with_name("insts.bin")).absolute()
        compile_mlir_module(
            self.generate_mlir(),
            instructions,
            pdi_path,
            xclbin,
            elf_path,
            full_elf_path,
            work_dir=xclbin.with_suffix(".prj"),
        )
        return xclbin, instructions


def compileconfig(mlir_generator: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Make a function a CompilableDesign."""
    if mlir_generator is None:
        return functools.partial(compileconfig, **options)
    return CompilableDesign(mlir_generator, **options)
