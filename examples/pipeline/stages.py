"""The three stages, and the programs made of them. Nothing here knows of a scheduler.

usage: python stages.py pipeline|opencl|npu|systolic

For each line of input, a number of seconds, it works that long and prints each job's duration.
"""

import itertools
import json
import random
import sys
import time
from pathlib import Path

import numpy as np
import pyopencl as cl
import xsched_systolic_sim as systolic
from xsched_npu_sim import driver, toolchain

SIDE, SMALL_SIDE = 128, 32
# Stripes that run in four directions, as waves across the image and down it.
CLASSES = {"vertical": (4, 0), "horizontal": (0, 4), "rising": (3, 3), "falling": (3, -3)}
BLUR = """
__kernel void blur(__global const short *image, __global short *out, int width, int height) {
    int x = get_global_id(0), y = get_global_id(1), sum = 0;
    for (int down = -2; down <= 2; down++)
        for (int across = -2; across <= 2; across++)
            sum += image[clamp(y + down, 0, height - 1) * width + clamp(x + across, 0, width - 1)];
    out[y * width + x] = sum / 25;
}
"""


class Filter:
    """OpenCL: a 5 x 5 box blur."""

    def __init__(self, height, width):
        context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
        self.queue = cl.CommandQueue(context)
        flags = cl.mem_flags.READ_WRITE
        self.source, self.target = (cl.Buffer(context, flags, 2 * height * width) for _ in "st")
        self.kernel = cl.Program(context, BLUR).build().blur
        self.kernel.set_args(self.source, self.target, np.int32(width), np.int32(height))

    def __call__(self, image):
        result = np.empty_like(image)
        upload = cl.enqueue_copy(self.queue, self.source, image, is_blocking=False)
        cl.enqueue_nd_range_kernel(self.queue, self.kernel, image.shape[::-1], (16, 16))
        cl.enqueue_copy(self.queue, result, self.target, wait_for=[upload])
        return result


class Scale:
    """The NPU: each pixel is the mean of a block of 4 x 4."""

    def __init__(self, height, width):
        arguments = [f"--height={height}", f"--width={width}"]
        built = toolchain.build(Path(__file__).with_name("shrink.py"), arguments)
        context = driver.Context("npu1")
        self.queue = driver.Queue(context, built.xclbin)
        self.program = driver.Program(context, built.instructions)
        self.buffers = [driver.Buffer(context, 2 * height * width // n) for n in (1, 16)]

    def __call__(self, image):
        source, target = (buffer.data.view(np.int16) for buffer in self.buffers)
        source[:] = image.ravel()
        self.queue.wait(self.queue.launch(self.program, self.buffers))
        return target.reshape(image.shape[0] // 4, -1).copy()


class Classify:
    """The systolic array: one linear layer, whose rows are the classes' patterns."""

    def __init__(self, images, patterns):
        blank = np.zeros((images, patterns.shape[1]), int)
        case = systolic.compile_layers(systolic.Array(), blank, [patterns])
        context = systolic.Context(case.array)
        self.queue, self.memory = systolic.Queue(context), systolic.Memory(context, len(case.dram))
        self.program = systolic.Program(context, case.instructions, case.layers)
        self.layer = case.layers[0]
        self.queue.write(self.memory, case.dram)

    def __call__(self, images):
        layer = self.layer
        stored = np.zeros((layer.k_pad, layer.m_pad), np.int32)  # the device's layout
        stored[: layer.k, : layer.m] = images.reshape(layer.m, layer.k).T
        self.queue.write(self.memory, stored, layer.input_addr)
        self.queue.launch(self.program, self.memory)
        scores = self.queue.read(self.memory, layer.output_addr, layer.n_pad * layer.m_pad)
        return scores.reshape(layer.n_pad, layer.m_pad)[: layer.n, : layer.m].argmax(axis=0)


def stripes(side, across, down):
    y, x = np.mgrid[:side, :side] / side
    return np.sin(2 * np.pi * (across * x + down * y))


def noise(*shape):
    return np.random.default_rng(0).integers(0, 200, shape, np.int16)


def pipeline():
    patterns = [np.rint(50 * stripes(SMALL_SIDE, *waves)).ravel() for waves in CLASSES.values()]
    blur, scale = Filter(SIDE, SIDE), Scale(SIDE, SIDE)
    classify = Classify(1, np.array(patterns, int))
    images = [noise(SIDE, SIDE) + 25 * (1 + stripes(SIDE, *waves)) for waves in CLASSES.values()]
    frames = itertools.cycle(enumerate(np.array(images, np.int16)))

    def job():
        label, image = next(frames)
        if classify(scale(blur(image))) != [label]:
            sys.exit(f"the pipeline mistook {list(CLASSES)[label]} stripes for others")

    return job


def batch(device):
    if device == "opencl":
        stage, data = Filter(2048, 2048), noise(2048, 2048)
    elif device == "npu":
        stage, data = Scale(16384, SIDE), noise(16384, SIDE)
    else:
        stage, data = Classify(128, noise(4096, 1024)), noise(128, 1024)
    return lambda: stage(data)


def main(role):
    job = pipeline() if role == "pipeline" else batch(role)
    job()
    for line in sys.stdin:
        end, durations = time.monotonic() + float(line), []
        while not durations or time.monotonic() < end:
            if role == "pipeline":
                time.sleep(random.uniform(0.01, 0.03))  # until the camera's next frame
            start = time.perf_counter()
            job()
            durations.append(time.perf_counter() - start)
        print(json.dumps(durations), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
