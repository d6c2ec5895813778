/* Whether a device's memory can move, and what we add to the device so that it can. */
#include "swap.h"

#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#define ASK(physical, name)                                                                        \
    ((PFN_vk##name)instance_of(physical)->find(instance_of(physical)->handle, "vk" #name))
#define HOST_FLAGS                                                                                 \
    (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT |                  \
     VK_MEMORY_PROPERTY_HOST_CACHED_BIT)
#define CAN_COPY (VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT)

enum { MAX_FAMILIES = 32 };

/* ---- Types of memory ---- */

typedef struct {
    uint32_t movable, mappable, host; /* a bit for each */
} Types;

static Types sort_types(const VkPhysicalDeviceMemoryProperties *about) {
    Types types = {0};
    for (uint32_t i = 0; i < about->memoryTypeCount; i++) {
        VkMemoryPropertyFlags flags = about->memoryTypes[i].propertyFlags;
        bool is_local = about->memoryHeaps[about->memoryTypes[i].heapIndex].flags &
                        VK_MEMORY_HEAP_DEVICE_LOCAL_BIT;
        if (is_local && flags == VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) types.movable |= 1u << i;
        if (is_local && flags & HOST_FLAGS) types.mappable |= 1u << i;
        if (!is_local && flags && !(flags & ~HOST_FLAGS)) types.host |= 1u << i;
    }
    return types;
}

static const char *why_unfit(VkPhysicalDevice physical, Types types) {
    VkPhysicalDeviceFeatures features;
    ASK(physical, GetPhysicalDeviceFeatures)(physical, &features);
    if (!features.sparseBinding) return "no sparse binding in its driver";
    return types.movable && types.host ? NULL : "its memory is the host's";
}

/* What is mapped can't move, and many programs map a device's memory wherever they may. */
void hide_mappable_types(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *about) {
    Types types = sort_types(about);
    if (!types.mappable || !xs_swap_is_asked() || why_unfit(physical, types)) return;
    for (uint32_t i = 0; i < about->memoryTypeCount; i++)
        if (types.mappable >> i & 1) about->memoryTypes[i].propertyFlags &= ~HOST_FLAGS;
}

/* ---- Creating the device ---- */

struct SwapPlan {
    const char *why_not;
    Types types;
    bool can_alias;
    uint32_t binder, copier; /* among `queues` */
    bool owns_binder;
    VkDeviceCreateInfo info;
    VkPhysicalDeviceFeatures2 features;
    VkDeviceQueueCreateInfo queues[];
};

/* These bind memory by calls that we do not replace. */
static const char *why_unfit_extension(const VkDeviceCreateInfo *info) {
    static const char *const NAMES[] = {"VK_NV_ray_tracing", "VK_ARM_tensors", "VK_ARM_data_graph"};
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++)
        for (size_t k = 0; k < sizeof NAMES / sizeof *NAMES; k++)
            if (strcmp(info->ppEnabledExtensionNames[i], NAMES[k]) == 0) return NAMES[k];
    const VkDeviceGroupDeviceCreateInfo *group = FIND(info->pNext, DEVICE_GROUP_DEVICE_CREATE_INFO);
    return group && group->physicalDeviceCount > 1 ? "it is a group of devices" : NULL;
}

/* A family that the program does not use gives us a queue on which nothing is ever ahead of us. */
static const char *choose_queues(SwapPlan *plan, VkPhysicalDevice physical) {
    static const float PRIORITY = 1;
    VkQueueFamilyProperties families[MAX_FAMILIES] = {0};
    uint32_t count = MAX_FAMILIES, used = 0, *asked = &plan->info.queueCreateInfoCount;
    ASK(physical, GetPhysicalDeviceQueueFamilyProperties)(physical, &count, families);
    plan->binder = plan->copier = UINT32_MAX;
    for (uint32_t i = 0; i < *asked; i++) {
        uint32_t family = plan->queues[i].queueFamilyIndex % MAX_FAMILIES;
        used |= 1u << family;
        if (families[family].queueFlags & VK_QUEUE_SPARSE_BINDING_BIT) plan->binder = i;
        if (families[family].queueFlags & CAN_COPY) plan->copier = i;
    }
    for (uint32_t family = count; family-- && !plan->owns_binder;) {
        VkQueueFlags flags = families[family].queueFlags;
        bool is_plain =
            !(flags & ~(CAN_COPY | VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT));
        if (used >> family & 1 || !(flags & VK_QUEUE_SPARSE_BINDING_BIT) || !is_plain) continue;
        plan->queues[plan->binder = (*asked)++] = (VkDeviceQueueCreateInfo){
            TYPE(DEVICE_QUEUE_CREATE_INFO), NULL, 0, family, 1, &PRIORITY};
        plan->owns_binder = true;
    }
    plan->info.pQueueCreateInfos = plan->queues;
    return plan->binder == UINT32_MAX || plan->copier == UINT32_MAX ? "it has no queue to copy with"
                                                                    : NULL;
}

/* The program's structures may be in read-only memory, where the kernel's write fails politely. */
static bool try_to_store(const void *place, const void *pointer) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) return false;
    bool is_stored = write(ends[1], &pointer, sizeof pointer) == sizeof pointer &&
                     read(ends[0], (void *)place, sizeof pointer) == sizeof pointer;
    close(ends[0]), close(ends[1]);
    return is_stored;
}

