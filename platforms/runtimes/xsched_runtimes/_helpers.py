"""What the expressions of plugin.py use, mostly to find the key of a model's device.

This runs in the program's interpreter, which may be Python 3.9 and lack xsched.
"""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

CPU = "cpu"  # as OpenCL's and Vulkan's drivers for the CPU have it
known: dict[int, str] = {}
"""The key for each of the runtimes' objects, by its id. A WeakKeyDictionary is slower to ask."""


def remember(item: object, key: str) -> None:
    known[id(item)] = key
    weakref.finalize(item, known.pop, id(item), None).atexit = False


def best(keys: Iterable[str]) -> str:
    """Chooses the first accelerator, since the CPU only gets what that cannot run."""
    return next((key for key in keys if key != CPU), CPU)


# ---- OpenVINO ----


def openvino_key(names: str) -> str:
    """Reads a device such as "GPU.1", or a list such as "AUTO:NPU,CPU"."""
    devices = [name.strip(" ()").removesuffix(".0") for name in names.split(":")[-1].split(",")]
    return best(CPU if name.startswith("CPU") else f"openvino:{name}" for name in devices)


def request_device(request: Any, owner: Any = None) -> str:
    if key := known.get(id(request)):
        return key
    devices = request.get_compiled_model().get_property("EXECUTION_DEVICES")
    names = devices if isinstance(devices, str) else ",".join(devices)
    key = openvino_key(names)
    if "(" not in names:  # as AUTO marks the CPU, while the model is compiled for another device
        remember(request if owner is None else owner, key)
    return key


def queue_device(queue: Any) -> str:
    return known.get(id(queue)) or request_device(queue[0], queue)


# ---- ONNX Runtime ----

# Azure's provider comes first in the default list, and takes only operators that call a service.
ON_CPU = ("CPU", "Xnnpack", "Dnnl", "ACL", "ArmNN", "Azure")
ON_CUDA = ("CUDA", "Tensorrt", "NvTensorRTRTX")


def provider_key(provider: str, options: Mapping[str, str]) -> str:
    name, number = provider.removesuffix("ExecutionProvider"), options.get("device_id", "0")
    if name in ON_CPU:
        return CPU
    if name in ON_CUDA:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        return f"cuda:{''.join(visible[int(number) :][:1]).strip() or number}"
    if name == "OpenVINO" and "device_type" in options:
        return openvino_key(options["device_type"].partition("_")[0])  # as in GPU_FP16
    if name == "QNN":
        backend = (options.get("backend_type") or options.get("backend_path", "")).lower()
        backend = os.path.basename(backend)
        return CPU if "cpu" in backend else "qnn:gpu" if "gpu" in backend else "qnn:npu"
    return f"onnxruntime:{name}:{number}"


def note_providers(session: Any, names: Sequence[str], options: Sequence[Any]) -> None:
    """Most providers do not tell their options afterwards, and one that failed is not listed."""
    given = {name: options[place] for place, name in enumerate(names[: len(options)])}
    told = session.get_provider_options()
    keys = (
        provider_key(name, {**given.get(name, {}), **told.get(name, {})})
        for name in session.get_providers()
    )
    remember(session, best(keys))


def session_device(session: Any) -> str:
    return known.get(id(session), CPU)


def limit_spinning(options: Any) -> None:
    """Keeps a session's idle threads from spinning for 50 ms on the CPU after its turn has ended.

    A millisecond still spans the pauses of a tight loop. Older versions can only stop at once.
    """
    timed, at_once = "session.intra_op.spin_duration_us", "session.force_spinning_stop"
    for key in (timed, at_once, "session.intra_op.allow_spinning"):
        with suppress(RuntimeError):
            options.get_session_config_entry(key)
            return  # the program has chosen
    can_be_timed = int(sys.modules["onnxruntime"].__version__.split(".")[1]) >= 26
    options.add_session_config_entry(*((timed, "1000") if can_be_timed else (at_once, "1")))


# ---- LiteRT ----


def note_delegate(delegate: Any, library: str, options: Mapping[str, Any] | None) -> None:
    name = os.path.basename(library).partition(".")[0].removeprefix("lib").lower()
    which = f":{options['device']}" if options and options.get("device") else ""  # of Coral's
    device = "gpu" if "gpu" in name else name
    remember(delegate, CPU if "xnnpack" in name else f"litert:{device}{which}")


def interpreter_device(interpreter: Any) -> str:
    delegates = interpreter._delegates
    return best(known.get(id(item), "litert:delegate") for item in delegates) if delegates else CPU


def note_accelerators(model: Any, accelerators: int | None, options: Any) -> None:
    gpu, npu = 2, 4  # of HardwareAccelerator
    flags = int(getattr(options, "hardware_accelerators", accelerators) or 0)
    remember(model, "litert:npu" if flags & npu else "litert:gpu" if flags & gpu else CPU)


def model_device(model: Any) -> str:
    return known.get(id(model), CPU)
