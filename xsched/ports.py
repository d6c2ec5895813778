"""Builds generated shims, and Python's bindings to a driver.

A shim is attached to the driver's library when a program loads that: see _launch/attach.c.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import xsched_autogen as autogen

from xsched._base.errors import XschedError
from xsched._launch.inputs import depend_on
from xsched._plugins.platform import Platform, Shim
from xsched.build import cached, compile_alone, compile_library

__all__ = ["GeneratedPlatform", "bind", "build_shim", "link_flags"]

_GENERATE = "run `xsched autogen gen` as its README.md shows, and install the plugin again"
_SOURCE_SUFFIXES = (".c", ".cpp")
_ATTACH = Path(__file__).parent / "_launch" / "attach.c"
_SMALL_BYTES = 1 << 20


def build_shim(
    *,
    name: str,
    header: Path,
    library: Path | None,
    prefix: str,
    port: Path | None = None,
    sources: Iterable[Path] = (),
    defines: Iterable[str] = (),
    include_dirs: Iterable[Path] = (),
    flags: Iterable[str] = (),
    exclude: Iterable[str] = (),
    files: Mapping[str, str] | None = None,
    loaders: str | None = None,
) -> Shim:
    """Generate a shim on first use, and compile it with the hand-written `sources`.

    They include "driver.h". It is built again when any of these files changes, or a header
    beside one of them. If `header` is a folder, its headers are merged, less the globs in
    `exclude`. With no `library` the result is a layer, libxsched_NAME.so in the shim's folder.
    `files` are more texts to put there, by their relative paths. `loaders` is a glob for SONAMEs,
    to which libxsched_NAME_attach.so there attaches a layer that defines `xs_prepare`.
    """
    sources, flags, exclude = list(sources), list(flags), list(exclude)
    recipe = autogen.Recipe(
        name, header, library, prefix, port, tuple(include_dirs), tuple(defines)
    )

    def make(folder: Path) -> None:
        driver, intercept = folder / "driver.h", folder / "intercept.c"
        source = folder / "merged.h" if header.is_dir() else header
        if header.is_dir():
            source.write_bytes(os.fsencode(autogen.merge_headers(header, exclude)))
        _generate(recipe._replace(header=source), driver, intercept)
        for path, text in (files or {}).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        includes = [f"-I{item}" for item in (folder, *recipe.include_dirs)]
        _compile(folder, name, library, [intercept, *sources], [*includes, *flags], driver)
        if loaders:
            _compile_attacher(folder, name, loaders)

    own = [*sources, *([port] if port else [])]
    beside = sorted({path for item in own for path in item.parent.glob("*.h")})
    related = header.rglob("*.h") if header.is_dir() else header.parent.glob(f"{header.stem}*.h")
    vendors = map(_identity, [*([library] if library else []), header, *sorted(related)])
    settings = repr((prefix, recipe.include_dirs, recipe.defines, files, loaders, flags, exclude))
    with _as_xsched_errors():
        folder = cached(name, [settings, *vendors, *own, *beside, *_generator()], make)
    return _attacher(folder, name) if library else Shim("LD_LIBRARY_PATH", folder)


def bind(
    soname: str, header: Path, names: Iterable[str], flags: Iterable[str] = ()
) -> tuple[Any, Any]:
    """Returns cffi's `ffi` and `lib` for some of a driver's functions, types and constants.

    They are declared as the header has them, except that handles are integers. `flags` are for
    the preprocessor.
    """
    import cffi

    names, flags = list(names), list(flags)

    def make(folder: Path) -> None:
        (folder / "cdef.h").write_text(autogen.declarations(header, names, flags))

    with _as_xsched_errors():
        folder = cached("binding", [header, *names, *flags, *autogen.generator_files()], make)
    ffi = cffi.FFI()
    ffi.cdef((folder / "cdef.h").read_text())
    try:
        return ffi, ffi.dlopen(soname)
    except OSError:
        raise XschedError(f"{soname} cannot be loaded: install the driver") from None


def link_flags(library: Path) -> list[str]:
    """Flags that link a program to a library outside the system's folders."""
    folder = library.parent
    return [f"-L{folder}", f"-l:{library.name}", "-Xlinker", f"-rpath={folder}"]


