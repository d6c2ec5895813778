/* A CUDA driver whose calls cost nothing, and whose work has always ended. */
#include <string.h>

#define SUCCEEDS(name)                                                                             \
    int name(void) { return 0; }

SUCCEEDS(cuLaunchKernel)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuThreadExchangeStreamCaptureMode)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventQuery)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuGetProcAddress_v2) /* with which the shim takes the rest of cuda.h to be there too */

int cuEventCreate(long *event) { return *event = 1, 0; }
int cuCtxGetDevice(int *device) { return *device = 0; }
int cuDeviceGetUuid_v2(char *uuid) { return memset(uuid, 1, 16), 0; }
int cuStreamGetCtx(void *stream, long *context) { return *context = 1, 0; }
int cuStreamIsCapturing(void *stream, int *status) { return *status = 0; }
