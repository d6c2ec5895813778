"""Runs make with a folder of stand-in tools at the front of its PATH."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from xsched_npu_sim import NATIVE_FOLDER
from xsched_npu_sim._compiler.gcc import CXX_FOLDER
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim.aie.utils.config import root_path

_PYTHON_MODULE = "from xsched_npu_sim._flow.python import take_over\n\ntake_over(__name__)\n"


def make(arguments: Sequence[str] = ()) -> int:
    """Run make in the current folder as if mlir-aie and XRT were installed. Returns its status."""
    if not (program := shutil.which("make")):
        raise NpuError("make is missing: install it")
    with tempfile.TemporaryDirectory(prefix="xsched-npu-") as name:
        environment = _install(Path(name))
        status = subprocess.run([program, *arguments], env=environment).returncode
    return status if status >= 0 else 128 - status


def _install(root: Path) -> dict[str, str]:
    """Write the tools, and return the environment that finds them."""
    path = os.environ.get("PATH", os.defpath)
    libraries, modules = root / "lib", root / "python"
    python = shlex.quote(sys.executable)
    # The original PATH, so that a stand-in does not find itself.
    outside = f"PATH={shlex.quote(path)} exec"
    ours = f"{outside} {python} -P -m xsched_npu_sim._flow"
    host_flags = (
        *(f"-I{CXX_FOLDER / 'host'}", f"-L{libraries}", f"-Wl,-rpath,{NATIVE_FOLDER}"),
        *("-idirafter", str(CXX_FOLDER / "fallback"), "-include", "stdfloat"),
    )
    cxx = shlex.join([*shlex.split(os.environ.get("CXX", "g++")), *host_flags])
    parser = f'case $1 in */utils/trace/parse.py) shift; {ours} parse_trace "$@" ;; esac'
    commands = {
        **dict.fromkeys(("bin/python", "bin/python3"), f"{parser}\nexec {python}"),
        **dict.fromkeys(("bin/aiecc", "bin/aiecc.py"), f"{ours} aiecc"),
        **dict.fromkeys(("peano/bin/clang", "peano/bin/clang++"), f"{ours} peano"),
        "bin/xchesscc": f"{ours} xchesscc",
        "bin/xchesscc_wrapper": f"{ours} chess",
        **{f"bin/{tool}": f"{ours} absent {tool}" for tool in ("aie-opt", "aie-translate")},
        "bin/gcc-13": f"{outside} {shlex.join(shlex.split(os.environ.get('CC', 'gcc')))}",
    }
    scripts = {name: f'{command} "$@"\n' for name, command in commands.items()}
    host_compiler = (
        f"PATH={shlex.quote(path)}\nlibraries={shlex.quote(str(libraries))}\n"
        f'compile() {{ {cxx} "$@"; }}\n{Path(__file__).with_name("host_compiler.sh").read_text()}'
    )
    scripts |= dict.fromkeys(("bin/c++", "bin/g++", "bin/g++-13"), host_compiler)
    for name, script in scripts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"#!/bin/sh\n{script}")
        (root / name).chmod(0o755)
    libraries.mkdir()
    (libraries / "libxrt_coreutil.so").symlink_to(NATIVE_FOLDER / "libnpu.so")
    modules.mkdir()
    for module in ("aie", "pyxrt"):
        (modules / f"{module}.py").write_text(_PYTHON_MODULE)

    # Beside the interpreter is where pip puts a CMake that is new enough.
    folders = (str(root / "bin"), str(Path(sys.executable).parent), path)
    return os.environ | {
        "CXX": str(root / "bin" / "g++"),
        "XRT_DIR": str(CXX_FOLDER / "host" / "cmake"),
        "PATH": os.pathsep.join(folders),
        "PYTHONPATH": os.pathsep.join(filter(None, (str(modules), os.environ.get("PYTHONPATH")))),
        "AIEOPT_DIR": root_path(),  # what Makefiles called the root until late 2025
        "PEANO_INSTALL_DIR": str(root / "peano"),
        "XSCHED_SIM_PYTHON": os.environ.get("XSCHED_SIM_PYTHON", sys.executable),
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # or CMake 4 refuses the older examples
    }
