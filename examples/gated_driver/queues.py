"""The mill driver's HwQueue and HwCommand, for Python programs."""

import cffi

from xsched import HwCommand, HwQueue

ffi = cffi.FFI()
ffi.cdef("""
    typedef struct { int *numbers; size_t count; } MillLog;
    int millStreamOpen(void **), millStreamClose(void *), millStreamWait(void *);
    int millRun(void *, int number, unsigned us, MillLog *, unsigned, void **after, void **done);
""")
driver = ffi.dlopen("libmill.so")


class MillQueue(HwQueue):
    platform = "mill"
    device = "mill:0"

    def __init__(self, capacity: int = 10_000) -> None:
        opened = ffi.new("void **")
        driver.millStreamOpen(opened)
        self.native, self._numbers = opened[0], ffi.new("int[]", capacity)
        self.log = ffi.new("MillLog *", [self._numbers])

    def numbers(self) -> list[int]:
        return list(self._numbers[0 : self.log.count])

    def synchronize(self) -> None:
        if driver.millStreamWait(self.native):
            raise RuntimeError("a command has failed")


class MillCommand(HwCommand):
    def __init__(self, queue: MillQueue, number: int, us: int = 100) -> None:
        self._arguments = (queue.native, number, us, queue.log)

    def enqueue(self) -> None:
        if driver.millRun(*self._arguments, 0, ffi.NULL, ffi.NULL):
            raise RuntimeError("the mill refused a command")