static VkResult create_with_features(SwapPlan *plan, PFN_vkCreateDevice create,
                                     VkPhysicalDevice physical,
                                     const VkAllocationCallbacks *allocator, VkDevice *made) {
    VkDeviceCreateInfo *info = &plan->info;
    const VkPhysicalDeviceFeatures2 *chained = FIND(info->pNext, PHYSICAL_DEVICE_FEATURES_2);
    VkPhysicalDeviceFeatures *features = &plan->features.features, has;
    if (chained) plan->features = *chained;
    if (info->pEnabledFeatures) *features = *info->pEnabledFeatures;
    ASK(physical, GetPhysicalDeviceFeatures)(physical, &has);
    features->sparseBinding = true;
    features->sparseResidencyAliased = plan->can_alias = has.sparseResidencyAliased;
    if (!chained) return info->pEnabledFeatures = features, create(physical, info, allocator, made);

    /* We can't copy the structures before it, whose sizes we may not know. */
    const VkBaseInStructure *before = (const void *)info;
    while (before->pNext != (const void *)chained) before = before->pNext;
    if (!try_to_store(&before->pNext, &plan->features))
        plan->why_not = "its features are read-only";
    VkResult result = create(physical, info, allocator, made);
    try_to_store(&before->pNext, chained);
    return result;
}

VkResult create_device(PFN_vkCreateDevice create, VkPhysicalDevice physical,
                       const VkDeviceCreateInfo *info, const VkAllocationCallbacks *allocator,
                       VkDevice *made, SwapPlan **planned) {
    *planned = NULL;
    if (!xs_swap_is_asked()) return create(physical, info, allocator, made);
    size_t bytes = info->queueCreateInfoCount * sizeof *info->pQueueCreateInfos;
    SwapPlan *plan = *planned = calloc(1, sizeof *plan + bytes + sizeof *plan->queues);
    if (!plan) return VK_ERROR_OUT_OF_HOST_MEMORY;
    VkPhysicalDeviceMemoryProperties memory;
    instance_of(physical)->memory(physical, &memory);
    plan->types = sort_types(&memory);
    plan->info = *info;
    if (bytes) memcpy(plan->queues, info->pQueueCreateInfos, bytes);
    plan->why_not = why_unfit(physical, plan->types)
                        ?: why_unfit_extension(info) ?: choose_queues(plan, physical);
    if (plan->why_not) return create(physical, info, allocator, made);
    return create_with_features(plan, create, physical, allocator, made);
}

/* ---- Setting it up ---- */

/* The loader does this for the program's objects, and the layers below us count on it. */
static void adopt(Swap *swap, void *object) { *(void **)object = *(void **)swap->handle; }

static void find_queues(Swap *swap, const SwapPlan *plan) {
    for (uint32_t i = 0; i < plan->info.queueCreateInfoCount; i++) {
        VkDeviceQueueCreateInfo info = plan->queues[i];
        for (uint32_t index = 0; index < info.queueCount; index++) {
            DriverQueue *queue = &swap->queues[swap->queue_count++];
            VkDeviceQueueInfo2 which = {TYPE(DEVICE_QUEUE_INFO_2), NULL, info.flags,
                                        queue->family = info.queueFamilyIndex, index};
            if (info.flags)
                BELOW(swap, GetDeviceQueue2)(swap->handle, &which, &queue->handle);
            else
                BELOW(swap, GetDeviceQueue)(swap->handle, queue->family, index, &queue->handle);
            adopt(swap, queue->handle);
            /* The last of a family is the least likely to be busy. */
            if (i == plan->binder) swap->binder = queue;
            if (i == plan->copier) swap->copier = queue;
        }
    }
}

