/* A stand-in for the one question that the shim asks of nvidia-smi. */
#include <cuda.h>
#include <stdio.h>
#include <string.h>

int main(int count, char **words) {
    CUcontext context;
    size_t left, total;
    if (count != 4 || strcmp(words[1], "--id=GPU-abababab-abab-abab-abab-abababababab") ||
        strcmp(words[2], "--query-gpu=memory.free") ||
        strcmp(words[3], "--format=csv,noheader,nounits"))
        return puts("No devices were found"), 6;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuMemGetInfo(&left, &total))
        return 9;
    printf("%zu\n", left >> 20);
}
