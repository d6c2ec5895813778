/* Which of a device's heaps count towards a program's cap, and what it is told of their size. */
#include "shim.h"

/* Of the physical devices that have been asked about. */
static XsMap keys;
static pthread_mutex_t keys_lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_on_device(VkMemoryHeap heap) { return heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT; }

static void keep_key(VkPhysicalDevice physical, XsDeviceKey found) {
    XS_LOCKED(&keys_lock);
    XsDeviceKey *key = xs_map_get(&keys, physical) ?: malloc(sizeof *key);
    if (key) *key = found;
    if (key && !xs_map_put(&keys, physical, key)) free(key);
}

void follow_memory(Device *device, VkPhysicalDevice physical) {
    VkPhysicalDeviceMemoryProperties about;
    instance_of(physical)->memory(physical, &about);
    for (uint32_t type = 0; type < about.memoryTypeCount; type++)
        if (is_on_device(about.memoryHeaps[about.memoryTypes[type].heapIndex]))
            device->counted_types |= 1u << type;
    for (uint32_t i = 0; i < about.memoryHeapCount; i++)
        if (is_on_device(about.memoryHeaps[i])) device->local_bytes += about.memoryHeaps[i].size;
    keep_key(physical, device->key);
}

const char *key_of(VkDevice device) { return device_of(device)->key.text; }

uint64_t size_of(VkDevice device) { return device_of(device)->local_bytes; }

uint64_t bytes_on_device(VkDevice device, const VkMemoryAllocateInfo *info) {
    uint32_t type = info->memoryTypeIndex;
    bool counts = type < VK_MAX_MEMORY_TYPES && device_of(device)->counted_types >> type & 1;
    return counts ? info->allocationSize : 0;
}

static XsDeviceKey known_key(VkPhysicalDevice physical) {
    if (!xs_map_get(&keys, physical)) keep_key(physical, identify(physical));
    XS_LOCKED(&keys_lock);
    XsDeviceKey *key = xs_map_get(&keys, physical);
    return key ? *key : (XsDeviceKey){""};
}

/* What others could move out is there to be had, and what we have out will need its room again. */
static void show_swapping(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *about,
                          VkPhysicalDeviceMemoryBudgetPropertiesEXT *budgets) {
    hide_mappable_types(physical, about);
    VkMemoryHeap *largest = NULL;
    for (VkMemoryHeap *heap = about->memoryHeaps;
         heap < about->memoryHeaps + about->memoryHeapCount; heap++)
        if (is_on_device(*heap) && (!largest || heap->size > largest->size)) largest = heap;
    if (!largest || !budgets || !budgets->heapBudget[largest - about->memoryHeaps]) return;
    VkDeviceSize *budget = &budgets->heapBudget[largest - about->memoryHeaps];
    VkDeviceSize *usage = &budgets->heapUsage[largest - about->memoryHeaps];
    XsDeviceKey key = known_key(physical);
    uint64_t free = *budget - XS_MIN(*usage, *budget);
    uint64_t room = XS_MIN(xs_memory_obtainable("vulkan", &key, free), largest->size);
    if (room == free) return;
    uint64_t used = xs_memory_used("vulkan", &key);
    *usage = XS_MIN(XS_MAX(*usage, used), largest->size - room);
    *budget = *usage + room ?: 1;
}

/* A budget less its usage is what may still be allocated, from whichever heap. */
static void show_cap(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *about,
                     VkPhysicalDeviceMemoryBudgetPropertiesEXT *budgets) {
    uint64_t cap = xs_memory_cap();
    for (uint32_t i = 0; cap && i < about->memoryHeapCount; i++) {
        VkMemoryHeap *heap = &about->memoryHeaps[i];
        if (!is_on_device(*heap)) continue;
        heap->size = XS_MIN(heap->size, cap);
        /* A driver without the extension leaves these as the program made them. */
        if (!budgets || !budgets->heapBudget[i]) continue;
        XsDeviceKey key = known_key(physical);
        uint64_t budget = budgets->heapBudget[i], used = xs_memory_used("vulkan", &key);
        uint64_t room = XS_MIN(budget - XS_MIN(budgets->heapUsage[i], budget), heap->size);
        room = xs_memory_free("vulkan", &key, room);
        budgets->heapUsage[i] = XS_MIN(used, heap->size - room);
        budgets->heapBudget[i] = budgets->heapUsage[i] + room ?: 1; /* it may not be 0 */
    }
}

void XGetPhysicalDeviceMemoryProperties(VkPhysicalDevice physical,
                                        VkPhysicalDeviceMemoryProperties *about) {
    instance_of(physical)->memory(physical, about);
    show_swapping(physical, about, NULL);
    show_cap(physical, about, NULL);
}

static void ask_with_chain(PFN_vkGetPhysicalDeviceMemoryProperties2 ask, VkPhysicalDevice physical,
                           VkPhysicalDeviceMemoryProperties2 *about) {
    VkStructureType type = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT;
    ask(physical, about);
    void *budgets = (void *)find_in_chain(about->pNext, type);
    show_swapping(physical, &about->memoryProperties, budgets);
    show_cap(physical, &about->memoryProperties, budgets);
}

void XGetPhysicalDeviceMemoryProperties2(VkPhysicalDevice physical,
                                         VkPhysicalDeviceMemoryProperties2 *about) {
    ask_with_chain(instance_of(physical)->memory_2, physical, about);
}

void XGetPhysicalDeviceMemoryProperties2KHR(VkPhysicalDevice physical,
                                            VkPhysicalDeviceMemoryProperties2 *about) {
    ask_with_chain(instance_of(physical)->memory_2_khr, physical, about);
}
