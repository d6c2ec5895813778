"""The design that is being described, and the module that it becomes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from xsched_npu_sim import _insts as insts
from xsched_npu_sim._compiler import module_text
from xsched_npu_sim._compiler.depths import settle_depths
from xsched_npu_sim._compiler.linker import link
from xsched_npu_sim._compiler.sequence import Deferred, Emitter, ShimChannel
from xsched_npu_sim._compiler.source import mistake, where
from xsched_npu_sim._compiler.switches import Connections, flows_through
from xsched_npu_sim._design import ArrayType, Design, Fifo, from_xclbin, to_xclbin
from xsched_npu_sim._layout import Layout

if TYPE_CHECKING:
    from xsched_npu_sim._compiler.tracing import Trace


class Built(NamedTuple):
    """The contents of final.xclbin, and the words of insts.txt."""

    xclbin: bytes
    instructions: list[int]


class Module:
    """Stands in for the MLIR module. Printing one marks it as the script's result."""

    last_resolved: ClassVar[Module | None] = None
    last_printed: ClassVar[Module | None] = None
    for_aiecc: ClassVar[bool] = False
    """Under a Makefile, a module prints whole, and its kernels are left for aiecc to link."""

    def __init__(self) -> None:
        self._unlinked: Built | None = None
        self._objects: dict[str, bytes] = {}
        self._summary = "an empty module"
        self.host_types: list[ArrayType] = []
        """The types of the runtime sequence's arguments."""

    @property
    def operation(self) -> Module:
        return self

    def verify(self) -> bool:
        """A design with a mistake has raised by now."""
        return True

    def resolve(
        self, design: Design, stream: insts.InstructionStream, objects: dict[str, bytes]
    ) -> None:
        if self._unlinked:
            raise mistake("a module holds one device")
        self._unlinked, self._objects = Built(to_xclbin(design), insts.encode(stream)), objects
        from_xclbin(self._unlinked.xclbin)
        Module.last_resolved = self
        self._summary = (
            f"a design for {design.generation}: columns {design.columns}, "
            f"cores {len(design.cores)}, FIFOs {len(design.fifos)}, "
            f"instructions {len(stream.instructions)}"
        )

    @property
    def is_empty(self) -> bool:
        return self._unlinked is None

    @property
    def built(self) -> Built | None:
        return self._unlinked and linked(self._unlinked, self._objects)

    @property
    def text(self) -> str:
        """The whole module, as aiecc and the parser of traces read it."""
        content = module_text.encode(*self._unlinked, self._objects) if self._unlinked else ""
        return f"// {self._summary}\n{content}"

    def __str__(self) -> str:
        if self._unlinked:
            Module.last_printed = self
        return self.text if self._unlinked and self.for_aiecc else f"// {self._summary}"


def linked(unlinked: Built, objects: dict[str, bytes], folder: Path = Path()) -> Built:
    design = from_xclbin(unlinked.xclbin)
    if not design.kernels:
        return unlinked
    link(design, objects, folder)
    return unlinked._replace(xclbin=to_xclbin(design))


class Builder:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.routine_numbers: dict[Any, int] = {}
        self.objects: dict[str, bytes] = {}
        """The object files that were compiled while the design was described."""
        self.kernel_objects: dict[tuple[str, str], str | None] = {}
        """For a function and its link_with, its object file, or None if NumPy stands in."""
        self.one_depth: set[str] = set()
        self.named_channels: dict[str, ShimChannel] = {}
        self.traces: dict[str, Trace] = {}
        self.connections: Connections = {}
        self.lowered: dict[Any, Any] = {}
        """For each tile, buffer, lock and FIFO of the high level, what it is at the placed one."""
        self.host_types: list[ArrayType] = []
        self.sequence_ending: list[Callable[[], None]] = []
        """What is added to the runtime sequence after the design's own part."""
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
    design.flows += flows_through(builder.connections)
    settle_depths(design, builder.one_depth)
    module.host_types = builder.host_types
    stream = Emitter(Layout(design), builder.named_channels).run(builder.sequence or [])
    module.resolve(design, stream, builder.objects)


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
