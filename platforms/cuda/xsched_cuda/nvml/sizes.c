/* Makes NVML give a job's cap as the GPU's size, and as free what others could swap out, as the
 * driver does. Ollama plans by NVML. */
#include "driver.h"

#include <ctype.h>
#include <xsched/shim.h>

/* NVML writes the driver's UUID in groups of digits, after "GPU-" or "MIG-". */
static XsDeviceKey key_of(nvmlDevice_t device) {
    char text[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    XsDeviceKey key = {""};
    XsCard card = {0};
    if (xs_real(nvmlDeviceGetUUID)(device, text, sizeof text)) return key;
    size_t digits = 0;
    for (char *at = strchr(text, '-'); at && *at && digits < 2 * sizeof card.uuid; at++) {
        if (!isxdigit(*at)) continue;
        uint8_t *byte = &card.uuid[digits++ / 2];
        *byte = *byte << 4 | (isdigit(*at) ? *at - '0' : tolower(*at) - 'a' + 10);
    }
    xs_card_key(&card, key.text);
    return key;
}

static nvmlMemory_t within_cap(nvmlDevice_t device, uint64_t total, uint64_t free) {
    XsDeviceKey key = key_of(device);
    total = xs_memory_total(total);
    free = xs_memory_free("cuda", &key, XS_MIN(xs_memory_obtainable("cuda", &key, free), total));
    return (nvmlMemory_t){total, free, total - free};
}

int XDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    int status = xs_real(nvmlDeviceGetMemoryInfo)(device, memory);
    if (status != NVML_SUCCESS) return status;
    nvmlMemory_t ours = within_cap(device, memory->total, memory->free);
    if (ours.total != memory->total || ours.free != memory->free) *memory = ours;
    return status;
}

int XDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    int status = xs_real(nvmlDeviceGetMemoryInfo_v2)(device, memory);
    if (status != NVML_SUCCESS) return status;
    nvmlMemory_t capped = within_cap(device, memory->total, memory->free);
    if (capped.total == memory->total && capped.free == memory->free) return status;
    *memory = (nvmlMemory_v2_t){memory->version, capped.total, 0, capped.free, capped.used};
    return status;
}
