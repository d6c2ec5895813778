"""Names the functions in which the three runtimes run a model."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from xsched import Platform, PythonCall, PythonPlatform, hookimpl, plugin_manager

# The devices of _helpers.py that a runtime reaches through an API with a shim of its own.
_BENEATH = {
    "cuda:": ["cuda"],
    "openvino:GPU": ["opencl"],
    "onnxruntime:WebGpu": ["vulkan"],
    "qnn:gpu": ["opencl"],
    "litert:gpu": ["opencl", "vulkan"],
}


def _onnxruntime() -> Iterator[PythonCall]:
    # The native class, since the Python one checks its arguments first, and may then retry.
    session = "onnxruntime:capi._pybind_state.InferenceSession"
    device = "{session_device(self)}"
    yield PythonCall(
        f"{session}.__init__", parameters="self, options", before="limit_spinning(options)"
    )
    yield PythonCall(
        f"{session}.initialize_session",
        parameters="self, providers, options",
        after="note_providers(self, providers, options)",
    )
    for name in ("run", "run_with_iobinding", "run_with_ort_values", "run_with_ortvaluevector"):
        yield PythonCall(f"{session}.{name}", device)
    yield PythonCall(
        f"{session}.run_async",
        device,
        parameters="self, names, feed, callback, data",
        callback="callback",
        refuse="callback([], data, str(error))",
        copy=["names", "feed"],
    )


def _openvino() -> Iterator[PythonCall]:
    # Its callbacks are not called for work that fails or is cancelled, so we wait. A program may
    # make a request for each call, so all count as one kind.
    request, queue = "openvino:_pyopenvino.InferRequest", "openvino:_pyopenvino.AsyncInferQueue"
    yield PythonCall(f"{request}.infer", "{request_device(self)}", kind="0")
    yield PythonCall(f"{request}.start_async", "{request_device(self)}", kind="0", wait="self.wait")
    # As the call itself would, this first waits for an idle request. That takes no turn.
    wait = "self[self.get_idle_request_id()].wait"
    yield PythonCall(f"{queue}.start_async", "{queue_device(self)}", wait=wait)


def _litert() -> Iterator[PythonCall]:
    for package in ("ai_edge_litert", "tflite_runtime"):  # the second is its former name
        module = f"{package}.interpreter"
        yield PythonCall(
            f"{module}:Delegate.__init__",
            parameters="self, library, options=None",
            after="note_delegate(self, library, options)",
        )
        yield PythonCall(f"{module}:Interpreter.invoke", "{interpreter_device(self)}")
        runner_device = "{interpreter_device(self._interpreter)}"
        yield PythonCall(f"{module}:SignatureRunner.__call__", runner_device)
    model = "ai_edge_litert.compiled_model:CompiledModel"
    for name in ("from_file", "from_buffer"):
        yield PythonCall(
            f"{model}.{name}",
            parameters="cls, model=None, hardware_accel=None, environment=None, options=None",
            after="note_accelerators(result, hardware_accel, options)",
        )
    for name in ("run_by_index", "run_by_name"):
        yield PythonCall(f"{model}.{name}", "{model_device(self)}")


def _name(name: str) -> str:
    """Leaves the plain name to a port of the runtime's C API, where one is installed."""
    return f"{name}-python" if plugin_manager().has_plugin(name) else name


@hookimpl
def xsched_platforms() -> Iterable[Platform]:
    runtime = partial(
        PythonPlatform, helpers=Path(__file__).with_name("_helpers.py"), beneath=_BENEATH
    )
    return [
        runtime(
            _name("onnxruntime"),
            *_onnxruntime(),
            versions=("1.16", "1"),
            libraries=["onnxruntime_pybind11_state*"],
        ),
        runtime(
            _name("openvino"), *_openvino(), versions=("2024", "2026"), libraries=["_pyopenvino*"]
        ),
        runtime(
            _name("litert"),
            *_litert(),
            versions=("1", "2"),
            libraries=["_pywrap_litert_*", "_pywrap_tensorflow_interpreter_wrapper*"],
        ),
    ]
