"""Every way in which a program runs a model on the three runtimes. It may run in Python 3.9.

usage: python clients.py RUNTIME MODEL
Each line of stdin names a way. It prints that way's output or error as a line.
"""

import contextlib
import os
import queue
import sys

import numpy as np

# Neither is to report to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None

X = np.linspace(-1, 1, 16, dtype="f")[None]
SPINNING = ["session.intra_op.spin_duration_us", "session.force_spinning_stop"]


def onnxruntime(model):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 2  # which run_async needs
    if "OWN_SPINNING" in os.environ:
        options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    session = ort.InferenceSession(model, options, providers=ort.get_available_providers())
    answers = queue.Queue()

    def with_binding():
        binding = session.io_binding()
        binding.bind_cpu_input("x", X)
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()

    def with_values():
        feed = {"x": ort.OrtValue.ortvalue_from_numpy(X)}
        return session.run_with_ort_values(["y"], feed)[0].numpy()

    def has_setting(key):
        with contextlib.suppress(RuntimeError):
            return session.get_session_options().get_session_config_entry(key)

    def run_async(x=X):
        def answer(outputs, data, error):
            answers.put(error or outputs + data)

        feed = {"x": x}
        session.run_async(["y"], feed, answer, [X])
        feed.clear()
        print("returned")
        return answers.get()

    return {
        "run": lambda: session.run(None, {"x": X}),
        "run_with_iobinding": with_binding,
        "run_with_ort_values": with_values,
        "run_async": run_async,
        "spinning": lambda: " ".join(filter(has_setting, SPINNING)),
        "wrong run": lambda: session.run(None, {"x": X.T}),
        "wrong run_async": lambda: run_async(X.T),
    }


def openvino(model):
    import openvino as ov

    compiled = ov.Core().compile_model(model, "CPU")
    request, answers = compiled.create_infer_request(), queue.Queue()

    def start_async(x=X):
        request.start_async(x)
        request.wait()
        return request.get_output_tensor().data

    def with_callback():
        other = compiled.create_infer_request()
        other.set_callback(answers.put, X)
        other.start_async(X)
        other.wait()
        return [answers.get(), other.get_output_tensor().data]

    def with_queue():
        requests, outputs = ov.AsyncInferQueue(compiled, 2), np.zeros((5, 16))
        requests.set_callback(lambda done, i: np.copyto(outputs[i], done.get_tensor("y").data[0]))
        inputs = [X * i for i in range(5)]  # which it does not copy
        for i, x in enumerate(inputs):
            requests.start_async(x, i)
        requests.wait_all()
        return outputs

    def left_running():
        requests = ov.AsyncInferQueue(compiled, 1)
        requests.start_async(np.ones((20000, 16), "f"))
        return []

    return {
        "call": lambda: compiled(X)[0],
        "infer": lambda: request.infer(X)[0],
        "infer_new_request": lambda: compiled.infer_new_request(X)[0],
        "start_async": start_async,
        "set_callback": with_callback,
        "AsyncInferQueue": with_queue,
        "wrong infer": lambda: request.infer(X.T),
        "wrong start_async": lambda: start_async(X.T),
        "left running": left_running,
    }


def litert(model):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model)
    interpreter.allocate_tensors()

    def invoke():
        interpreter.set_tensor(0, X)
        interpreter.invoke()
        return interpreter.get_tensor(4)

    def compiled(is_by_name):
        from ai_edge_litert.compiled_model import CompiledModel

        net = CompiledModel.from_file(model)
        (x,), (y,) = net.create_input_buffers(0), net.create_output_buffers(0)
        x.write(X)
        net.run_by_name("net", {"x": x}, {"y": y}) if is_by_name else net.run_by_index(0, [x], [y])
        return y.read(16, np.float32)

    return {
        "invoke": invoke,
        "signature": lambda: interpreter.get_signature_runner("net")(x=X)["y"],
        "run_by_index": lambda: compiled(False),
        "run_by_name": lambda: compiled(True),
        "wrong invoke": Interpreter(model).invoke,
    }


if __name__ == "__main__":
    ways = globals()[sys.argv[1]](sys.argv[2])
    for line in sys.stdin:
        try:
            result = ways[line.strip()]()
            print(
                repr(result) if isinstance(result, str) else np.asarray(result, "f").tobytes().hex()
            )
        except (Exception, KeyboardInterrupt) as error:
            print(repr(error))
