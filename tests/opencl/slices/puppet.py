"""A PyOpenCL program that builds and launches what it is told to, one JSON line at a time.

Every kernel is `k(global uint *out, uint rounds)`.
"""

import hashlib
import json
import os
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
program = kernel = queue = None


def adopt(built):
    """Each program gets a queue, whose counts are then that program's alone."""
    global program, kernel, queue
    program, kernel, queue = built, cl.Kernel(built, "k"), cl.CommandQueue(context)


def build(source, options):
    adopt(cl.Program(context, source).build(options, cache_dir=False))


def link(sources):
    adopt(cl.link_program(context, [cl.Program(context, text).compile() for text in sources]))


def save(path):
    Path(path).write_bytes(program.binaries[0])


def load(path):
    adopt(cl.Program(context, context.devices, [Path(path).read_bytes()]).build())


def launch(size, local, offset, rounds):
    out = np.arange(np.prod(size) + 64, dtype=np.uint32)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffer = cl.Buffer(context, flags, hostbuf=out)
    kernel.set_arg(0, buffer)
    kernel.set_arg(1, np.uint32(rounds))
    cl.enqueue_nd_range_kernel(queue, kernel, size, local, offset).wait()
    cl.enqueue_copy(queue, out, buffer)
    return hashlib.sha256(out).hexdigest()


ACTS = {act.__name__: act for act in (build, link, save, load, launch, os.chdir, os.putenv)}
for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps(ACTS[name](*arguments)), flush=True)
