/* The interface through which a loader takes us in as a layer. */
#include "shim.h"

enum { LAYER_API_VERSION = 0x4240, LAYER_NAME = 0x4241 };

EXPORT cl_int clGetLayerInfo(cl_uint what, size_t room, void *value, size_t *size_out) {
    static const cl_uint version = 100;
    static const char name[] = "xsched";
    size_t size = what == LAYER_NAME ? sizeof name : sizeof version;
    if ((what != LAYER_API_VERSION && what != LAYER_NAME) || (value && room < size))
        return CL_INVALID_VALUE;
    if (value) memcpy(value, what == LAYER_NAME ? (const void *)name : &version, size);
    if (size_out) *size_out = size;
    return CL_SUCCESS;
}

/* A process may hold two loaders, such as the system's and PyOpenCL's. Objects carry their own
 * driver's functions, so the first loader's table serves for both. */
EXPORT cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *entries_out,
                          const cl_icd_dispatch **table_out) {
    static bool has_next;
    cl_icd_dispatch *table = target && entries_out && table_out ? calloc(1, sizeof *table) : NULL;
    if (!table) return CL_INVALID_VALUE;
    *entries_out = XS_MIN(entries, sizeof *table / sizeof(void *));
    memcpy(table, target, *entries_out * sizeof(void *));
    xs_take_over(table, !__atomic_exchange_n(&has_next, true, __ATOMIC_SEQ_CST));
    *table_out = table;
    return CL_SUCCESS;
}

/* Newer loaders silently reject a layer that lacks this. */
EXPORT cl_int clInitLayerWithProperties(cl_uint entries, const cl_icd_dispatch *target,
                                        cl_uint *entries_out, const cl_icd_dispatch **table_out,
                                        const void *properties) {
    return clInitLayer(entries, target, entries_out, table_out);
}
