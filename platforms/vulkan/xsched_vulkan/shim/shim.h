/* What the layer's files share. They are listed from the bottom up, and each uses only those before
 * it. docs/vulkan.md follows a submit through them. */
#pragma once
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <xsched/shim.h>

/* The function of whatever lies below us: another layer, or the driver. */
#define VK(device, name) ((xs_type_vk##name *)(device)->next[xs_index_vk##name])
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name
#define FIND(chain, name) find_in_chain(chain, VK_STRUCTURE_TYPE_##name)
#define ALSO_KHR(name) xs_type_vk##name X##name##KHR __attribute__((alias("X" #name)))

enum { MAX_UNKNOWN_FUNCTIONS = 128, MAX_SLICE_COMMANDS = 256, MAX_CONSTANT_WORDS = 64 };

/* ---- records.c: instances, devices and queues ---- */

typedef enum { POOLS, SEMAPHORES, FENCES, SHADERS, LAYOUTS, TEMPLATES, PIPELINES, KINDS } Kind;

typedef struct {
    int *ids;
    size_t count;
} Threads;

typedef struct {
    VkInstance handle;
    uint32_t version;
    PFN_vkGetInstanceProcAddr find;
    PFN_vkDestroyInstance destroy;
    PFN_vkEnumerateDeviceExtensionProperties extensions;
    PFN_vkGetPhysicalDeviceProperties properties;
    PFN_vkGetPhysicalDeviceProperties2 properties_2;
    PFN_vkGetPhysicalDeviceMemoryProperties memory;
    PFN_vkGetPhysicalDeviceMemoryProperties2 memory_2, memory_2_khr;

    /* Lavapipe's threads serve all of an instance's devices. */
    XsWorkers *workers;
    Threads rasterizers; /* which join the workers once the program draws */
} Instance;

typedef struct Device {
    void *next[XS_FUNCTIONS], *unknown[MAX_UNKNOWN_FUNCTIONS];
    VkDevice handle;
    Instance *instance;
    XsDeviceKey key;
    bool is_cpu, can_park, cuts_always;
    bool has_unseen_commands;
    int priority;            /* ours for what it asked of its driver */
    uint32_t groups_at_once; /* work-groups that fill it */
    uint32_t counted_types;  /* a bit for each type of memory that is on the device */
    uint64_t local_bytes;    /* of its own heaps */
    struct Swap *swap;       /* NULL unless its memory can move */
    XsMap objects[KINDS];
    VkResult error; /* atomic: of a held submit, which the program hears of in its next wait */
    struct Queue *queues; /* atomic: it only grows */

    /* Guards the rest, the objects' own fields, and the growth of `queues`. It is never held across
     * a call to the core's queue. */
    pthread_mutex_t lock;
    XsCondition host_signalled; /* a timeline */
    struct Object *all;
} Device;

typedef struct Queue {
    struct Queue *next;
    Device *device;
    VkQueue handle;
    uint32_t family;
    bool was_offered;
    XsQueue *core; /* atomic; NULL if its calls go straight to the driver */
    struct Slicer *slicer;
    unsigned halvings_refused;
} Queue;

#define EACH_SCHEDULED(queue, device)                                                              \
    for (Queue *queue = __atomic_load_n(&(device)->queues, __ATOMIC_ACQUIRE); queue;               \
         queue = queue->next)                                                                      \
        if (__atomic_load_n(&queue->core, __ATOMIC_ACQUIRE))

extern XsMap instances, devices, queues;
/* The loader starts each object with a pointer that it shares with its instance or its device. */
Instance *instance_of(const void *object);
Device *device_of(const void *object);
Queue *find_queue(VkQueue handle);
const void *find_in_chain(const void *chain, VkStructureType type);
/* Whether any of the device's queues may come to cut what is recorded now. */
bool may_cut(Device *device);
/* The program has begun to record. */
void expect_submit(Device *device);
/* The program has opened a window, or presented a frame. Any of its queues may have drawn that. */
void note_frame(Device *device);
bool has_extension(Instance *instance, VkPhysicalDevice physical, const char *name);

/* ---- objects.c: counted records of the program's objects ---- */

