"""Where the tool chain's files are, for Makefiles and for ExternalFunction's include_dirs."""

import os
from pathlib import Path

from xsched_npu_sim._compiler.gcc import CXX_FOLDER

__all__ = ["cxx_header_path", "root_path"]


def root_path() -> str:
    """A checkout of mlir-aie, whose libraries some kernels and hosts use: MLIR_AIE_DIR, or else
    the one that this runs in."""
    checkouts = (
        path for path in (Path.cwd(), *Path.cwd().parents) if (path / "aie_runtime_lib").is_dir()
    )
    return os.environ.get("MLIR_AIE_DIR") or str(next(checkouts, CXX_FOLDER))


def cxx_header_path() -> str:
    return str(CXX_FOLDER / "kernel")
