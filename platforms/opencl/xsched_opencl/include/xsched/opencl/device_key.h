/* The name by which every process knows an OpenCL device. The shim and hal.h both write it, and
 * each includes OpenCL's header first. */
#pragma once
#include <stdio.h>
#include <string.h>

typedef struct {
    __typeof__(clGetPlatformInfo) *platform_info;
    __typeof__(clGetDeviceIDs) *devices;
    __typeof__(clGetDeviceInfo) *device_info;
} XschedOpenclCalls;

#define XSCHED_OPENCL_ASK(what, answer)                                                            \
    (calls.device_info(device, what, sizeof answer, &answer, NULL) == CL_SUCCESS)

/* The device of which this one is a part, or itself. */
static inline cl_device_id xsched_opencl_root(XschedOpenclCalls calls, cl_device_id device) {
    enum { XSCHED_PARENT = 0x1042 }; /* by number, since OpenCL 1.1 lacks it */
    for (cl_device_id up; XSCHED_OPENCL_ASK(XSCHED_PARENT, up) && up;) device = up;
    return device;
}

/* `key` has room for 96 bytes or more. */
static inline void xsched_opencl_key(XschedOpenclCalls calls, cl_device_id device, char *key,
                                     size_t room) {
    /* By number, since older headers lack these extensions. */
    enum { XSCHED_UUID = 0x106A, XSCHED_PCI_BUS_INFO = 0x410F, XSCHED_TOPOLOGY_AMD = 0x4037 };
    unsigned char uuid[16] = {0}, no_uuid[16] = {0};
    cl_uint pci[4];
    cl_device_type type;
    struct {
        cl_uint type; /* 1 is PCIe */
        unsigned char unused[17], bus, device, function;
    } topology;
    device = xsched_opencl_root(calls, device);
    if (XSCHED_OPENCL_ASK(CL_DEVICE_TYPE, type) && type & CL_DEVICE_TYPE_CPU) {
        strcpy(key, "cpu");
    } else if (XSCHED_OPENCL_ASK(XSCHED_UUID, uuid) && memcmp(uuid, no_uuid, sizeof uuid)) {
        key += sprintf(key, "uuid:");
        for (size_t i = 0; i < sizeof uuid; i++) key += sprintf(key, "%02x", uuid[i]);
    } else if (XSCHED_OPENCL_ASK(XSCHED_PCI_BUS_INFO, pci)) {
        sprintf(key, "pci:%04x:%02x:%02x.%x", pci[0], pci[1], pci[2], pci[3]);
    } else if (XSCHED_OPENCL_ASK(XSCHED_TOPOLOGY_AMD, topology) && topology.type == 1) {
        sprintf(key, "pci:0000:%02x:%02x.%x", topology.bus, topology.device, topology.function);
    } else {
        cl_platform_id platform;
        cl_device_id all[256];
        cl_uint most = sizeof all / sizeof *all, count = 0, ordinal = 0;
        char vendor[256] = "", name[256] = "";
        if (XSCHED_OPENCL_ASK(CL_DEVICE_PLATFORM, platform) &&
            !calls.devices(platform, CL_DEVICE_TYPE_ALL, most, all, &count) &&
            !calls.platform_info(platform, CL_PLATFORM_NAME, sizeof vendor, vendor, NULL))
            (void)XSCHED_OPENCL_ASK(CL_DEVICE_NAME, name);
        while (ordinal < count && ordinal < most && all[ordinal] != device) ordinal++;
        snprintf(key, room, "%.30s/%.55s/%u", vendor, name, ordinal);
    }
}
