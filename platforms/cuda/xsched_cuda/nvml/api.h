/* The part of NVML that tells a GPU's size. NVIDIA's nvml.h does not come with the driver or with
 * cuda.h, and a layout never changes under its function's name. */
#pragma once

enum { NVML_SUCCESS = 0, NVML_DEVICE_UUID_V2_BUFFER_SIZE = 96 };

typedef struct nvmlDevice_st *nvmlDevice_t;

typedef struct {
    unsigned long long total, free, used;
} nvmlMemory_t;

typedef struct {
    unsigned version;
    unsigned long long total, reserved, free, used;
} nvmlMemory_v2_t;

int nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length);
int nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory);
int nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory);
