"""Ten times, has four workers race for OpenCL buffers, prints their MiB, and kills them."""

import os
import signal
from ctypes import CDLL, byref, c_size_t, c_ulong, c_void_p

cl = CDLL("libOpenCL.so.1")
cl.clCreateContext.restype = cl.clCreateBuffer.restype = c_void_p
platform, device = c_void_p(), c_void_p()
cl.clGetPlatformIDs(1, byref(platform), None)
cl.clGetDeviceIDs(platform, c_ulong(0xFFFFFFFF), 1, byref(device), None)
context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))


def take():
    return cl.clCreateBuffer(context, c_ulong(1), c_size_t(1 << 20), None, None)


def work(ready, go, answers):
    count = bool(take())  # which joins the server, so that the race is for memory alone
    os.write(ready, b".")
    os.read(go, 1)
    while count < 100 and take():
        count += 1
    os.write(answers, bytes([count]))
    signal.pause()


for _ in range(10):
    ready, go, answers = os.pipe(), os.pipe(), os.pipe()
    workers = [os.fork() or work(ready[1], go[0], answers[1]) for _ in range(4)]
    for _ in workers:
        os.read(ready[0], 1)
    os.write(go[1], b"....")
    print(sum(os.read(answers[0], 1)[0] for _ in workers), flush=True)
    for pid in workers:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
