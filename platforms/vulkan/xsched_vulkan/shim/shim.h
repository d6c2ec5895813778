/* What the layer's files share. docs/vulkan.md follows a submit through them. */
#pragma once
#include "driver.h"

#include <gates.h>
#include <host.h>
#include <stdio.h>
#include <stdlib.h>

/* The function of whatever lies below us: another layer, or the driver. */
#define VK(device, name) ((xs_type_vk##name *)(device)->next[xs_index_vk##name])
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name
#define ALSO_KHR(name) xs_type_vk##name X##name##KHR __attribute__((alias("X" #name)))

enum { MAX_UNKNOWN_FUNCTIONS = 128, MAX_PIECE_COMMANDS = 256, MAX_CONSTANT_WORDS = 64 };

typedef enum { POOLS, TIMELINES, SHADERS, LAYOUTS, TEMPLATES, PIPELINES, KINDS } Kind;

typedef struct {
    VkInstance handle;
    uint32_t version;
    PFN_vkGetInstanceProcAddr find;
    PFN_vkDestroyInstance destroy;
    PFN_vkGetPhysicalDeviceProperties properties;
    PFN_vkGetPhysicalDeviceProperties2 properties_2; /* NULL if the program may not call it */
    PFN_vkGetPhysicalDeviceMemoryProperties memory;
    PFN_vkGetPhysicalDeviceMemoryProperties2 memory_2, memory_2_khr;
} Instance;

typedef struct Device {
    void *next[XS_FUNCTIONS], *unknown[MAX_UNKNOWN_FUNCTIONS];
    VkDevice handle;
    XsPort port;
    XsDeviceKey key;
    bool is_cpu, cuts_always, draws;
    bool has_unseen_commands;
    uint32_t groups_at_once; /* work-groups that fill it */
    uint32_t counted_types;  /* a bit for each type of memory that is on the device */
    XsMap objects[KINDS];

    /* Guards the rest, and the lists of each queue and each pipeline. The runner's comes after. */
    pthread_mutex_t lock;
    pthread_cond_t launched; /* the driver has got the whole of some batch */
    struct Queue *queues;
    struct Object *all;
    XsMap held_fences;
    uint64_t serial;
    VkResult error; /* of a held submit, which the program hears of in its next wait */
} Device;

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
void follow_semaphore(VkDevice device, const VkSemaphoreCreateInfo *info, VkSemaphore semaphore);
void follow_layout(VkDevice device, const VkPipelineLayoutCreateInfo *info, VkPipelineLayout made);
void follow_template(VkDevice device, const VkDescriptorUpdateTemplateCreateInfo *info,
                     VkDescriptorUpdateTemplate made);

typedef enum { IMAGES, BUFFERS, VIEWS } Descriptors;
/* How many of these a write has. Its pointers to the others may be anything. */
uint32_t count_of(Descriptors descriptors, const VkWriteDescriptorSet *write);
/* Bits for a range of bindings, sets or words. 0 if there are not enough bits. */
uint64_t bits(uint32_t first, uint32_t count);
uint64_t written_bindings(uint32_t count, const VkWriteDescriptorSet *writes);
const void *find_in_chain(const void *chain, VkStructureType type);

/* ---- pipelines.c and spirv.c: twins, which run a range of a dispatch's work-groups ---- */

typedef struct Pipeline Pipeline;
void follow_shader(VkDevice device, const VkShaderModuleCreateInfo *info, VkShaderModule made);
void follow_pipelines(VkDevice device, uint32_t count, const VkComputePipelineCreateInfo *infos,
                      const VkPipeline *made);
const Layout *layout_of(const Pipeline *pipeline);
/* NULL if the pipeline has a twin for dispatches of this size, or could have. */
const char *why_no_twin(Pipeline *pipeline, const uint32_t groups[3]);
VkPipeline find_twin(Pipeline *pipeline, const uint32_t groups[3]);
bool has_any_twin(Pipeline *pipeline);
VkPipeline build_twin(Pipeline *pipeline, const uint32_t groups[3]);

typedef struct {
    bool is_compute, reads_group_count, may_wait;
} ShaderFacts;
ShaderFacts read_shader(const uint32_t *code, size_t words);
/* A copy in which NumWorkgroups is a constant, or NULL. `words` becomes its length. */
uint32_t *fix_group_count(const uint32_t *code, size_t *words, const uint32_t groups[3]);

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
    struct Held *held;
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
static inline uint64_t texels(VkExtent3D size) { return 1ull * size.width * size.height; }

/* ---- A queue's batches, their pieces, and those in flight ---- */

/* One VkSubmitInfo of either version. */
typedef struct Batch {
    struct Batch *next;
    uint64_t serial;
    int priority;
    bool is_version_2, has_values;
    VkFence fence;
    uint32_t wait_count, signal_count, buffer_count;
    VkSemaphoreSubmitInfo *waits, *signals;
    VkCommandBuffer *buffers;
} Batch;

