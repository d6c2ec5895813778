/* A stand-in for NVML, which is a library of its own. It has the driver's two devices, of which the
 * second is a MIG instance, and others have always taken a quarter of their memory. */
#include <stdio.h>

enum { INVALID_ARGUMENT = 2, TOTAL = 1 << 30, RESERVED = 1 << 20, USED = TOTAL / 4 };

int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = 2, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *device) { return *device = 1 + index, 0; }

int nvmlDeviceGetUUID(long device, char *uuid, unsigned room) {
    snprintf(uuid, room, "%s",
             device == 1 ? "GPU-abababab-abab-abab-abab-abababababab"
                         : "MIG-acacacac-acac-acac-acac-acacacacacac");
    return 0;
}

int nvmlDeviceGetMemoryInfo(long device, unsigned long long *memory) {
    if (device > 2) return INVALID_ARGUMENT;
    memory[0] = TOTAL, memory[1] = TOTAL - USED, memory[2] = USED;
    return 0;
}

int nvmlDeviceGetMemoryInfo_v2(long device, unsigned long long *memory) {
    if (device > 2) return INVALID_ARGUMENT;
    memory[1] = TOTAL, memory[2] = RESERVED, memory[3] = TOTAL - USED, memory[4] = USED - RESERVED;
    return 0;
}
