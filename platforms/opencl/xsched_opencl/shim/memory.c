/* What port.toml needs to count memory: which device it is on, and how large an image is. */
#include "shim.h"

enum { MAX_DEVICES = 256 };

XsDeviceKey key_of_memory(cl_context context, cl_device_id device) {
    cl_device_id all[MAX_DEVICES];
    if (!device && context && ASK(GetContextInfo, context, CL_CONTEXT_DEVICES, all)) device = *all;
    return device ? key_of(device) : (XsDeviceKey){""};
}

static unsigned channels_in(cl_channel_order order) {
    switch (order) {
    case CL_R:
    case CL_A:
    case CL_INTENSITY:
    case CL_LUMINANCE:
    case CL_DEPTH: return 1;
    case CL_RG:
    case CL_RA:
    case CL_Rx: return 2;
    default: return 4; /* three are padded */
    }
}

static unsigned bytes_in_pixel(cl_image_format format) {
    unsigned channels = channels_in(format.image_channel_order);
    switch (format.image_channel_data_type) {
    case CL_SNORM_INT8:
    case CL_UNORM_INT8:
    case CL_SIGNED_INT8:
    case CL_UNSIGNED_INT8: return channels;
    case CL_SNORM_INT16:
    case CL_UNORM_INT16:
    case CL_SIGNED_INT16:
    case CL_UNSIGNED_INT16:
    case CL_HALF_FLOAT: return 2 * channels;
    case CL_SIGNED_INT32:
    case CL_UNSIGNED_INT32:
    case CL_FLOAT: return 4 * channels;
    case CL_UNORM_SHORT_565:
    case CL_UNORM_SHORT_555: return 2;
    default: return 4; /* packed into one word */
    }
}

uint64_t image_bytes(const cl_image_format *format, size_t width, size_t height, size_t depth) {
    uint64_t bytes;
    bool is_absurd = !format || __builtin_mul_overflow(bytes_in_pixel(*format), width, &bytes) ||
                     __builtin_mul_overflow(bytes, height, &bytes) ||
                     __builtin_mul_overflow(bytes, depth, &bytes);
    return is_absurd ? 0 : bytes;
}

/* A field that the image's type does not use may hold anything. */
uint64_t described_bytes(const cl_image_format *format, const cl_image_desc *image) {
    if (!image) return 0;
    size_t width = image->image_width, height = image->image_height;
    switch (image->image_type) {
    case CL_MEM_OBJECT_IMAGE1D_ARRAY: return image_bytes(format, width, 1, image->image_array_size);
    case CL_MEM_OBJECT_IMAGE2D: return image_bytes(format, width, height, 1);
    case CL_MEM_OBJECT_IMAGE2D_ARRAY:
        return image_bytes(format, width, height, image->image_array_size);
    case CL_MEM_OBJECT_IMAGE3D: return image_bytes(format, width, height, image->image_depth);
    default: return image_bytes(format, width, 1, 1);
    }
}

cl_mem storage_of(const cl_image_desc *image) { return image ? image->buffer : NULL; }
