"""Compiles the C libraries that ship inside our packages: a hatch build hook, and `make native`.
Both also build the simulated devices' shims, and the hook compiles the `xsched` command.

A `native.toml` describes the libraries of its folder, with paths relative to that folder:

    ["libexample.so"]          # the file's name, and its SONAME
    sources = ["*.c"]
    include = ["../include"]   # optional
    flags = ["-O3"]            # optional; {folder} stands for that folder
"""

import os
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FLAGS = ["-std=gnu11", "-O2", "-Wall", "-Wextra"]
LIBRARY_FLAGS = ["-fPIC", "-shared", "-pthread"]


def build_library(output: Path, recipe: dict[str, list[str]]) -> None:
    folder = output.parent
    sources = [path for pattern in recipe["sources"] for path in sorted(folder.glob(pattern))]
    includes = [folder / path for path in (".", *recipe.get("include", ()))]
    inputs = [folder / "native.toml", *folder.glob("*.map"), *sources]
    inputs += [header for path in includes for header in path.rglob("*.h")]
    if output.exists() and output.stat().st_mtime > max(path.stat().st_mtime for path in inputs):
        return
    own_flags = [flag.format(folder=folder) for flag in recipe.get("flags", ())]
    flags = [*LIBRARY_FLAGS, *own_flags, f"-Wl,-soname,{output.name}"]
    compile_c(output, sources, [*flags, *(f"-I{path}" for path in includes)])


def compile_c(output: Path, sources: list[Path], flags: list[str]) -> None:
    # A running program may have the old file mapped, so replace it and never write into it.
    draft = output.with_name(f"{output.name}.{os.getpid()}")
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = [*FLAGS, *flags, *shlex.split(os.environ.get("CFLAGS", ""))]
    try:
        subprocess.run([*compiler, "-o", draft, *sources, *flags], check=True)
    except FileNotFoundError:
        sys.exit(f"xsched needs a C compiler, and {compiler[0]} is missing: install gcc or set CC")
    except subprocess.CalledProcessError:
        sys.exit(f"cannot compile {output.name}")
    draft.replace(output)


def build_all(root: Path) -> Iterator[Path]:
    for top in ("xsched", "platforms", "backends"):
        for manifest in sorted((root / top).rglob("native.toml")):
            for name, recipe in tomllib.loads(manifest.read_text()).items():
                build_library(manifest.with_name(name), recipe)
                yield manifest.with_name(name)


def prebuild_shims(root: Path) -> None:
    project = tomllib.loads((root / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    sys.path[:0] = [str((root / package).parent) for package in packages]
    from xsched._launch.prebuild import prebuild

    prebuild(project["project"]["entry-points"]["xsched"].values())


class NativeHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        build_data["artifacts"] += [f"/{path.relative_to(root)}" for path in build_all(root)]
        prebuild_shims(root)
        build_data["artifacts"].append("/xsched/_launch/prebuilt/*/*")
        (launcher := root / "build" / "xsched").parent.mkdir(exist_ok=True)
        native = root / "xsched" / "native"
        sources = [*root.glob("tools/launcher/*.c"), native / "host" / "settings.c"]
        compile_c(launcher, sources, ["-D_GNU_SOURCE", f"-I{native}/include"])
        build_data["shared_scripts"][str(launcher)] = "xsched"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")


if __name__ == "__main__":
    list(build_all(Path(__file__).resolve().parents[1]))
    prebuild_shims(Path(__file__).resolve().parents[1])
