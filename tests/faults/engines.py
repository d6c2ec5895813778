"""A program that drives bare engines by the lines of its input, each an expression to evaluate."""

import sys
import threading

from xsched._base.native import ffi, lib

engines = []


def create(count=1, device=b"bench"):
    names = {"platform": ffi.new("char[]", b"bench"), "device": ffi.new("char[]", device)}
    engines.extend(lib.xs_engine_create(ffi.new("XsEngineConfig *", names)) for _ in range(count))


def destroy(count=1):
    for _ in range(count):
        lib.xs_engine_destroy(engines.pop())


def hint(which, priority):
    return lib.xs_engine_hint(engines[which], lib.XS_HINT_PRIORITY, priority)


def submit(which=-1):
    """Returns whether the command may launch at once."""
    lib.xs_engine_submit(engines[which], (1, 1, False))
    return lib.xs_engine_next_action(engines[which]).kind == lib.XS_LAUNCH


def work(which=-1):
    launched = submit(which)
    lib.xs_engine_completed(engines[which], 2**62)
    return launched


def hint_in_background(which, priority):
    threading.Thread(target=hint, args=(which, priority)).start()


if __name__ == "__main__":
    for line in sys.stdin:
        print(eval(line), flush=True)
