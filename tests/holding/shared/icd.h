/* A Vulkan driver over lavapipe. Whoever includes this defines `own`, for the calls that differ. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vulkan/vk_icd.h>
static PFN_vkGetInstanceProcAddr below;
static VkInstance instance;
#define REAL(name) ((PFN_vk##name)below(instance, "vk" #name))
#define OWN(function)                                                                              \
    if (!strcmp(name, "vk" #function)) return (void *)function
static void *own(const char *name);
static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
    return own(name) ?: (void *)REAL(GetDeviceProcAddr)(device, name);
}
PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance of, const char *name) {
    if (of) instance = of;
    OWN(GetDeviceProcAddr);
    return own(name) ?: (void *)below(of, name);
}
VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    void *library = dlopen("libvulkan_lvp.so", RTLD_NOW);
    below = dlsym(library, "vk_icdGetInstanceProcAddr");
    return ((PFN_vkNegotiateLoaderICDInterfaceVersion)dlsym(library, __func__))(version);
}
