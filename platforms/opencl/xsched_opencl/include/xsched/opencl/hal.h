/* XSched's way to make a HwQueue of an OpenCL command queue. Link with -lOpenCL. */
#pragma once
#include <CL/cl.h>

#include "xsched/opencl/device_key.h"
#include "xsched/platform.h"

static inline int xsched_opencl_finish(void *queue) { return clFinish((cl_command_queue)queue); }

static inline XResult OclQueueCreate(HwQueueHandle *hwq, cl_command_queue queue) {
    XschedOpenclCalls calls = {clGetPlatformInfo, clGetDeviceIDs, clGetDeviceInfo};
    cl_device_id device;
    char key[XS_KEY_ROOM];
    if (!queue || clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL))
        return kXSchedErrorInvalidValue;
    xsched_opencl_key(calls, device, key);
    return HwQueueOfNative(hwq, "opencl", key, queue, xsched_opencl_finish);
}
