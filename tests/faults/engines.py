"""A program that drives bare queues by the lines of its input, each an expression to evaluate."""

import sys
import threading

from xsched._base.native import ffi, lib

engines = []
PLATFORM = ffi.new("char[]", b"bench")
DRIVER = ffi.new("XsDriver *", {"finish": lib.XS_FINISH_BY_RETURN})


def create(count=1, device=b"bench"):
    setup = ffi.new("XsQueueSetup *", {"platform": PLATFORM, "device": [device], "driver": DRIVER})
    engines.extend(lib.xs_queue_create(setup) for _ in range(count))


def destroy(count=1):
    for _ in range(count):
        lib.xs_queue_close(engines[-1])
        lib.xs_queue_release(engines.pop())


def hint(which, priority):
    return lib.xs_queue_hint(engines[which], lib.XS_HINT_PRIORITY, priority)


def submit(which=-1):
    """Returns whether the command may launch at once."""
    return bool(lib.xs_queue_try_turn(engines[which], (1, 1, False), True))


def work(which=-1):
    launched = submit(which)
    if launched:
        lib.xs_queue_end_call(engines[which], (0, 0))
    return launched


def hint_in_background(which, priority):
    threading.Thread(target=hint, args=(which, priority)).start()


if __name__ == "__main__":
    for line in sys.stdin:
        print(eval(line), flush=True)
