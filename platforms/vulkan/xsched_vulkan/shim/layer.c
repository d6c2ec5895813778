/* The interface through which the loader puts us between a program and what lies below. */
#include "shim.h"

#include <vulkan/vk_layer.h>

static int compare_names(const void *name, const void *function) {
    return strcmp(name, ((const XsFunction *)function)->name);
}

static const XsFunction *function_named(const char *name) {
    return bsearch(name, xs_functions, XS_FUNCTIONS, sizeof *xs_functions, compare_names);
}

PFN_vkVoidFunction XGetInstanceProcAddr(VkInstance instance, const char *name) {
    const XsFunction *function = function_named(name);
    void *ours = function ? function->wrapper : NULL;
    if (!instance || ours == XCreateInstance || ours == XCreateDevice) return ours;
    void *real = instance_of(instance)->find(instance, name);
    return real && ours ? ours : real;
}

PFN_vkVoidFunction XGetDeviceProcAddr(VkDevice handle, const char *name) {
    const XsFunction *function = function_named(name);
    Device *device = device_of(handle);
    void *real = VK(device, GetDeviceProcAddr)(handle, name);
    if (!real || !function) return real ? wrap_unknown(device, name, real) : NULL;
    return function->wrapper ?: (device->swap ? device->next[function - xs_functions] : NULL) ?: real;
}

/* The instance's and the device's structures start alike. */
static void *link_in(const void *chain, VkStructureType type) {
    const VkLayerDeviceCreateInfo *info = find_in_chain(chain, type);
    while (info && info->function != VK_LAYER_LINK_INFO) info = find_in_chain(info->pNext, type);
    return (void *)info;
}

static bool enables(const VkInstanceCreateInfo *info, const char *extension) {
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++)
        if (strcmp(info->ppEnabledExtensionNames[i], extension) == 0) return true;
    return false;
}

/* Vulkan 1.0 tells which card a device is only through these, so we enable them for ourselves. The
 * loader leaves out what a driver lacks. */
static VkResult create_with_identity(PFN_vkCreateInstance create, VkInstanceCreateInfo info,
                                     const VkAllocationCallbacks *allocator, VkInstance *made) {
    static const char *const NEEDED[] = {VK_KHR_GET_PHYSICAL_DEVICE_PROPERTIES_2_EXTENSION_NAME,
                                         VK_KHR_EXTERNAL_MEMORY_CAPABILITIES_EXTENSION_NAME};
    const char *names[info.enabledExtensionCount + 2];
    uint32_t count = 0;
    for (; count < info.enabledExtensionCount; count++)
        names[count] = info.ppEnabledExtensionNames[count];
    for (int i = 0; i < 2; i++)
        if (!enables(&info, NEEDED[i])) names[count++] = NEEDED[i];
    info.enabledExtensionCount = count;
    info.ppEnabledExtensionNames = names;
    return create(&info, allocator, made);
}

