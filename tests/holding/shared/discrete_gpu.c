/* Lavapipe as a discrete GPU, whose UUID is made as RADV makes it: the PCI address 0000:03:00.0. */
#include "icd.h"
static void GetPhysicalDeviceProperties(VkPhysicalDevice physical,
                                        VkPhysicalDeviceProperties *out) {
    REAL(GetPhysicalDeviceProperties)(physical, out);
    out->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}
static void GetPhysicalDeviceProperties2(VkPhysicalDevice physical,
                                         VkPhysicalDeviceProperties2 *out) {
    REAL(GetPhysicalDeviceProperties2)(physical, out);
    out->properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    for (VkPhysicalDeviceIDProperties *at = out->pNext; at; at = at->pNext)
        if (at->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES)
            memcpy(at->deviceUUID, (uint32_t[]){0, 3, 0, 0}, VK_UUID_SIZE);
}
static void *own(const char *name) {
    OWN(GetPhysicalDeviceProperties);
    OWN(GetPhysicalDeviceProperties2);
    return NULL;
}
