/* The name by which every process knows an OpenCL device. The shim and hal.h both write it, and
 * each includes OpenCL's header first. */
#pragma once
#include <stdio.h>
#include <string.h>
#include <xsched/platform.h>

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

/* Fills in the card's PCI address, from whichever extension the driver has. By number, since older
 * headers lack them. */
static inline bool xsched_opencl_address(XschedOpenclCalls calls, cl_device_id device,
                                         XsCard *card) {
    enum { XSCHED_PCI_BUS_INFO = 0x410F, XSCHED_TOPOLOGY_AMD = 0x4037, XSCHED_PCIE = 1 };
    struct {
        cl_uint type;
        unsigned char unused[17], bus, device, function;
    } topology;
    if (XSCHED_OPENCL_ASK(XSCHED_PCI_BUS_INFO, card->pci)) return true;
    if (!XSCHED_OPENCL_ASK(XSCHED_TOPOLOGY_AMD, topology) || topology.type != XSCHED_PCIE)
        return false;
    card->pci[1] = topology.bus;
    card->pci[2] = topology.device;
    card->pci[3] = topology.function;
    return true;
}

static inline void xsched_opencl_key(XschedOpenclCalls calls, cl_device_id device,
                                     char key[XS_KEY_ROOM]) {
    enum { XSCHED_UUID = 0x106A };
    cl_device_type type;
    XsCard card;
    memset(&card, 0, sizeof card);
    device = xsched_opencl_root(calls, device);
    card.is_cpu = XSCHED_OPENCL_ASK(CL_DEVICE_TYPE, type) && type & CL_DEVICE_TYPE_CPU;
    card.has_pci = xsched_opencl_address(calls, device, &card);
    (void)XSCHED_OPENCL_ASK(CL_DEVICE_VENDOR_ID, card.vendor);
    (void)XSCHED_OPENCL_ASK(XSCHED_UUID, card.uuid);
    xs_card_key(&card, key);
    if (*key) return;

    cl_platform_id platform;
    cl_device_id all[256];
    cl_uint most = sizeof all / sizeof *all, count = 0, ordinal = 0;
    char vendor[256] = "", name[256] = "";
    if (XSCHED_OPENCL_ASK(CL_DEVICE_PLATFORM, platform) &&
        !calls.devices(platform, CL_DEVICE_TYPE_ALL, most, all, &count) &&
        !calls.platform_info(platform, CL_PLATFORM_NAME, sizeof vendor, vendor, NULL))
        (void)XSCHED_OPENCL_ASK(CL_DEVICE_NAME, name);
    while (ordinal < count && ordinal < most && all[ordinal] != device) ordinal++;
    snprintf(key, XS_KEY_ROOM, "%.30s/%.55s/%u", vendor, name, ordinal);
}
