"""The few calls of the Vulkan loader that Python needs. Handles are integers."""

import functools
from collections.abc import Sequence
from typing import Any

from cffi import FFI

from xsched import XschedError

ffi = FFI()
ffi.cdef("""
typedef uintptr_t Handle;
typedef uint32_t u32;
typedef struct { int type; void *next; char *name; u32 version; char *engine; u32 engine_version,
                 api_version; } Application;
typedef struct { int type; void *next; u32 flags; Application *application; u32 layers;
                 void *layer; u32 extensions; void *extension; } InstanceInfo;
typedef struct { int type; void *next; u32 flags, family, count; float *priorities; } QueueInfo;
typedef struct { int type; void *next; u32 flags, queues; QueueInfo *queue; u32 layers; void *layer;
                 u32 extensions; void *extension, *features; } DeviceInfo;
typedef struct { int type; void *next; u32 waits; void *wait, *stages; u32 buffers; Handle *buffer;
                 u32 signals; void *signal; } SubmitInfo;
typedef struct { int type; void *next; uint8_t uuid[16], rest[32]; } Identity;
typedef struct { int type; void *next; u32 api_version, driver_version, vendor, model, kind;
                 uint8_t rest[804]; } Properties;
int vkCreateInstance(InstanceInfo *, void *, Handle *);
int vkEnumeratePhysicalDevices(Handle, u32 *, Handle *);
void vkGetPhysicalDeviceProperties2(Handle, Properties *);
int vkCreateDevice(Handle, DeviceInfo *, void *, Handle *);
void vkGetDeviceQueue(Handle, u32, u32, Handle *);
int vkQueueSubmit(Handle, u32, SubmitInfo *, uint64_t);
int vkQueueWaitIdle(Handle);
""")
_INSTANCE_INFO, _QUEUE_INFO, _DEVICE_INFO, _SUBMIT_INFO = 1, 2, 3, 4
_PROPERTIES_2, _ID_PROPERTIES = 1000059001, 1000071004
_VERSION_1_1, _CPU = 1 << 22 | 1 << 12, 4


@functools.cache
def _loader() -> Any:
    try:
        return ffi.dlopen("libvulkan.so.1")
    except OSError:
        raise XschedError("libvulkan.so.1 is missing: install libvulkan1") from None


def call(name: str, *arguments: object) -> None:
    status = getattr(_loader(), name)(*arguments)
    if status and status < 0:
        raise XschedError(f"{name} failed with VkResult {status}")


def _create(name: str, *arguments: object) -> int:
    made = ffi.new("Handle *")
    call(name, *arguments, made)
    return int(made[0])


def open_first_queue() -> int:
    application = ffi.new("Application *", {"api_version": _VERSION_1_1})
    about = ffi.new("InstanceInfo *", {"type": _INSTANCE_INFO, "application": application})
    instance = _create("vkCreateInstance", about, ffi.NULL)
    physical = _create("vkEnumeratePhysicalDevices", instance, ffi.new("u32 *", 1))
    if not physical:
        raise XschedError("Vulkan finds no device")
    priority = ffi.new("float *", 1)
    queue = ffi.new("QueueInfo *", {"type": _QUEUE_INFO, "count": 1, "priorities": priority})
    info = ffi.new("DeviceInfo *", {"type": _DEVICE_INFO, "queues": 1, "queue": queue})
    return _create("vkGetDeviceQueue", _create("vkCreateDevice", physical, info, ffi.NULL), 0, 0)


def submit(queue: int, command_buffers: Sequence[int]) -> None:
    buffers = ffi.new("Handle[]", list(command_buffers))
    fields = {"type": _SUBMIT_INFO, "buffers": len(command_buffers), "buffer": buffers}
    call("vkQueueSubmit", queue, 1, ffi.new("SubmitInfo *", fields), 0)


def device_key(physical_device: int) -> str:
    """As in shim/devices.c."""
    identity: Any = ffi.new("Identity *", {"type": _ID_PROPERTIES})
    properties: Any = ffi.new("Properties *", {"type": _PROPERTIES_2, "next": identity})
    call("vkGetPhysicalDeviceProperties2", physical_device, properties)
    if properties.kind == _CPU:
        return "cpu"
    if any(identity.uuid):
        return f"uuid:{bytes(identity.uuid).hex()}"
    return f"model:{properties.vendor:04x}:{properties.model:04x}"
