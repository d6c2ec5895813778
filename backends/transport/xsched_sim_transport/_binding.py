"""What the drivers' Python bindings share: the library, and handles that close themselves."""

from __future__ import annotations

import functools
import os
import re
import weakref
from pathlib import Path
from typing import Any, ClassVar, Self

import cffi

from xsched_sim_transport._devices import use_this_python
from xsched_sim_transport._protocol import UNLIMITED, Status


def read_header(path: Path) -> Any:
    ffi = cffi.FFI()
    ffi.cdef(re.sub(r"(?m)#ifdef __cplusplus\n.*\n#endif|^#.*", "", path.read_text()))
    return ffi


class Library:
    """libNAME.so, as NAME.h in the same folder describes it. Its names all begin with NAME_."""

    def __init__(self, folder: Path, name: str, error: type[Exception]) -> None:
        self.ffi = read_header(folder / f"{name}.h")
        self.name, self.error = name, error
        self._path = folder / f"lib{name}.so"

    @functools.cached_property
    def _loaded(self) -> Any:
        # By its soname first, as a C program would, so that a library that wraps it is found.
        try:
            return self.ffi.dlopen(self._path.name)
        except OSError:
            return self.ffi.dlopen(str(self._path))

    def function(self, name: str) -> Any:
        return getattr(self._loaded, f"{self.name}_{name}")

    def text(self, name: str, *arguments: object) -> str:
        content: bytes = self.ffi.string(self.function(name)(*arguments))
        return content.decode(errors="replace")

    def call(self, name: str, *arguments: object) -> bool:
        """False if the driver says BUSY. Raises for every other status but OK."""
        try:
            status = self.function(name)(*arguments)
        except OverflowError:
            raise self.error(f"{self.name}_{name}: a number is negative or too large") from None
        if status not in (Status.OK, Status.TIMEOUT):
            raise self.error(self.text("error"))
        return bool(status == Status.OK)


def _destroy(function: Any, pointer: object, owner_pid: int, context: object) -> None:
    """Holding `context` until now kept the collector from closing it first."""
    if os.getpid() == owner_pid:  # a forked child must not destroy what its parent still uses
        function(pointer)


class Handle:
    """An object of the driver's. It is destroyed by `close`, a `with` block, or the collector."""

    _library: ClassVar[Library]

    def __init__(self, kind: str, context: BaseContext | None, *arguments: object) -> None:
        library = self._library
        created = library.ffi.new(f"{library.name}_{kind} *")
        if context:
            library.call(f"{kind}_create", context._pointer, *arguments, created)
        else:
            library.call("open", *arguments, created)
        self._kind, self._raw = kind, created[0]
        destroy = library.function(f"{kind}_destroy" if context else "close")
        self._finalizer = weakref.finalize(self, _destroy, destroy, self._raw, os.getpid(), context)
        self._finalizer.atexit = False  # other threads may still use it, and the device cleans up
        if context:
            context._children.add(self)

    @property
    def _pointer(self) -> Any:
        if not self._finalizer.alive:
            raise self._library.error(f"the {self._kind} is closed")
        return self._raw

    def _call(self, name: str, *arguments: object) -> bool:
        return self._library.call(name, self._pointer, *arguments)

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class BaseContext(Handle):
    def __init__(self, configuration: object) -> None:
        self._children: weakref.WeakSet[Handle] = weakref.WeakSet()
        use_this_python()
        super().__init__("context", None, configuration)

    def step(self, cycles: int | None) -> None:
        """Let the whole device run `cycles` more and then stand still. None lets it run freely."""
        self._call("step", UNLIMITED if cycles is None else cycles)

    def close(self) -> None:
        """Closes everything that was made in it too."""
        # Queues go first: under a scheduler, freeing memory waits for their held launches.
        for child in sorted(self._children, key=lambda child: not isinstance(child, BaseQueue)):
            child.close()
        super().close()


class BaseQueue(Handle):
    @property
    def device(self) -> str:
        return self._library.text("queue_device", self._pointer)

    @property
    def handle(self) -> int:
        return int(self._library.ffi.cast("uintptr_t", self._pointer))

    def _read_stats(self) -> dict[str, int]:
        stats = self._library.ffi.new(f"{self._library.name}_stats *")
        self._call("queue_stats", stats)
        return {name: getattr(stats, name) for name in dir(stats)}

    def synchronize(self) -> None:
        self._call("synchronize")

    def is_idle(self) -> bool:
        """Like `synchronize`, but gives False instead of waiting."""
        return self._call("query")

    def deactivate(self) -> None:
        self._call("deactivate")

    def reactivate(self) -> None:
        self._call("reactivate")

    def interrupt(self) -> None:
        self._call("interrupt")

    def restore(self) -> None:
        self._call("restore")
