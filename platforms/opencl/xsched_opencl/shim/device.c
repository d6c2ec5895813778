#include "shim.h"

#include <stdio.h>

/* By number, since older headers lack these extensions. */
enum { DEVICE_UUID = 0x106A, DEVICE_PCI_BUS_INFO = 0x410F, MAX_DEVICES = 256 };

typedef __typeof__(clGetDeviceInfo) GetDeviceInfo;
typedef __typeof__(clGetPlatformInfo) GetPlatformInfo;
typedef __typeof__(clGetDeviceIDs) GetDeviceIDs;

#define ASK(get, object, what, answer) ((get)(object, what, sizeof answer, &answer, NULL) == 0)

/* Writes the key that every process gives this device. The Python HwQueue calls it too. */
EXPORT void xsched_opencl_device_key(cl_device_id device, GetDeviceInfo *about_device,
                                     GetPlatformInfo *about_platform, GetDeviceIDs *list_devices,
                                     char key[160]) {
    for (cl_device_id parent; ASK(about_device, device, CL_DEVICE_PARENT_DEVICE, parent) && parent;)
        device = parent;
    cl_device_type type;
    unsigned char uuid[16] = {0};
    cl_uint pci[4];
    if (ASK(about_device, device, CL_DEVICE_TYPE, type) && type & CL_DEVICE_TYPE_CPU) {
        strcpy(key, "cpu");
    } else if (ASK(about_device, device, DEVICE_UUID, uuid) && memcmp(uuid, (char[16]){0}, 16)) {
        key += sprintf(key, "uuid:");
        for (int i = 0; i < 16; i++) key += sprintf(key, "%02x", uuid[i]);
    } else if (ASK(about_device, device, DEVICE_PCI_BUS_INFO, pci)) {
        sprintf(key, "pci:%04x:%02x:%02x.%x", pci[0], pci[1], pci[2], pci[3]);
    } else {
        char vendor[256] = "", name[256] = "";
        cl_platform_id platform = NULL;
        cl_device_id all[MAX_DEVICES];
        cl_uint count = 0, ordinal = 0;
        about_device(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
        about_device(device, CL_DEVICE_NAME, sizeof name, name, NULL);
        about_platform(platform, CL_PLATFORM_NAME, sizeof vendor, vendor, NULL);
        list_devices(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, all, &count);
        while (ordinal < XS_MIN(count, MAX_DEVICES) && all[ordinal] != device) ordinal++;
        snprintf(key, 160, "%.60s/%.80s/%u", vendor, name, ordinal);
    }
}

void describe_device(cl_device_id handle, Device *device) {
    *device = (Device){.compute_units = 1};
    xsched_opencl_device_key(handle, next.clGetDeviceInfo, next.clGetPlatformInfo,
                             next.clGetDeviceIDs, device->key);
    device->is_cpu = strcmp(device->key, "cpu") == 0;
    cl_device_exec_capabilities runs;
    cl_platform_id platform;
    char name[256];
    device->runs_native_kernels =
        ASK(next.clGetDeviceInfo, handle, CL_DEVICE_EXECUTION_CAPABILITIES, runs) &&
        runs & CL_EXEC_NATIVE_KERNEL;
    bool named = ASK(next.clGetDeviceInfo, handle, CL_DEVICE_PLATFORM, platform) &&
                 ASK(next.clGetPlatformInfo, platform, CL_PLATFORM_NAME, name);
    device->allows_early_release = named && strcmp(name, "Portable Computing Language") == 0;
    device->is_rusticl = named && strcmp(name, "rusticl") == 0;
    next.clGetDeviceInfo(handle, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof(cl_uint),
                         &device->compute_units, NULL);
    next.clGetDeviceInfo(handle, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof device->max_local,
                         device->max_local, NULL);
}