/* Something that the driver has, with a fence of ours. Flights are used again once they end. */
typedef struct Flight {
    struct Flight *next;
    VkFence fence, programs_fence;
    VkCommandBuffer buffer;
    uint64_t first, last; /* the runner's numbers for its commands */
    struct Wait *waits;
} Flight;

/* The next part of a queue's first batch: some whole buffers, and then perhaps part of one. */
typedef struct {
    bool is_first, is_last;
    uint32_t first_buffer, buffer_count;
    XsCommand commands[MAX_PIECE_COMMANDS];
    uint32_t command_count;
    Flight *flight;

    const Buffer *tape;
    size_t from, to; /* its steps */
    const Step *ranged;
    uint64_t first_group, group_count;
    bool is_recorded;
    VkResult result; /* of recording it */
} Piece;

/* How far the first batch has been planned. */
typedef struct {
    bool has_begun;
    uint32_t buffer;
    const Buffer *tape;
    size_t step;
    uint64_t group;
} Cursor;

typedef struct Queue {
    struct Queue *next;
    Device *device;
    VkQueue handle;
    uint32_t family;
    XsQueue *runner;
    bool was_offered;

    Batch *first, *last;
    Flight *oldest, *newest, *spare, *awaited;
    unsigned drainers;
    uint64_t launches;

    bool has_piece; /* whoever sets this owns the rest */
    bool is_unscheduled;
    Piece piece;
    Cursor at;
    VkCommandPool pool;
    struct State *states;
    size_t state_count, state_room;
} Queue;

/* devices.c */
Device *device_of(const void *object);
Queue *find_queue(VkQueue handle);
/* NULL if its calls go straight to the driver. */
Queue *scheduled_queue(VkQueue handle);
void follow_queue(VkDevice device, uint32_t family, VkQueue handle);
void expect_drawing(VkDevice device);
bool may_cut(Device *device);
/* Takes over a device that has its handle and its functions. False when memory runs out. */
bool follow_device(Device *device, const VkPhysicalDeviceProperties *properties,
                   const uint8_t uuid[VK_UUID_SIZE]);

static inline void **table_of_device(const void *object) { return device_of(object)->next; }
static inline void **table_of_buffer(VkCommandBuffer handle) {
    Buffer *buffer = find_buffer(handle);
    return buffer ? buffer->device->next : table_of_device(handle);
}
#define table_of(object)                                                                           \
    _Generic(object, VkCommandBuffer: table_of_buffer, default: table_of_device)(object)

/* layer.c */
Instance *instance_of(const void *object);

/* memory.c */
void follow_memory(Device *device, VkPhysicalDevice physical);
const char *key_of(VkDevice device);
uint64_t bytes_on_device(VkDevice device, const VkMemoryAllocateInfo *info);

/* batches.c. NULL for what it can't copy. */
Batch *copy_batches(uint32_t count, const void *infos, bool is_version_2);
void free_batches(Batch *batch);
/* Submits the buffers of `part`, with its semaphores. */
VkResult submit_part(Queue *queue, const Batch *part, VkFence fence);

/* pieces.c */
bool wants_cuts(Queue *queue);
void add_whole(XsCommand *command, VkCommandBuffer handle);
void plan_piece(Queue *queue);
/* Records the piece, if it is part of a buffer. With `may_compile`, it builds the twin too. */
VkResult record_piece(Queue *queue, bool may_compile);

/* flights.c */
Flight *take_flight(Queue *queue);
/* Remembers the timeline values that must come before the flight. */
void add_waits(Flight *flight, Device *device, const Batch *batch);
/* Follows a submit that was given the program's fence if it had one, and else the flight's. */
void send_flight(Queue *queue, Flight *flight, VkResult result, VkFence programs, uint32_t count);
int64_t await_flight(XsNative native, uint64_t number);
void note_fence_ended(Device *device, VkFence fence);
void free_flights(Queue *queue);

/* submits.c. With the device's lock: another queue that holds a batch from before `serial`
 * which must signal before this wait is submitted, or NULL. */
Queue *holder_of_signal(Queue *queue, VkSemaphore semaphore, uint64_t value, uint64_t serial);
/* Without it: the program has begun to record. */
void expect_submit(Device *device);

/* waits.c. These return once the driver has what was submitted. */
void drain_queue(VkQueue handle);
void drain_device(VkDevice handle);
void await_signals(VkQueue handle, uint32_t count, const VkSemaphore *semaphores);
void await_sparse_signals(VkQueue handle, uint32_t count, const VkBindSparseInfo *infos);
/* Blocks a submit that can't be held until it may go. */
void await_turn(Queue *queue);

/* unknown.c. What to give a program for a function that is newer than our headers. */
void *wrap_unknown(Device *device, const char *name, void *real);

/* workers.c. Enlists lavapipe's threads for Level 3, and says whether there are any. */
bool enlist_workers(bool draws);
