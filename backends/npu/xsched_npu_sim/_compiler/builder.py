"""The design that is being described, and the module that it becomes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, ClassVar, NamedTuple

from xsched_npu_sim import _insts as insts
from xsched_npu_sim._compiler.sequence import Deferred, Emitter
from xsched_npu_sim._compiler.source import mistake, where
from xsched_npu_sim._design import Design, Fifo, from_xclbin, to_xclbin
from xsched_npu_sim._layout import Layout


class Built(NamedTuple):
    """The contents of final.xclbin, and the words of insts.txt."""

    xclbin: bytes
    instructions: list[int]


class Module:
    """Stands in for the MLIR module. Printing one marks it as the script's result."""

    last_resolved: ClassVar[Built | None] = None
    last_printed: ClassVar[Built | None] = None

    def __init__(self) -> None:
        self.built: Built | None = None
        self._summary = "an empty module"

    @property
    def operation(self) -> Module:
        return self

    def verify(self) -> bool:
        """A design with a mistake has raised by now."""
        return True

    def resolve(self, design: Design, stream: insts.InstructionStream) -> None:
        if self.built:
            raise mistake("a module holds one device")
        self.built = Module.last_resolved = Built(to_xclbin(design), insts.encode(stream))
        from_xclbin(self.built.xclbin)
        self._summary = (
            f"a design for {design.generation}: columns {design.columns}, "
            f"cores {len(design.cores)}, FIFOs {len(design.fifos)}, "
            f"instructions {len(stream.instructions)}"
        )

    def __str__(self) -> str:
        Module.last_printed = self.built or Module.last_printed
        return f"// {self._summary}"


class Builder:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.routine_numbers: dict[Any, int] = {}
        self.sequence: list[tuple[str, Deferred]] | None = None
        self.in_sequence = False

    def fifo(self, name: str) -> Fifo:
        for fifo in self.design.fifos:
            if fifo.name == name:
                return fifo
        raise mistake(f"there is no FIFO named {name!r}")


module_in_use: ContextVar[Module | None] = ContextVar("module", default=None)
_builder: ContextVar[Builder | None] = ContextVar("builder", default=None)


@contextlib.contextmanager
def building(design: Design, module: Module) -> Iterator[None]:
    builder = Builder(design)
    token = _builder.set(builder)
    try:
        yield
    finally:
        _builder.reset(token)
    module.resolve(design, Emitter(Layout(design)).run(builder.sequence or []))


def current() -> Builder:
    if builder := _builder.get():
        return builder
    raise mistake("this belongs in a function decorated with @device")


def defer(emit: Deferred) -> None:
    """Add to the runtime sequence. Channels and addresses are known once the design is whole."""
    builder = current()
    if builder.sequence is None or not builder.in_sequence:
        raise mistake("this belongs in the runtime sequence")
    builder.sequence.append((where(), emit))
