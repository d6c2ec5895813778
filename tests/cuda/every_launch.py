"""Makes one launch with each variant of each function, as found by `dlsym` or by a look-up.

every_launch.py dlsym|cuGetProcAddress|cuGetProcAddress_v2 < [[NAME, VERSION, SYMBOL, ARGS]...]
"""

import ctypes
import json
import sys
from ctypes import byref, c_uint64, c_void_p

driver, way = ctypes.CDLL("libcuda.so.1"), sys.argv[1]
context, function, graph = c_void_p(), c_void_p(), c_void_p()
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(byref(context), 0)
driver.cuCtxSetCurrent(context)
driver.cuModuleGetFunction(byref(function), None, b"any")
driver.cuGraphCreate(byref(graph), 0)
memory, config = ctypes.create_string_buffer(256), (ctypes.c_uint * 16)(1, 1, 1, 1, 1, 1)
one = c_uint64(1)
VALUES = {"f": function, "hGraph": graph, "hGraphExec": graph, "config": config, "hStream": None}


def find(name, version, symbol):
    if way == "dlsym":
        return getattr(driver, symbol)
    address, flags = c_void_p(), c_uint64(2 if symbol.endswith("_ptsz") else 0)
    assert not getattr(driver, way)(name.encode(), byref(address), version, flags, None)
    return driver._FuncPtr(address.value)


for name, version, symbol, parameters in json.load(sys.stdin):
    values = [VALUES.get(item, memory if is_pointer else one) for item, is_pointer in parameters]
    assert not find(name, version, symbol)(*values), symbol
driver.cuCtxSynchronize()
print("launched", flush=True)
