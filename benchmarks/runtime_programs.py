"""The programs of runtimes.py, which know nothing of xsched.

usage: python runtime_programs.py WAY MODEL
Each line of stdin is a JSON list: a method of Program, and its arguments.
"""

import hashlib
import json
import os
import queue
import sys
import threading
import time

import numpy as np

# Neither is to report to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None
CORES = len(os.sched_getaffinity(0))


def inputs(names, size):
    if names == ["x"]:  # the tests' small network
        return {"x": np.ones((size, 16), "f")}
    tokens = np.random.default_rng(0).integers(1000, 2000, (1, size))
    return {name: tokens if name == "input_ids" else np.ones_like(tokens) for name in names}


def onnxruntime(model, size, is_async=False):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = CORES + is_async  # the caller is one of them, unless it waits
    session, answers = ort.InferenceSession(model, options), queue.SimpleQueue()
    feed = inputs([item.name for item in session.get_inputs()], size)

    def run_async():
        session.run_async(None, feed, lambda outputs, *_: answers.put(outputs), None)
        return answers.get()[0]

    return run_async if is_async else lambda: session.run(None, feed)[0]


def openvino(model, size, is_async=False):
    import openvino as ov

    compiled = ov.Core().compile_model(model, "CPU")
    request = compiled.create_infer_request()
    feed = inputs([item.any_name for item in compiled.inputs], size)

    def start_async():
        request.start_async(feed)
        request.wait()
        return request.get_output_tensor().data

    return start_async if is_async else lambda: request.infer(feed)[0]


def litert(model, size):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model, num_threads=CORES)
    given, taken = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    batch = np.random.default_rng(0).random((size, *given["shape"][1:]), "f")
    interpreter.resize_tensor_input(given["index"], batch.shape)
    interpreter.allocate_tensors()

    def invoke():
        interpreter.set_tensor(given["index"], batch)
        interpreter.invoke()
        return interpreter.get_tensor(taken["index"])

    return invoke


class Program:
    def __init__(self, way, model):
        self.way, self.model, self.is_looping = way, model, False

    def resize(self, size):
        """Returns a digest of the output."""
        runtime, _, is_async = self.way.partition("_")
        self.call = globals()[runtime](self.model, size, *[True] * bool(is_async))
        return hashlib.sha256(self.call().tobytes()).hexdigest()

    def time_calls(self, count, pause_s):
        times = []
        for _ in range(count):
            began = time.perf_counter()
            self.call()
            times.append(time.perf_counter() - began)
            if pause_s:
                time.sleep(pause_s)
        return times

    def start_loop(self):
        def loop():
            while self.is_looping:
                self.call()

        self.is_looping, self.thread = True, threading.Thread(target=loop)
        self.thread.start()

    def stop_loop(self):
        self.is_looping = False
        self.thread.join()


if __name__ == "__main__":
    program = Program(*sys.argv[1:])
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(getattr(program, name)(*arguments)), flush=True)
