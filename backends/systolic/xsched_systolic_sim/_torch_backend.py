"""The torch.compile backend. It takes over the products of a compiled model's whole call."""

from __future__ import annotations

import functools
import inspect
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch._dynamo.eval_frame import OptimizeContext

from xsched_systolic_sim._accelerator import Accelerator
from xsched_systolic_sim._array import Array
from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._files import StrPath
from xsched_systolic_sim._torch_offload import offloading

_ARRAY_OPTIONS = ("rows", "cols", "depth", "data_bits")


def _is_alive(accelerator: Accelerator) -> bool:
    try:
        return bool(accelerator.queue.stats())
    except SystolicError:
        return False


class Backend:
    """A torch.compile backend with a queue of its own. It opens the device at the first run."""

    def __init__(self, array: Array | None = None, *, save_to: StrPath | None = None) -> None:
        self.array = array or Array()
        self._save_to = save_to
        self._lock = threading.Lock()
        self._opened: dict[int, Accelerator] = {}

    @property
    def accelerator(self) -> Accelerator:
        """Opened again in a forked child, which must not share DRAM, and after the device died."""
        with self._lock:
            opened = self._opened.get(os.getpid())
            if opened is None or not _is_alive(opened):
                opened = self._opened[os.getpid()] = Accelerator(self.array, save_to=self._save_to)
            return opened

    def __call__(self, graph: Any, example_inputs: object) -> Callable[..., Any]:
        def run(*inputs: Any) -> Any:
            with offloading(self.accelerator):
                return graph(*inputs)

        return run


_shared: dict[tuple[Array, StrPath | None], Backend] = {}


def _shared_backend(options: Mapping[str, Any] | None) -> Backend:
    sizes = dict(options or {})
    save_to = sizes.pop("save_to", None)
    if unknown := sizes.keys() - _ARRAY_OPTIONS:
        known = ", ".join(_ARRAY_OPTIONS)
        raise SystolicError(f"unknown option {min(unknown)!r}: use {known} or save_to")
    array = Array(**sizes)
    return _shared.setdefault((array, save_to), Backend(array, save_to=save_to))


def backend(
    graph: Any,
    example_inputs: object,
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compile a graph for the name "systolic". Models with the same options share a queue.

    torch.compile passes on its `mode`, which chooses among tunings that the array does not have.
    """
    return _shared_backend(options)(graph, example_inputs)


def _backend_of(context: Any) -> Backend | None:
    """Return our backend, if it is the one at the bottom of dynamo's wrappers."""
    compiler, options = context.callback, None
    while inner := getattr(compiler, "_torchdynamo_orig_backend", None):
        compiler = inner
    if isinstance(compiler, torch._TorchCompileWrapper):
        compiler, options = compiler.compiler_fn, compiler.kwargs.get("options")
    if compiler is backend:
        return _shared_backend(options)
    return compiler if isinstance(compiler, Backend) else None


_dynamo_wrap = OptimizeContext.__call__


def _wrap(context: Any, function: Any) -> Any:
    """Wrap a function as dynamo does, and if it is compiled for us, offload all of each call.

    A backend is shown only graphs, and those leave out recurrent layers, loops that break a graph
    and more. Dynamo's own hook for this, `backend_ctx_ctor`, cannot hold a dispatch mode.
    """
    compiled = _dynamo_wrap(context, function)
    chosen = _backend_of(context)
    if chosen is None or not inspect.isfunction(compiled):  # a module's forward comes here too
        return compiled

    @functools.wraps(compiled)
    def call(*args: Any, **kwargs: Any) -> Any:
        with offloading(chosen.accelerator):
            return compiled(*args, **kwargs)

    # With this, compiling it again unwraps it, as it does dynamo's own wrapper.
    vars(call)["_torchdynamo_wrapper_id"] = id(call)
    return call


OptimizeContext.__call__ = _wrap
