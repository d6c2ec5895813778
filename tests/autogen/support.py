"""Builds drivers and plugins in scratch folders."""

import os
import sys
from pathlib import Path

from tests.support import ROOT, run

DRIVERS = Path(__file__).with_name("drivers")
TOY = ROOT / "examples" / "toy_driver"
STRICT = ["-Wall", "-Wextra", "-Werror"]
# Into a folder, from what is already installed: tests change no environment and fetch nothing.
PIP_OPTIONS = ["--quiet", "--no-build-isolation", "--no-index", "--disable-pip-version-check"]


def tool(name, *arguments, **options):
    return run(sys.executable, ROOT / "tools" / "autogen" / f"{name}.py", *arguments, **options)


def pip_install(plugin, target):
    run(sys.executable, "-m", "pip", "install", *PIP_OPTIONS, "--target", target, plugin)


def register_plugin(folder):
    """What an editable install amounts to, with the folder in PYTHONPATH. pip takes a second."""
    (record := folder / f"{folder.name}-0.dist-info").mkdir()
    points = f"[xsched]\n{folder.name} = xsched_{folder.name}.plugin\n"
    (record / "entry_points.txt").write_text(points)
    return folder


def build_library(output, source, *flags):
    soname = f"-Wl,-soname,{output.name}"
    run("cc", *STRICT, "-O2", "-shared", "-fPIC", "-pthread", soname, "-o", output, source, *flags)
    return output


def build_program(output, source, library, *flags):
    link = [library, f"-Wl,--enable-new-dtags,-rpath,{library.parent}"] if library else []
    run("cc", *STRICT, "-O2", "-pthread", "-o", output, source, *link, *flags)
    return output


def under(shim, **variables):
    """The environment that `xsched run` would give."""
    return os.environ | {shim.variable: str(shim.path)} | variables


def traced(result):
    return [line.removeprefix("xsched: ") for line in result.stderr.splitlines()]
