"""Puts a Vulkan queue under an XQueue, at Level 1. Handles are integers, from any binding."""

from collections.abc import Hashable

from xsched import HwCommand, HwQueue
from xsched_vulkan import _driver

__all__ = ["Submit", "VulkanQueue"]


class VulkanQueue(HwQueue):
    """A VkQueue, which no other thread may use meanwhile. Its instance needs Vulkan 1.1."""

    platform = "vulkan"

    def __init__(self, physical_device: int, queue: int) -> None:
        self._device = _driver.device_key(physical_device)
        self._queue = queue

    @property
    def device(self) -> str:
        return self._device

    @property
    def handle(self) -> int:
        return self._queue

    def synchronize(self) -> None:
        _driver.call("vkQueueWaitIdle", self._queue)


class Submit(HwCommand):
    """Recorded command buffers, which must stay as they are until the command has ended."""

    def __init__(self, queue: VulkanQueue, *command_buffers: int) -> None:
        self._queue = queue
        self._buffers = command_buffers

    @property
    def kind(self) -> Hashable:
        return self._buffers

    def enqueue(self) -> None:
        _driver.submit(self._queue.handle, self._buffers)