/* No types at all, if it can't be made. */
static VkMemoryRequirements needs_of_a_buffer(Swap *swap, VkBufferCreateFlags flags) {
    VkBufferCreateInfo info = {TYPE(BUFFER_CREATE_INFO), NULL, flags, swap->chunk_size,
                               VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkMemoryRequirements needs = {.alignment = 1};
    VkBuffer buffer;
    if (BELOW(swap, CreateBuffer)(swap->handle, &info, NULL, &buffer)) return needs;
    BELOW(swap, GetBufferMemoryRequirements)(swap->handle, buffer, &needs);
    BELOW(swap, DestroyBuffer)(swap->handle, buffer, NULL);
    return needs;
}

/* A program may bind any buffer to any of the host's types, so sparse ones must take them all. */
static const char *choose_types(Swap *swap, Types types) {
    uint32_t plain = needs_of_a_buffer(swap, 0).memoryTypeBits, hosts = types.host & plain;
    VkMemoryRequirements sparse = needs_of_a_buffer(swap, swap->sparse_flags);
    swap->movable_types = types.movable & plain & sparse.memoryTypeBits;
    swap->mappable_types = types.mappable;
    swap->host_type = hosts ? __builtin_ctz(hosts) : 0;
    bool is_fit = hosts && !(hosts & ~sparse.memoryTypeBits) && suits_chunks(swap, &sparse);
    return is_fit && swap->movable_types ? NULL : "no sparse buffers on the host";
}

static bool make_tools(Swap *swap) {
    VkCommandPoolCreateInfo pool = {TYPE(COMMAND_POOL_CREATE_INFO), NULL,
                                    VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    swap->copier->family};
    VkFenceCreateInfo fence = {TYPE(FENCE_CREATE_INFO)};
    if (BELOW(swap, CreateFence)(swap->handle, &fence, NULL, &swap->fence) ||
        BELOW(swap, CreateCommandPool)(swap->handle, &pool, NULL, &swap->pool))
        return false;
    VkCommandBufferAllocateInfo one = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO), NULL, swap->pool,
                                       VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    if (BELOW(swap, AllocateCommandBuffers)(swap->handle, &one, &swap->commands)) return false;
    adopt(swap, swap->commands);
    return (swap->core = xs_swap_offer("vulkan", &swap->device->key, &MOVER, swap));
}

static void free_swap(Swap *swap) {
    EACH_DRIVER_QUEUE(queue, swap) BELOW(swap, DestroyFence)(swap->handle, queue->fence, NULL);
    BELOW(swap, DestroyFence)(swap->handle, swap->fence, NULL);
    BELOW(swap, DestroyCommandPool)(swap->handle, swap->pool, NULL);
    free(swap->allocations.entries);
    free(swap->buffers.entries);
    free(swap);
}

static bool reads_swap_always(void) {
    const char *given = getenv("XSCHED_VULKAN_SWAP") ?: "";
    if (*given && strcasecmp(given, "auto") && strcasecmp(given, "always"))
        xs_fall_back(XS_FALLBACK_BAD_SETTING,
                     "ignoring XSCHED_VULKAN_SWAP=%s: choose auto or always", given);
    return !strcasecmp(given, "always");
}

/* A small part of the device, so that little more moves than must. Yet copying one takes far longer
 * than a submit, and a large device has fewer than the 4,096 allocations that Vulkan promises. */
static VkDeviceSize choose_chunk_size(VkDeviceSize device_bytes) {
    VkDeviceSize size = 2 << 20;
    while (size < 128 << 20 && size * 64 < device_bytes) size *= 2;
    return size;
}

static const char *start_swap(Device *device, const SwapPlan *plan) {
    size_t count = 0;
    for (uint32_t i = 0; i < plan->info.queueCreateInfoCount; i++)
        count += plan->queues[i].queueCount;
    Swap *swap = calloc(1, sizeof *swap + count * sizeof *swap->queues);
    if (!swap) return "out of memory";
    *swap = (Swap){
        .device = device,
        .handle = device->handle,
        .chunk_size = choose_chunk_size(device->local_bytes),
        .sparse_flags = VK_BUFFER_CREATE_SPARSE_BINDING_BIT |
                        (plan->can_alias ? VK_BUFFER_CREATE_SPARSE_ALIASED_BIT : 0),
        .is_forced = reads_swap_always(),
        .owns_binder = plan->owns_binder,
        .holdings.staying = {[IMAGES_STAY] = {"images"},
                             [PLAIN_BUFFERS_STAY] = {"buffers that can't be sparse"},
                             [MAPPABLE_STAYS] = {"mappable"},
                             [SHARED_STAYS] = {"exported or imported"}},
    };
    STAILQ_INIT(&swap->bindings);
    memcpy(swap->below, device->next, sizeof swap->below);
    find_queues(swap, plan);
    const char *why_not = choose_types(swap, plan->types)
                              ?: make_tools(swap) ? NULL
                                                  : "out of memory";
    if (why_not) return free_swap(swap), why_not;
    device->swap = swap;
    replace_memory_calls(swap);
    replace_queue_calls(swap);
    return NULL;
}

void follow_swap(Device *device, const SwapPlan *plan) {
    const char *why_not = plan ? plan->why_not ?: start_swap(device, plan) : NULL;
    if (why_not) xs_swap_decline("vulkan", &device->key, why_not);
}

void forget_swap(Device *device) {
    Swap *swap = device->swap;
    if (!swap) return;
    xs_swap_withdraw(swap->core);
    await_bindings(swap, UINT64_MAX);
    for (Allocation *leaked; (leaked = LIST_FIRST(&swap->all));) {
        LIST_REMOVE(leaked, others);
        discard_allocation(swap, leaked);
    }
    if (swap->is_forced)
        fprintf(stderr, "xsched: forced %llu swaps\n", (unsigned long long)swap->forced_swaps);
    free_swap(swap);
}
