/* A driver that is lavapipe in the guise of a GPU: discrete, with a UUID, a second queue, and a
 * command that no header has. Its two queues are really one. Submits fail once GPULIKE_FAILS is
 * set. With GPULIKE_LOWEST it has global priorities from that one up, and prints each request. With
 * GPULIKE_BINDS_APART, only a family of its own makes sparse binds, as on RADV. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vk_icd.h>

static PFN_vkGetInstanceProcAddr find;
static VkInstance instance;
static VkQueue real_queue;
static VK_LOADER_DATA second_queue, binding_queue;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;

#define REAL(name) ((PFN_vk##name)find(instance, "vk" #name))
#define ON_QUEUE(name, ...)                                                                        \
    pthread_mutex_lock(&queue_lock);                                                               \
    VkResult result = getenv("GPULIKE_FAILS") ? VK_ERROR_OUT_OF_DEVICE_MEMORY                      \
                                              : REAL(name)(real_queue, ##__VA_ARGS__);             \
    pthread_mutex_unlock(&queue_lock);                                                             \
    return result

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos,
                            VkFence fence) {
    ON_QUEUE(QueueSubmit, count, infos, fence);
}
static VkResult QueueSubmit2(VkQueue queue, uint32_t count, const VkSubmitInfo2 *infos,
                             VkFence fence) {
    ON_QUEUE(QueueSubmit2, count, infos, fence);
}
static VkResult QueueBindSparse(VkQueue queue, uint32_t count, const VkBindSparseInfo *infos,
                                VkFence fence) {
    if (getenv("GPULIKE_BINDS_APART") && queue != (VkQueue)&binding_queue) abort();
    ON_QUEUE(QueueBindSparse, count, infos, fence);
}
static VkResult QueueWaitIdle(VkQueue queue) { ON_QUEUE(QueueWaitIdle); }
static VkResult DeviceWaitIdle(VkDevice device) { ON_QUEUE(QueueWaitIdle); }

static void GetPhysicalDeviceProperties(VkPhysicalDevice physical,
                                        VkPhysicalDeviceProperties *out) {
    REAL(GetPhysicalDeviceProperties)(physical, out);
    out->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice physical,
                                         VkPhysicalDeviceProperties2 *out) {
    (REAL(GetPhysicalDeviceProperties2) ?: REAL(GetPhysicalDeviceProperties2KHR))(physical, out);
    out->properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    for (VkPhysicalDeviceIDProperties *item = out->pNext; item; item = item->pNext)
        if (item->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES)
            memset(item->deviceUUID, 0xab, VK_UUID_SIZE);
}

static void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice physical, uint32_t *count,
                                                   VkQueueFamilyProperties *out) {
    bool has_second = getenv("GPULIKE_BINDS_APART") && (!out || *count > 1);
    REAL(GetPhysicalDeviceQueueFamilyProperties)(physical, count, out);
    *count += has_second;
    if (out) out->queueCount = 2;
    if (out && getenv("GPULIKE_BINDS_APART")) out->queueFlags &= ~VK_QUEUE_SPARSE_BINDING_BIT;
    if (out && has_second) out[1] = (VkQueueFamilyProperties){VK_QUEUE_SPARSE_BINDING_BIT, 1};
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice physical, const char *layer,
                                                   uint32_t *count, VkExtensionProperties *out) {
    VkResult result = REAL(EnumerateDeviceExtensionProperties)(physical, layer, count, out);
    if (out && getenv("GPULIKE_LOWEST")) /* in the place of one that nobody here uses */
        strcpy(out[*count - 1].extensionName, VK_EXT_GLOBAL_PRIORITY_EXTENSION_NAME);
    return result;
}

/* Takes the extension out of the request, since lavapipe lacks it. */
static bool grants_priority(VkDeviceCreateInfo *info, VkDeviceQueueCreateInfo *queues) {
    const VkDeviceQueueGlobalPriorityCreateInfoEXT *asked = queues->pNext;
    fprintf(stderr, "global priority %d\n", asked ? asked->globalPriority : 0);
    if (!asked) return true;
    queues->pNext = asked->pNext;
    const char *last = info->ppEnabledExtensionNames[--info->enabledExtensionCount];
    return strcmp(last, VK_EXT_GLOBAL_PRIORITY_EXTENSION_NAME) == 0 &&
           (int)asked->globalPriority >= atoi(getenv("GPULIKE_LOWEST"));
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkDevice *made) {
    VkDeviceQueueCreateInfo one = *info->pQueueCreateInfos;
    VkDeviceCreateInfo fewer = *info;
    one.queueCount = fewer.queueCreateInfoCount = 1;
    fewer.pQueueCreateInfos = &one;
    if (getenv("GPULIKE_LOWEST") && !grants_priority(&fewer, &one))
        return VK_ERROR_INITIALIZATION_FAILED;
    return REAL(CreateDevice)(physical, &fewer, allocator, made);
}

static void GetDeviceQueue(VkDevice device, uint32_t family, uint32_t index, VkQueue *out) {
    REAL(GetDeviceQueue)(device, 0, 0, &real_queue);
    if (!second_queue.loaderMagic) second_queue.loaderMagic = ICD_LOADER_MAGIC;
    if (!binding_queue.loaderMagic) binding_queue.loaderMagic = ICD_LOADER_MAGIC;
    *out = family ? (VkQueue)&binding_queue : index ? (VkQueue)&second_queue : real_queue;
}

static void CmdFillTEST(VkCommandBuffer buffer, float f, VkBuffer data, long a, long b, long c,
                        long d, long e, long g, double h) {
    long digits = ((((a * 10 + b) * 10 + c) * 10 + d) * 10 + e) * 10 + g;
    REAL(CmdFillBuffer)(buffer, data, 0, 64, digits * f * h);
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name);

static void *ours(const char *name) {
#define OURS(function)                                                                             \
    if (strcmp(name, "vk" #function) == 0) return function
    OURS(QueueSubmit);
    OURS(QueueSubmit2);
    OURS(QueueBindSparse);
    OURS(QueueWaitIdle);
    OURS(DeviceWaitIdle);
    OURS(GetPhysicalDeviceProperties);
    OURS(GetPhysicalDeviceProperties2);
    OURS(GetPhysicalDeviceQueueFamilyProperties);
    OURS(EnumerateDeviceExtensionProperties);
    if (strcmp(name, "vkGetPhysicalDeviceProperties2KHR") == 0) return GetPhysicalDeviceProperties2;
    OURS(CreateDevice);
    OURS(GetDeviceQueue);
    OURS(CmdFillTEST);
    OURS(GetDeviceProcAddr);
    return NULL;
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
    return ours(name) ?: (void *)REAL(GetDeviceProcAddr)(device, name);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance of, const char *name) {
    if (of) instance = of;
    return ours(name) ?: (void *)find(of, name);
}

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    void *lavapipe = dlopen(LAVAPIPE, RTLD_NOW);
    find = dlsym(lavapipe, "vk_icdGetInstanceProcAddr");
    PFN_vkNegotiateLoaderICDInterfaceVersion negotiate = dlsym(lavapipe, __func__);
    return negotiate(version);
}
