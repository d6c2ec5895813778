"""Takes OpenCL buffers of 16 MiB until one is refused. It needs only the system's own Python."""

import sys
from ctypes import CDLL, byref, c_int, c_size_t, c_ulong, c_void_p

cl = CDLL("libOpenCL.so.1")
cl.clCreateContext.restype = cl.clCreateCommandQueue.restype = c_void_p
platform, device, status = c_void_p(), c_void_p(), c_int()
cl.clGetPlatformIDs(1, byref(platform), None)
cl.clGetDeviceIDs(platform, c_ulong(0xFFFFFFFF), 1, byref(device), None)
context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
cl.clCreateCommandQueue(context, device, c_ulong(0), None)
for _ in sys.stdin:
    count = 0
    while count < 20:
        cl.clCreateBuffer(context, c_ulong(1), c_size_t(16 << 20), None, byref(status))
        if status.value:
            break
        count += 1
    print(count, status.value, flush=True)