typedef struct Object {
    Device *device;
    Kind kind;
    void *handle;
    unsigned references;
    bool is_destroyed; /* by the program */
    struct Object *next, **link;
    void (*end)(struct Object *);
} Object;

typedef struct {
    Object object;
    uint32_t constant_words;
} Layout;

typedef struct {
    Object object;
    size_t data_size;
    uint64_t bindings;
} Template;

/* A zeroed record of `size` bytes that starts with an Object, which the program holds. */
void *follow_object(Device *device, Kind kind, void *handle, size_t size);
void *find_object(Device *device, Kind kind, const void *handle);
void *hold_object(void *object);
void release_object(void *object);
void forget_object(VkDevice device, Kind kind, const void *handle);
void forget_all_objects(Device *device);
void follow_layout(VkDevice device, const VkPipelineLayoutCreateInfo *info, VkPipelineLayout made);
void follow_template(VkDevice device, const VkDescriptorUpdateTemplateCreateInfo *info,
                     VkDescriptorUpdateTemplate made);

typedef enum { IMAGES, BUFFERS, VIEWS } Descriptors;
/* How many of these a write has. Its pointers to the others may be anything. */
uint32_t count_of(Descriptors descriptors, const VkWriteDescriptorSet *write);
/* Bits for a range of bindings, sets or words. 0 if there are not enough bits. */
uint64_t bits(uint32_t first, uint32_t count);
uint64_t written_bindings(uint32_t count, const VkWriteDescriptorSet *writes);

/* ---- pipelines.c: what can run a range of a dispatch's work-groups ---- */

typedef struct Pipeline Pipeline;
void follow_shader(VkDevice device, const VkShaderModuleCreateInfo *info, VkShaderModule made);
const Layout *layout_of(const Pipeline *pipeline);
/* NULL unless no range of the pipeline's dispatches may run apart, whatever runs it. */
const char *why_no_ranges(const Pipeline *pipeline);
/* The program's own pipeline can run ranges of a multiple of this many work-groups; 0 if of none.
 */
uint64_t own_granule(const Pipeline *pipeline, const uint32_t base[3], const uint32_t groups[3]);
/* A twin is a second build, which can run any range. NULL if there is one for dispatches of this
 * size, or could be. */
const char *why_no_twin(Pipeline *pipeline, const uint32_t groups[3]);
VkPipeline find_twin(Pipeline *pipeline, const uint32_t groups[3]);
bool has_any_twin(Pipeline *pipeline);
VkPipeline build_twin(Pipeline *pipeline, const uint32_t groups[3]);

/* ---- buffers.c: the tape of each command buffer ---- */

enum { PIPELINE_SLOT, SETS_SLOT, CONSTANTS_SLOT, PUSHED_SLOT };

typedef struct {
    XsRecord record;
    uint64_t slot, bits; /* of the state that it sets, if any */
    XsCommand work;      /* with no units if it is no work */
    bool in_query, is_dispatch, is_indirect;
    Pipeline *pipeline; /* only for a direct dispatch, and not for a shader object */
    uint32_t base[3], groups[3];
} Step;

typedef struct Buffer {
    Device *device;
    VkCommandBuffer handle;
    struct Buffer *next, **link; /* in its pool */
    XsCommand whole;
    const char *why_whole; /* a reason, or a function's name; NULL while it is taped */
    Step *steps;
    size_t step_count, step_room;
    size_t work_end; /* the steps up to the last that is work */

    struct Chunk *chunks;
    struct Kept *kept;
    const void *bound; /* a pipeline's handle, or a shader object's */
    Pipeline *pipeline;
    uint8_t magnitudes[MAX_CONSTANT_WORDS];
    int open_queries;
} Buffer;

Buffer *find_buffer(VkCommandBuffer handle);
void follow_buffers(VkDevice device, const VkCommandBufferAllocateInfo *info,
                    const VkCommandBuffer *made);
void forget_buffers(uint32_t count, const VkCommandBuffer *handles);
void begin_buffer(VkCommandBuffer handle, const VkCommandBufferBeginInfo *info);
void keep_whole(VkCommandBuffer handle, const char *why);
/* These are called at every level, so that a whole buffer's time can be told. */
void note_pipeline(VkCommandBuffer handle, VkPipelineBindPoint point, VkPipeline pipeline);
void note_shader(VkCommandBuffer handle, VkShaderStageFlags stage, const void *shader);
void note_work(VkCommandBuffer handle, uint64_t units);
void note_secondaries(VkCommandBuffer handle, uint32_t count, const VkCommandBuffer *secondaries);