class GeneratedPlatform(Platform):
    """The platform of a plugin made by `xsched autogen template`, whose files are in `folder`."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self._folder = name, folder
        self._record: dict[str, Any] = {}
        self._trouble = "its shim has not been generated"
        self._record_path = min(folder.glob(f"shim/**/{autogen.RECORD}"), default=None)
        try:
            self._record = autogen.read_record(self._record_path) if self._record_path else {}
        except autogen.AutogenError as error:
            self._trouble = str(error)
        self.max_level = self._record.get("max_level", 1)
        self.libraries = self._record.get("libraries", ())
        if self.libraries:
            self.drivers = [(re.sub(r"\.so\..*", ".so", self._record["soname"]), f"{name}:?")]

    def why_unavailable(self) -> str | None:
        if not self._record_path:
            return f"{self._trouble}: {_GENERATE}"
        if self._record and not Path(self._record["library"]).exists():
            return f"{self._record['library']} is missing: install the driver"
        return None

    def inputs(self) -> Iterable[Path | str]:
        files = [*self._folder.glob("shim/**/*"), *self._folder.glob("hal/**/*")]
        return [self._folder, *files, Path(self._record.get("library", self._folder))]

    def shims(self) -> Sequence[Shim]:
        """Generates the shim anew, since what `gen` wrote may be for another version of xsched."""
        if not self._record:
            raise XschedError(f"{self._trouble}: {_GENERATE}")
        record, library = self._record, Path(self._record["library"])
        files = [*self._folder.glob("shim/**/*"), *self._folder.glob("hal/**/*")]
        files += [self._path(record[key]) for key in ("header", "port") if record[key]]
        files = [*sorted(filter(Path.is_file, files)), *_generator()]
        with _as_xsched_errors():
            folder = cached(self.name, [_identity(library), *files], self._build)
        return [_attacher(folder, self.name)]

    def _path(self, recorded: str) -> Path:
        return Path(os.path.normpath((self._record_path or self._folder).parent / recorded))

    def _build(self, folder: Path) -> None:
        """Builds in a copy of the sources, where hand-written files include the new driver.h."""
        record, copy = self._record, folder / "source"
        for part in ("shim", "hal"):
            if (self._folder / part).is_dir():
                shutil.copytree(self._folder / part, copy / part, copy_function=shutil.copyfile)

        def copied(recorded: str) -> Path:
            path = self._path(recorded)
            inside = copy / os.path.relpath(path, self._folder)
            return inside if path.is_relative_to(self._folder) and inside.exists() else path

        driver, intercept = copied(record["driver"]), copied(record["intercept"])
        driver = driver if driver.is_relative_to(copy) else copy / driver.name
        includes = tuple(map(copied, record["include"]))
        recipe = autogen.Recipe(
            platform=record["platform"],
            header=copied(record["header"]),
            library=Path(record["library"]),
            prefix=record["prefix"],
            port=record["port"] and copied(record["port"]),
            include_dirs=includes,
            defines=tuple(record["defines"]),
        )
        _generate(recipe, driver, intercept)
        sources = sorted(path for path in copy.rglob("*") if path.suffix in _SOURCE_SUFFIXES)
        flags = [f"-I{item}" for item in (copy / "hal/include", driver.parent, *includes)]
        _compile(folder, self.name, recipe.library, sources, flags, driver)

    def link_flags(self) -> Sequence[str]:
        return link_flags(Path(self._record["library"]))


def _generate(recipe: autogen.Recipe, driver: Path, intercept: Path) -> None:
    generated = autogen.generate(recipe, driver, intercept)
    driver.write_bytes(os.fsencode(generated.driver))
    intercept.write_bytes(os.fsencode(generated.intercept))


def _generator() -> list[Path]:
    return [Path(__file__), _ATTACH, *autogen.generator_files()]


@contextlib.contextmanager
def _as_xsched_errors() -> Iterator[None]:
    try:
        yield
    except autogen.AutogenError as error:
        raise XschedError(str(error)) from None


def _identity(path: Path) -> Path | str:
    """Stands for a vendor's file among a build's inputs, without reading a large one."""
    depend_on(path)
    status = path.stat()
    is_small = path.is_file() and status.st_size < _SMALL_BYTES
    return path if is_small else f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"


def _compile(
    folder: Path, name: str, real: Path | None, sources: list[Path], flags: list[str], driver: Path
) -> None:
    shim = folder / f"libxsched_{name}.so"
    flags = [*flags, "-fvisibility=hidden", f"-Wl,-soname,{shim.name}", "-ldl"]
    if real:
        # Only its SONAME is kept, which then stands for the copy that the program has loaded.
        flags += [f"-L{real.parent}", "-Wl,--no-as-needed", f"-l:{real.name}", "-Wl,--as-needed"]
        soname = glob.escape(autogen.read_library(real).soname)
        _compile_attacher(folder, name, soname, real.stat().st_size)
    compile_library(shim, sources, flags)
    _refuse_overloads(shim, driver)


def _attacher(folder: Path, name: str) -> Shim:
    return Shim("LD_PRELOAD", folder / f"libxsched_{name}_attach.so")


def _compile_attacher(folder: Path, name: str, soname: str, known_bytes: int = -1) -> None:
    flags = [f"-DXS_SONAME={_c_string(soname)}", f"-DXS_SHIM={_c_string(f'libxsched_{name}.so')}"]
    flags += [f"-DXS_KNOWN_BYTES={known_bytes}", "-D_GNU_SOURCE", "-fvisibility=hidden", "-ldl"]
    flags += ["-Wno-unused-parameter", "-Wno-missing-field-initializers"]
    compile_alone(_attacher(folder, name).path, [_ATTACH], flags)


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def _refuse_overloads(shim: Path, driver: Path) -> None:
    """In C++, a handler with the wrong parameters is just another function, and is never called."""
    declared = set(re.findall(rb"\bX\w+", driver.read_bytes()))
    for length, rest in re.findall(rb"\0_Z(\d+)(X\w+)", shim.read_bytes()):
        if (name := rest[: int(length)]) in declared:
            raise XschedError(f"the handler {name.decode()} does not match its line in {driver}")
