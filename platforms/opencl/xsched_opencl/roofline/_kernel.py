"""Times a user's kernel, whose arguments are given as text."""

from __future__ import annotations

import multiprocessing
import os
import re
import signal
import struct
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from xsched import XschedError
from xsched_opencl import _driver
from xsched_opencl._driver import OpenCLError, call, ffi, loader
from xsched_opencl.roofline._bench import Bench, ask_text

_SCALARS = {"char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I"}
_SCALARS |= {"long": "q", "ulong": "Q", "half": "e", "float": "f", "double": "d"}
_MAX_SOURCE_BYTES = 16 << 20
_BUDGET_S = 0.5


class Launch(NamedTuple):
    source: Path
    name: str | None
    items: list[int]
    group: list[int] | None
    arguments: list[str]
    link_bytes: float


def parse_amount(text: str) -> float:
    number = r"(?:\d{1,20}(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,2})?"
    found = re.fullmatch(rf"({number}) *(?:([kmgt])(i?))?b?", text.strip().lower())
    if not found or text.strip().endswith("m"):  # which could as well mean thousandths
        raise XschedError(f"{text!r} is not an amount: give one such as 4096, 2e9, 1.5G or 64Mi")
    power = " kmgt".index(found[2] or " ")
    return float(found[1]) * float((1024 if found[3] else 1000) ** power)


def time_launch(device: int, launch: Launch) -> tuple[str, float, bool]:
    """The kernel's name, its median time with the host's copies, and if its buffers fit the cache.

    It runs in a process of its own, since on a CPU device a wild index ends the program.
    """
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("spawn").Process(
        target=_answer, args=(theirs, device, launch)
    )
    child.start()
    theirs.close()
    try:
        answer: tuple[str, float, bool] | str = ours.recv()
    except EOFError:
        answer = "the kernel crashed: are its buffers large enough?"
    finally:
        child.kill()
        child.join()
    if isinstance(answer, str):
        raise XschedError(answer)
    return answer


def _answer(parent: Connection, device: int, launch: Launch) -> None:
    def end_with_parent() -> None:  # even if the kernel never does
        parent.poll(None)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # a kernel may printf, and our output may be JSON
    try:
        with Bench(device) as bench:
            parent.send(_time(bench, launch))
    except OpenCLError as error:
        bad_group = loader().CL_INVALID_WORK_GROUP_SIZE, loader().CL_INVALID_WORK_ITEM_SIZE
        hint = ": --local must divide --global, and suit the device" * (error.status in bad_group)
        parent.send(f"{error}{hint}")
    except (XschedError, OSError) as error:
        parent.send(str(error))


def _time(bench: Bench, launch: Launch) -> tuple[str, float, bool]:
    name, kernel = _build(bench, launch)
    wanted = _driver.ask("clGetKernelInfo", kernel, loader().CL_KERNEL_NUM_ARGS)
    if wanted != len(launch.arguments):
        names = [_argument_name(kernel, n) for n in range(wanted)]
        raise XschedError(
            f"{name} takes {wanted} arguments ({', '.join(names)}): give --arg for each"
        )
    footprint = sum(_set_argument(bench, kernel, *pair) for pair in enumerate(launch.arguments))
    link_bytes = round(launch.link_bytes)
    staging, host = bench.zeros(link_bytes or 1), ffi.new("char[]", link_bytes)
    if link_bytes:
        bench.copy("Read", staging, host, link_bytes)  # so that the host's pages are real too

    def run() -> None:
        if link_bytes:
            bench.copy("Write", staging, host, link_bytes)
        _driver.launch(bench.queue, kernel, launch.items, launch.group)

    return name, bench.median(run, _BUDGET_S), footprint <= bench.cache_bytes


def _build(bench: Bench, launch: Launch) -> tuple[str, int]:
    with launch.source.open("rb") as file:
        source = file.read(_MAX_SOURCE_BYTES + 1)
    if len(source) > _MAX_SOURCE_BYTES:
        raise XschedError(f"{launch.source} is larger than {_MAX_SOURCE_BYTES >> 20} MiB")
    os.chdir(launch.source.parent)  # for its #include lines
    program = bench.build(source.removeprefix(b"\xef\xbb\xbf"), "-cl-kernel-arg-info -I .")
    listed = ask_text("clGetProgramInfo", program, loader().CL_PROGRAM_KERNEL_NAMES)
    names = list(filter(None, listed.split(";")))
    if not names:
        raise XschedError(f"{launch.source} has no kernel: is it OpenCL C, in UTF-8?")
    name = launch.name or (names[0] if len(names) == 1 else "")
    if name not in names:
        raise XschedError(f"give --name, with one of the file's kernels: {', '.join(names)}")
    return name, bench.kernel(program, name)


def _argument_name(kernel: int, index: int) -> str:
    return ask_text("clGetKernelArgInfo", kernel, index, loader().CL_KERNEL_ARG_NAME)


def _set_argument(bench: Bench, kernel: int, index: int, text: str) -> int:
    """Returns the bytes of global memory that it takes."""
    name = _argument_name(kernel, index)
    kind = ask_text("clGetKernelArgInfo", kernel, index, loader().CL_KERNEL_ARG_TYPE_NAME)
    if not kind.endswith("*"):
        _driver.set_argument(kernel, index, _pack(name, kind, text))
        return 0
    size, space = round(parse_amount(text)), ffi.new("uint32_t *")
    qualifier = loader().CL_KERNEL_ARG_ADDRESS_QUALIFIER
    call("clGetKernelArgInfo", kernel, index, qualifier, ffi.sizeof("uint32_t"), space, None)
    if space[0] == loader().CL_KERNEL_ARG_ADDRESS_LOCAL:
        call("clSetKernelArg", kernel, index, min(size, bench.max_buffer), None)
        return 0
    _driver.set_argument(kernel, index, struct.pack("P", bench.zeros(size)))
    return size


def _pack(name: str, kind: str, text: str) -> bytes:
    if kind not in _SCALARS:
        cure = "time it yourself, and give --seconds"
        raise XschedError(f"--arg cannot give {name}, which is a {kind}: {cure}")
    code = _SCALARS[kind]
    try:
        if code in "efd":
            return struct.pack(code, float(text))
        is_plain = text.strip().lstrip("+-").isdecimal()
        value = int(text) if is_plain else parse_amount(text)
        return struct.pack(code, value if value % 1 else int(value))
    except (ValueError, OverflowError, struct.error, XschedError):
        raise XschedError(f"{text!r} does not fit {name}, which is a {kind}") from None
