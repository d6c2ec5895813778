"""Where the tool chain's files are, for Makefiles and for ExternalFunction's include_dirs."""

from xsched_npu_sim._compiler.gcc import CXX_FOLDER

__all__ = ["cxx_header_path", "root_path"]


def root_path() -> str:
    return str(CXX_FOLDER)


def cxx_header_path() -> str:
    return str(CXX_FOLDER / "kernel")
