"""Where the tool chain's files are, for Makefiles and for ExternalFunction's include_dirs."""

from pathlib import Path

from xsched_npu_sim._compiler.gcc import CXX_FOLDER

__all__ = ["cxx_header_path", "root_path"]


def root_path() -> str:
    """The checkout of mlir-aie that this runs in, whose aie_runtime_lib some kernels use."""
    checkouts = (
        path for path in (Path.cwd(), *Path.cwd().parents) if (path / "aie_runtime_lib").is_dir()
    )
    return str(next(checkouts, CXX_FOLDER))


def cxx_header_path() -> str:
    return str(CXX_FOLDER / "kernel")
