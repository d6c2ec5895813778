"""Builds the shim on first use: as a layer, or in the place of a loader that takes no layers."""

from pathlib import Path

import xsched_autogen as autogen

from xsched import XschedError
from xsched.build import cached, compile_library
from xsched_opencl._locate import find_headers

_PACKAGE = Path(__file__).parent


def build_shim(loader: Path | None = None) -> Path:
    include_folder = find_headers()
    name = "libxsched_opencl_preload.so" if loader else "libxsched_opencl.so"

    def make(folder: Path) -> None:
        from xsched_opencl._generate import SHIM, generate

        try:
            sources = generate(folder, include_folder, loader)
            library = autogen.read_library(loader) if loader else None
        except autogen.AutogenError as error:
            raise XschedError(str(error)) from None
        flags = ["-D_GNU_SOURCE", "-fvisibility=hidden", "-Wno-missing-field-initializers", "-ldl"]
        flags += ["-fno-plt"]
        flags += [f"-I{folder}", f"-I{SHIM}", f"-I{include_folder}"]
        if library:
            flags += ["-Xlinker", f"-soname={library.soname}"]
        if library and library.versions:
            flags += ["-Xlinker", f"--version-script={folder / 'preload.map'}"]
        compile_library(folder / name, sources, flags)

    inputs: list[Path | str] = [
        *sorted((include_folder / "CL").glob("cl*.h")),
        *sorted([*_PACKAGE.glob("shim/*"), _PACKAGE / "_generate.py", Path(__file__)]),
        *autogen.generator_files(),
    ]
    if loader:
        inputs += [loader, str(loader)]
    return cached("opencl", inputs, make) / name
