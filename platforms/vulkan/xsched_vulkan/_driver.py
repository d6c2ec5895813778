"""The few calls of the Vulkan loader that Python needs. Handles are integers."""

import functools
from collections.abc import Sequence
from typing import Any

from xsched import XschedError
from xsched.ports import bind
from xsched_vulkan._locate import SONAME, find_header

_NAMES = """
    vkCreateInstance vkEnumeratePhysicalDevices vkGetPhysicalDeviceProperties2 vkCreateDevice
    vkGetDeviceQueue vkQueueSubmit vkQueueWaitIdle VkPhysicalDeviceIDProperties VK_API_VERSION_1_1
"""


@functools.cache
def _binding() -> tuple[Any, Any]:
    header = find_header()
    return bind(SONAME, header, _NAMES.split(), [f"-I{header.parents[1]}"])


def call(name: str, *arguments: object) -> None:
    status = getattr(_binding()[1], name)(*arguments)
    if status and status < 0:
        raise XschedError(f"{name} failed with VkResult {status}")


def _create(name: str, *arguments: object) -> int:
    made = _binding()[0].new("uintptr_t *")
    call(name, *arguments, made)
    return int(made[0])


def _new(struct: str, structure_type: str, **fields: object) -> Any:
    ffi, loader = _binding()
    fields["sType"] = getattr(loader, f"VK_STRUCTURE_TYPE_{structure_type}")
    return ffi.new(f"{struct} *", fields)


def open_first_queue() -> int:
    ffi, loader = _binding()
    program = _new("VkApplicationInfo", "APPLICATION_INFO", apiVersion=loader.VK_API_VERSION_1_1)
    about = _new("VkInstanceCreateInfo", "INSTANCE_CREATE_INFO", pApplicationInfo=program)
    instance = _create("vkCreateInstance", about, ffi.NULL)
    physical = _create("vkEnumeratePhysicalDevices", instance, ffi.new("uint32_t *", 1))
    if not physical:
        raise XschedError("Vulkan finds no device")
    queue = _new("VkDeviceQueueCreateInfo", "DEVICE_QUEUE_CREATE_INFO", queueCount=1)
    priorities = ffi.new("float[]", [1])
    queue.pQueuePriorities = priorities
    info = _new("VkDeviceCreateInfo", "DEVICE_CREATE_INFO", queueCreateInfoCount=1)
    info.pQueueCreateInfos = queue
    return _create("vkGetDeviceQueue", _create("vkCreateDevice", physical, info, ffi.NULL), 0, 0)


def submit(queue: int, command_buffers: Sequence[int]) -> None:
    buffers = _binding()[0].new("VkCommandBuffer[]", list(command_buffers))
    info = _new("VkSubmitInfo", "SUBMIT_INFO", commandBufferCount=len(buffers))
    info.pCommandBuffers = buffers
    call("vkQueueSubmit", queue, 1, info, 0)


def device_key(physical_device: int) -> str:
    """As in shim/devices.c."""
    identity = _new("VkPhysicalDeviceIDProperties", "PHYSICAL_DEVICE_ID_PROPERTIES")
    answer = _new("VkPhysicalDeviceProperties2", "PHYSICAL_DEVICE_PROPERTIES_2", pNext=identity)
    call("vkGetPhysicalDeviceProperties2", physical_device, answer)
    if answer.properties.deviceType == _binding()[1].VK_PHYSICAL_DEVICE_TYPE_CPU:
        return "cpu"
    if any(identity.deviceUUID):
        return f"uuid:{bytes(identity.deviceUUID).hex()}"
    return f"model:{answer.properties.vendorID:04x}:{answer.properties.deviceID:04x}"