Buffer *tape_of(VkCommandBuffer handle);
void *allocate_on_tape(Buffer *buffer, size_t size);
size_t template_size(VkCommandBuffer handle, VkDescriptorUpdateTemplate template);
Step *add_step(VkCommandBuffer handle, XsRecord record);
void add_state(VkCommandBuffer handle, XsRecord record, uint64_t slot, uint64_t bits,
               VkPipelineLayout layout);
void add_constants(VkCommandBuffer handle, XsRecord record, VkPipelineLayout layout,
                   VkShaderStageFlags stages, uint32_t offset, uint32_t size, const void *values);
void add_template(VkCommandBuffer handle, XsRecord record, VkDescriptorUpdateTemplate template,
                  VkPipelineLayout layout, uint32_t set);
void add_dispatch(VkCommandBuffer handle, XsRecord record, uint32_t base_x, uint32_t base_y,
                  uint32_t base_z, uint32_t x, uint32_t y, uint32_t z);
void add_indirect_dispatch(VkCommandBuffer handle, XsRecord record);
void add_transfer(VkCommandBuffer handle, XsRecord record, uint64_t units);
void add_query(VkCommandBuffer handle, XsRecord record, int opened);
void add_secondaries(VkCommandBuffer handle, uint32_t count, const VkCommandBuffer *secondaries);
/* Adds all of a buffer to what a command stands for. */
void add_whole(XsCommand *command, VkCommandBuffer handle);
static inline uint64_t texels(VkExtent3D size) { return 1ull * size.width * size.height; }

static inline void **table_of_device(const void *object) { return device_of(object)->next; }
static inline void **table_of_buffer(VkCommandBuffer handle) {
    Buffer *buffer = find_buffer(handle);
    return buffer ? buffer->device->next : table_of_device(handle);
}
#define table_of(object)                                                                           \
    _Generic(object, VkCommandBuffer : table_of_buffer, default : table_of_device)(object)

/* ---- batches.c: copies of what is submitted ---- */

/* One VkSubmitInfo of either version, which Vulkan calls a batch. */
typedef struct Batch {
    struct Batch *next;
    unsigned users; /* atomic, and only in the first of a list */
    bool is_version_2, has_values;
    bool is_partial; /* the copy lacks something, so only the original can be submitted */
    uint32_t wait_count, signal_count, buffer_count;
    VkSemaphoreSubmitInfo *waits, *signals;
    VkCommandBufferSubmitInfo *buffers;
} Batch;

/* NULL when memory runs out. */
Batch *copy_batches(uint32_t count, const void *infos, bool is_version_2);
/* The list starts with one user, and is freed when it has none. */
Batch *share_batches(Batch *batches);
void release_batches(Batch *batches);
VkResult submit_batch(Queue *queue, const Batch *batch, VkFence fence);

/* ---- signals.c: which submit is to signal a semaphore or a fence ---- */

typedef struct {
    Queue *queue; /* NULL if none is */
    uint64_t serial;
    uint64_t value; /* of a timeline */
} Signal;

/* A semaphore or a fence. */
typedef struct {
    Object object;
    bool is_timeline;
    bool is_shared; /* with another API, device or process, whose waits we can't see */
    Signal last;
} Sync;

void follow_semaphore(VkDevice device, const VkSemaphoreCreateInfo *info, VkSemaphore semaphore);
void note_import(VkDevice device, VkSemaphore semaphore);
bool uses_shared_semaphore(Device *device, const Batch *batches);
Signal last_signal(Device *device, Kind kind, const void *handle);
/* The signal of another queue that the driver must have before this wait, and has not yet. */
Signal held_signal(Queue *queue, VkSemaphore semaphore, uint64_t value);
void note_signals(Queue *queue, uint64_t serial, const Batch *batches, VkFence fence);

/* ---- markers.c: a fence of ours behind each submit. The core keeps them for use again. ---- */

