"""The toy driver's HwQueue and HwCommand, for Python programs."""

from collections.abc import Sequence

import cffi

from xsched import HwCommand, HwQueue

ffi = cffi.FFI()
ffi.cdef("""
    typedef struct { unsigned pieces, piece_us; } ToyEffort;
    typedef struct { long *sums; size_t capacity, count; } ToyLog;
    int toyQueueCreate(int device, void **queue);
    int toySum(void *queue, const int *values, size_t count, ToyEffort effort, ToyLog *log);
    int toyQueueWait(void *), toyQueuePause(void *), toyQueueContinue(void *);
    int toyQueueFreeze(void *), toyQueueThaw(void *);
""")
driver = ffi.dlopen("libtoy.so")


def check(status: int) -> None:
    if status:
        raise RuntimeError(f"the toy driver failed with status {status}")


class ToyQueue(HwQueue):
    platform = "toy"
    device = "toy:0"
    max_supported_level = 3

    def __init__(self, capacity: int = 1000) -> None:
        created = ffi.new("void **")
        check(driver.toyQueueCreate(0, created))
        self.native = created[0]
        self._sums = ffi.new("long[]", capacity)
        self.log = ffi.new("ToyLog *", [self._sums, capacity])

    def sums(self) -> list[int]:
        return list(self._sums[0 : self.log.count])

    def synchronize(self) -> None:
        check(driver.toyQueueWait(self.native))

    def deactivate(self) -> None:
        check(driver.toyQueuePause(self.native))

    def reactivate(self) -> None:
        check(driver.toyQueueContinue(self.native))

    def interrupt(self) -> None:
        check(driver.toyQueueFreeze(self.native))

    def restore(self) -> None:
        check(driver.toyQueueThaw(self.native))


class ToyCommand(HwCommand):
    def __init__(self, queue: ToyQueue, values: Sequence[int], pieces: int, piece_us: int) -> None:
        self._arguments = (queue.native, list(values), len(values), (pieces, piece_us), queue.log)

    def enqueue(self) -> None:
        check(driver.toySum(*self._arguments))
