"""Where the tool chain's files are, for Makefiles and for ExternalFunction's include_dirs."""

import os
import sys
from pathlib import Path

from xsched_npu_sim._compiler.gcc import CXX_FOLDER

__all__ = ["cxx_header_path", "root_path"]


def root_path() -> str:
    """Return a checkout of mlir-aie, whose libraries some kernels and hosts use.

    It is MLIR_AIE_DIR, or else the one that holds the current folder or the script.
    """
    folders = (Path.cwd(), *Path.cwd().parents, *Path(sys.argv[0]).absolute().parents)
    checkouts = (path for path in folders if (path / "aie_runtime_lib").is_dir())
    return os.environ.get("MLIR_AIE_DIR") or str(next(checkouts, CXX_FOLDER))


def cxx_header_path() -> str:
    """Return the folder with `aie_kernels`, if there is one. The AIE API is found without it."""
    root = Path(root_path())
    return str(root if (root / "aie_kernels").is_dir() else CXX_FOLDER / "kernel")