typedef struct Marker {
    VkFence fence;
    VkCommandBuffer buffer; /* for a slice */
    bool is_submitted, was_stuck;
    struct Wait *waits;
    uint64_t look_ns;
    void *compiling; /* atomic: the submit whose twin first runs ahead of it */
} Marker;

extern const XsMarkerCalls MARKER_CALLS;
Marker *take_marker(Queue *queue);
/* Remembers the timeline values that must come before the marker. */
void add_waits(Marker *marker, Device *device, const Batch *batch);
/* Follows a submit that was given the program's fence if it had one, and else the marker's. */
void use_marker(Queue *queue, Marker *marker, VkResult result, VkFence programs);
/* Calls xs_compile_end, if that is still due for this submit. NULL stands for any. */
void end_compiling(Marker *marker, void *submit);

/* ---- ranges.c: parts of one dispatch ---- */

uint64_t fewest_in_range(const Device *device);
/* How many work-groups take about a window. It is a multiple of the granule. */
uint64_t range_size(Queue *queue, const Step *step, uint64_t granule, uint64_t window_ns);
XsCommand range_command(const Device *device, const Step *step, uint64_t size);
void dispatch_range(Device *device, VkCommandBuffer buffer, const Step *step, uint64_t first,
                    uint64_t count);

/* ---- slices.c: a held submit goes to the driver in slices ---- */

typedef struct {
    Queue *queue;
    Batch *batches;
    VkFence fence;
    Marker *compiled_in; /* of its latest slice that ran a twin for the first time */
} Held;

bool wants_cuts(Queue *queue);
/* False when memory runs out. */
bool make_slicer(Queue *queue);
void free_slicer(Queue *queue);
/* The functions of the call that the core holds. Each takes a Held. */
XsSlice cut_slice(void *held);
XsOutcome launch_slice(void *held);
void forget_held(void *held);

/* ---- waits.c. These return once the driver has what was submitted. ---- */

void flush_queue(VkQueue handle);
void flush_device(VkDevice handle);
void flush_signals(VkQueue handle, uint32_t count, const VkSemaphore *semaphores);
void flush_sparse_signals(VkQueue handle, uint32_t count, const VkBindSparseInfo *infos);

/* ---- workers.c: lavapipe's threads, for Level 3 ---- */

Threads list_threads(void);
/* Takes those that lavapipe has started since `before`. Returns whether the instance has any. */
bool find_workers(Instance *instance, Threads before);
void expect_drawing(VkDevice device);

/* ---- priorities.c ---- */

int asked_priority(const VkDeviceCreateInfo *info);
/* False if the device is still to be made, as the program asked. */
bool create_with_low_priority(PFN_vkCreateDevice create, VkPhysicalDevice physical,
                              VkDeviceCreateInfo info, const VkAllocationCallbacks *allocator,
                              VkDevice *made);

/* ---- swap_setup.c, over the files of swap.h ---- */

typedef struct SwapPlan SwapPlan;
void hide_mappable_types(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *about);
/* Adds what swapping needs, if that is asked for. The caller frees the plan, which may be NULL. */
VkResult create_device(PFN_vkCreateDevice create, VkPhysicalDevice physical,
                       const VkDeviceCreateInfo *info, const VkAllocationCallbacks *allocator,
                       VkDevice *made, SwapPlan **plan);
void follow_swap(Device *device, const SwapPlan *plan);
void forget_swap(Device *device);

/* ---- keys.c. Empty if the driver does not say which card it is. ---- */

XsDeviceKey identify(VkPhysicalDevice physical);

/* ---- memory.c ---- */

void follow_memory(Device *device, VkPhysicalDevice physical);
const char *key_of(VkDevice device);
uint64_t size_of(VkDevice device);
uint64_t bytes_on_device(VkDevice device, const VkMemoryAllocateInfo *info);

/* ---- devices.c ---- */

/* Takes over a device that has its handle and its functions. False when memory runs out. */
bool follow_device(Device *device, VkPhysicalDevice physical, Threads before);
void follow_queue(VkDevice device, uint32_t family, VkQueue handle);
/* NULL if its calls go straight to the driver. */
Queue *scheduled_queue(VkQueue handle);

/* ---- unknown.c. What to give a program for a function that is newer than our headers. ---- */

void *wrap_unknown(Device *device, const char *name, void *real);
