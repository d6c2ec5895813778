/* An OpenCL layer. Whoever includes this defines `replace_calls`, which changes `table`. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <string.h>
static cl_icd_dispatch table, below;
static void replace_calls(void);
cl_int clGetLayerInfo(cl_layer_info what, size_t size, void *out, size_t *got) {
    if (what != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    if (out) *(cl_layer_api_version *)out = CL_LAYER_API_VERSION_100;
    if (got) *got = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}
cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *next, cl_uint *own_count,
                   const cl_icd_dispatch **own) {
    size_t most = sizeof table / sizeof(void *);
    *own_count = count < most ? count : most;
    memcpy(&below, next, *own_count * sizeof(void *));
    table = below;
    replace_calls();
    return *own = &table, CL_SUCCESS;
}