VkResult XCreateInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator,
                         VkInstance *made) {
    VkLayerInstanceCreateInfo *link =
        link_in(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    Instance *instance = calloc(1, sizeof *instance);
    if (!instance) return VK_ERROR_OUT_OF_HOST_MEMORY;
    PFN_vkGetInstanceProcAddr find = instance->find =
        link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    instance->version = info->pApplicationInfo ? info->pApplicationInfo->apiVersion : 0;
    bool is_first_version = instance->version < VK_API_VERSION_1_1;
    PFN_vkCreateInstance create = (void *)find(NULL, "vkCreateInstance");
    VkResult result = is_first_version ? create_with_identity(create, *info, allocator, made)
                                       : create(info, allocator, made);
    if (result != VK_SUCCESS) return free(instance), result;

    instance->handle = *made;
    instance->extensions = (void *)find(*made, "vkEnumerateDeviceExtensionProperties");
    instance->destroy = (void *)find(*made, "vkDestroyInstance");
    instance->properties = (void *)find(*made, "vkGetPhysicalDeviceProperties");
    instance->memory = (void *)find(*made, "vkGetPhysicalDeviceMemoryProperties");
    instance->memory_2 = (void *)find(*made, "vkGetPhysicalDeviceMemoryProperties2");
    instance->memory_2_khr = (void *)find(*made, "vkGetPhysicalDeviceMemoryProperties2KHR");
    instance->properties_2 =
        (void *)find(*made, is_first_version ? "vkGetPhysicalDeviceProperties2KHR"
                                             : "vkGetPhysicalDeviceProperties2");
    if (xs_map_put(&instances, *(void **)*made, instance)) return VK_SUCCESS;
    instance->destroy(*made, allocator);
    free(instance);
    return VK_ERROR_OUT_OF_HOST_MEMORY;
}

void XDestroyInstance(VkInstance handle, const VkAllocationCallbacks *allocator) {
    if (!handle) return;
    Instance *instance = instance_of(handle);
    xs_map_remove(&instances, *(void **)handle);
    if (instance->workers) xs_workers_destroy(instance->workers);
    instance->destroy(handle, allocator);
    free(instance->rasterizers.ids);
    free(instance);
}

static void load_functions(Device *device, PFN_vkGetDeviceProcAddr find, Instance *instance) {
    for (int i = 0; i < XS_FUNCTIONS; i++) {
        const char *name = xs_functions[i].name, *object = xs_functions[i].object;
        if (strcmp(object, "VkDevice") && strcmp(object, "VkQueue") &&
            strcmp(object, "VkCommandBuffer"))
            continue;
        char older[VK_MAX_EXTENSION_NAME_SIZE];
        snprintf(older, sizeof older, "%sKHR", name);
        device->next[i] = find(device->handle, name);
        if (!device->next[i] && function_named(older))
            device->next[i] = find(device->handle, older);
        /* These belong to an extension of the instance, and old loaders serve them only there. */
        if (!device->next[i] && strstr(name, "DebugUtils"))
            device->next[i] = instance->find(instance->handle, name);
    }
    device->next[xs_index_vkGetDeviceProcAddr] = find;
}

static VkResult create_below(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkDevice *made) {
    VkLayerDeviceCreateInfo *link =
        link_in(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    VkLayerDeviceLink below = *link->u.pLayerInfo;
    PFN_vkCreateDevice create =
        (void *)below.pfnNextGetInstanceProcAddr(instance_of(physical)->handle, "vkCreateDevice");
    link->u.pLayerInfo = below.pNext;
    if (create_with_low_priority(create, physical, *info, allocator, made)) return VK_SUCCESS;
    link->u.pLayerInfo = below.pNext; /* again, since a failed try has moved it on */
    return create(physical, info, allocator, made);
}

VkResult XCreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                       const VkAllocationCallbacks *allocator, VkDevice *made) {
    VkLayerDeviceCreateInfo *link =
        link_in(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    VkLayerDeviceLink below = *link->u.pLayerInfo;
    Instance *instance = instance_of(physical);
    Device *device = calloc(1, sizeof *device);
    if (!device) return VK_ERROR_OUT_OF_HOST_MEMORY;
    Threads before = list_threads();
    SwapPlan *plan;
    VkResult result = create_device(create_below, physical, info, allocator, made, &plan);
    if (result == VK_SUCCESS) {
        device->handle = *made;
        device->instance = instance;
        device->priority = asked_priority(info);
        load_functions(device, below.pfnNextGetDeviceProcAddr, instance);
        if (!follow_device(device, physical, before)) {
            VK(device, DestroyDevice)(*made, allocator);
            result = VK_ERROR_OUT_OF_HOST_MEMORY;
        }
    }
    if (result == VK_SUCCESS) follow_swap(device, plan);
    free(plan);
    free(before.ids);
    if (result != VK_SUCCESS) free(device);
    return result;
}

__attribute__((visibility("default"))) VkResult
vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *interface) {
    /* The loader heeds this variable itself only for an implicit layer. */
    if (getenv("XSCHED_NO_VULKAN")) return VK_ERROR_INITIALIZATION_FAILED;
    interface->loaderLayerInterfaceVersion = XS_MIN(interface->loaderLayerInterfaceVersion, 2);
    interface->pfnGetInstanceProcAddr = XGetInstanceProcAddr;
    interface->pfnGetDeviceProcAddr = XGetDeviceProcAddr;
    interface->pfnGetPhysicalDeviceProcAddr = NULL;
    return VK_SUCCESS;
}
