"""What a design prints under a Makefile in place of MLIR, for the stand-in aiecc to read."""

from __future__ import annotations

import base64
import re
from pathlib import Path

import msgspec

from xsched_npu_sim._design import MAX_XCLBIN_BYTES
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._words import read_at_most, replacing

VERSION = 1
_MARK = "xsched.npu.module"

_Content = tuple[bytes, list[int], dict[str, bytes]]
"""An xclbin that is not linked, the instructions, and the object files compiled so far."""


def encode(xclbin: bytes, instructions: list[int], objects: dict[str, bytes]) -> str:
    content = msgspec.msgpack.encode((xclbin, instructions, objects))
    return f"{_MARK} {VERSION} {base64.b64encode(content).decode()}"


def save_in_project(text: str, folder: Path) -> Path:
    """Write a module where upstream's build leaves it for the parser of traces."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "input_with_addresses.mlir"
    with replacing(path, "w") as file:
        file.write(text)
    return path


def read(path: Path) -> _Content:
    return decode(read_at_most(path, 2 * MAX_XCLBIN_BYTES).decode("utf-8-sig", "replace"), path)


def decode(text: str, path: Path | str) -> _Content:
    """Return the last module in the text. Whatever else the script printed is passed over."""
    found = re.findall(rf"{re.escape(_MARK)}\s+(\d{{1,9}})\s+(\S*)", text)
    if not found:
        raise NpuError(
            f"{path} holds no design that a script printed for the simulator, which reads no MLIR: "
            "remove the file, or run `make clean`"
        )
    version, content = found[-1]
    if int(version) != VERSION:
        raise NpuError(f"{path} has format version {version}, not {VERSION}: run `make clean`")
    try:
        return msgspec.msgpack.decode(base64.b64decode(content), type=_Content)
    except (ValueError, msgspec.DecodeError):
        raise NpuError(f"{path} is damaged: run `make clean`") from None
