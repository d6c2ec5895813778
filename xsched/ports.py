"""Builds generated shims, which stand in for a driver's library under its own SONAME.

A shim arrives by LD_LIBRARY_PATH, so only programs that load the driver ever see it.
"""

from __future__ import annotations

import contextlib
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
from xsched.build import cached, compile_library

__all__ = ["GeneratedPlatform", "bind", "build_shim", "link_flags", "witness"]

_GENERATE = "run `xsched autogen gen` as its README.md shows, and install the plugin again"
_SOURCE_SUFFIXES = (".c", ".cpp")
_WITNESS = Path(__file__).parent / "_launch" / "witness.c"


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
) -> Shim:
    """Generate a shim on first use, and compile it with the hand-written `sources`.

    They include "driver.h". It is built again when any of these files changes, or a header
    beside one of them. If `header` is a folder, its headers are merged, less the globs in
    `exclude`. With no `library` the result is a layer, libxsched_NAME.so in the shim's folder.
    `files` are more texts to put there, by their relative paths.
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
        soname = _generate(recipe._replace(header=source), driver, intercept)
        for path, text in (files or {}).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        includes = [f"-I{item}" for item in (folder, *recipe.include_dirs)]
        if library:
            _link(folder, library, [intercept, *sources], [*includes, *flags], driver)
        else:
            options = [*includes, *flags, "-fvisibility=hidden", "-ldl"]
            compile_library(folder / soname, [intercept, *sources], options)

    own = [*sources, *([port] if port else [])]
    beside = sorted({path for item in own for path in item.parent.glob("*.h")})
    # The vendor's files can be large, and are not edited in place.
    related = header.rglob("*.h") if header.is_dir() else header.parent.glob(f"{header.stem}*.h")
    vendors = map(_identity, [*([library] if library else []), header, *sorted(related)])
    inputs: list[Path | str] = [repr((recipe, files)), *flags, *exclude, *vendors, *own, *beside]
    with _as_xsched_errors():
        folder = cached(name, [*inputs, *_generator()], make)
    return Shim("LD_LIBRARY_PATH", folder)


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
    """Flags that link a program to a driver in such a way that a shim can take its place."""
    # The older DT_RPATH would win over LD_LIBRARY_PATH.
    folder = library.parent
    run_path = ["-Xlinker", "--enable-new-dtags", "-Xlinker", f"-rpath={folder}"]
    return [f"-L{folder}", f"-l:{library.name}", *run_path]


def witness(name: str, libraries: Sequence[str]) -> list[Shim]:
    """Makes a program say so if it loads one of these libraries, and ends with nothing scheduled.

    They are globs for file names. The witness is a small library, preloaded into every program.
    """
    file_name = f"{name}_witness.so"
    globs = ",".join(map(_c_string, libraries))
    flags = [f"-DXS_PLATFORM={_c_string(name)}", f"-DXS_LIBRARIES={globs}", "-Wl,--as-needed"]

    def make(folder: Path) -> None:
        compile_library(folder / file_name, [_WITNESS], flags)

    return _preload(cached(f"{name}_witness", [_WITNESS, Path(__file__), *flags], make) / file_name)


def _preload(library: Path) -> list[Shim]:
    if " " in str(library):  # which separates LD_PRELOAD's entries
        return []
    # AddressSanitizer would otherwise abort a program in which it does not come first.
    return [Shim("LD_PRELOAD", library), Shim("ASAN_OPTIONS", Path("verify_asan_link_order=0"))]


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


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
        if self._record.get("libraries"):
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
        libraries = record.get("libraries")
        return [
            Shim("LD_LIBRARY_PATH", folder),
            *(witness(self.name, libraries) if libraries else ()),
        ]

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
        _link(folder, Path(record["library"]), sources, flags, driver)

    def preloads(self) -> Sequence[Shim]:
        """Reaches programs that find the driver by DT_RPATH, or are linked to it by its path."""
        return _preload(self.shims()[0].path / self._record["soname"])

    def link_flags(self) -> Sequence[str]:
        return link_flags(Path(self._record["library"]))


def _generate(recipe: autogen.Recipe, driver: Path, intercept: Path) -> str:
    """Writes the two files, and returns the SONAME of the library that they wrap."""
    generated = autogen.generate(recipe, driver, intercept)
    driver.write_bytes(os.fsencode(generated.driver))
    intercept.write_bytes(os.fsencode(generated.intercept))
    return generated.soname


def _generator() -> list[Path]:
    return [Path(__file__), *autogen.generator_files()]


@contextlib.contextmanager
def _as_xsched_errors() -> Iterator[None]:
    try:
        yield
    except autogen.AutogenError as error:
        raise XschedError(str(error)) from None


def _identity(path: Path) -> str:
    depend_on(path)
    status = path.stat()
    return f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"


def _version_script(library: autogen.Library, *, hides_the_rest: bool) -> str:
    """Exports what the driver does, at the same versions."""
    nodes: dict[str, list[str]] = {version: [] for version in library.versions or [""]}
    for name, version in library.functions.items():
        nodes[version or next(iter(nodes))].append(f"{name};")
    lines = []
    for position, (version, entries) in enumerate(nodes.items()):
        names = " ".join(entries)
        rest = "local: *;" if position == 0 and hides_the_rest else ""
        lines.append(f"{version} {{ {f'global: {names}' if names else ''} {rest} }};\n")
    return "".join(lines)


def _link(folder: Path, real: Path, sources: list[Path], flags: list[str], driver: Path) -> None:
    library = autogen.read_library(real)
    if "/" in library.soname:
        raise XschedError(f"{real} has a path as its SONAME, so no shim can take its place")
    target = str(real.resolve())
    script, empty, stub = folder / "exports.map", folder / "stub.c", folder / "stub"
    # C exports only what it asks to, but C++ would also export the standard library's templates.
    has_cxx = any(source.suffix == ".cpp" for source in sources)
    script.write_text(_version_script(library, hides_the_rest=has_cxx))
    # Linked to the driver itself, the shim would depend on that SONAME, which is its own. So it
    # is linked to an empty library whose SONAME is the driver's full path.
    empty.write_text("")
    compile_library(stub, [empty], ["-Xlinker", f"-soname={target}"])
    flags = [*flags, "-fvisibility=hidden", f"-DXS_LIBRARY={_c_string(target)}"]
    flags += ["-Xlinker", f"-soname={library.soname}", "-Xlinker", f"--version-script={script}"]
    flags += ["-Wl,--no-as-needed", str(stub), "-Wl,--as-needed", "-ldl"]
    shim = folder / library.soname
    compile_library(shim, sources, flags)
    empty.unlink()
    stub.unlink()
    _refuse_overloads(shim, driver)
    # Programs also dlopen the name that the linker uses.
    for alias in {real.name, re.sub(r"\.so\..*", ".so", shim.name)} - {shim.name}:
        (folder / alias).symlink_to(shim.name)


def _refuse_overloads(shim: Path, driver: Path) -> None:
    """In C++, a handler with the wrong parameters is just another function, and is never called."""
    declared = set(re.findall(rb"\bX\w+", driver.read_bytes()))
    for length, rest in re.findall(rb"\0_Z(\d+)(X\w+)", shim.read_bytes()):
        if (name := rest[: int(length)]) in declared:
            raise XschedError(f"the handler {name.decode()} does not match its line in {driver}")
