"""A plain CUDA program for `xsched doctor`: one fill, and a wait."""

import sys

from xsched import XschedError
from xsched_cuda._driver import call, current, handle_from

try:
    call("cuInit", 0)
    with current(handle_from("cuDevicePrimaryCtxRetain", 0)):
        memory = handle_from("cuMemAlloc_v2", 4)
        call("cuMemsetD32Async", memory, 1, 1, 0)
        call("cuStreamSynchronize", 0)
    call("cuDevicePrimaryCtxRelease_v2", 0)
except XschedError as error:
    sys.exit(str(error))
