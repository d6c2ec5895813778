/* A device, one buffer that the host can read, and pipelines: what the tests' programs start from.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name
#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), _Exit(1);              \
    } while (0)
#define OK(call) CHECK((call) == VK_SUCCESS)
#define FIND(name) ((PFN_##name)vkGetDeviceProcAddr(device, #name))
#define COMPUTE VK_PIPELINE_BIND_POINT_COMPUTE
#define STAGE VK_SHADER_STAGE_COMPUTE_BIT
#define ALL_COMMANDS VK_PIPELINE_STAGE_ALL_COMMANDS_BIT

/* Shaders write the first half of the regions, and read the second. The last has group counts. */
enum { REGIONS = 8, WORDS = 1 << 15, BYTES = 4 * WORDS, COUNTS_AT = REGIONS * BYTES };
enum { BOUND, PUSHED };
/* SwiftShader has neither pushed descriptors nor statistics. Both ways then bind. */
static bool is_plain;

static VkInstance instance;
static VkPhysicalDevice physical;
static VkDevice device;
static VkQueue queue, other_queue; /* the same, if the device has only one */
static VkCommandPool pool;
static VkBuffer data;
static VkDeviceMemory memory;
static uint32_t *words;
static VkDescriptorSetLayout target_layout, source_layouts[2];
static VkDescriptorPool sets;
static VkDescriptorSet target, sources[REGIONS / 2];

static void open_device(void) {
    VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo about = {TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application,
                                  .enabledExtensionCount = 1,
                                  (const char *[]){"VK_EXT_debug_utils"}};
    OK(vkCreateInstance(&about, NULL, &instance));
    CHECK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical) >= 0 && physical);
    VkPhysicalDeviceFeatures offered;
    vkGetPhysicalDeviceFeatures(physical, &offered);
    is_plain = !offered.pipelineStatisticsQuery;
    VkQueueFamilyProperties family;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &(uint32_t){1}, &family);
    VkDeviceQueueCreateInfo queues = {TYPE(DEVICE_QUEUE_CREATE_INFO),
                                      .queueCount = family.queueCount > 1 ? 2 : 1, (float[]){1, 1}};
    VkPhysicalDeviceVulkan13Features newer = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES),
                                              .synchronization2 = 1, .dynamicRendering = 1};
    VkPhysicalDeviceVulkan12Features features = {TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES), &newer,
                                                 .timelineSemaphore = 1};
    VkDeviceCreateInfo info = {TYPE(DEVICE_CREATE_INFO),
                               &features,
                               0,
                               1,
                               &queues,
                               .enabledExtensionCount = !is_plain,
                               (const char *[]){"VK_KHR_push_descriptor"},
                               &(VkPhysicalDeviceFeatures){.pipelineStatisticsQuery = !is_plain}};
    OK(vkCreateDevice(physical, &info, NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);
    vkGetDeviceQueue(device, 0, queues.queueCount - 1, &other_queue);
    VkCommandPoolCreateInfo pooled = {TYPE(COMMAND_POOL_CREATE_INFO),
                                      .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT};
    OK(vkCreateCommandPool(device, &pooled, NULL, &pool));
}

static VkDeviceMemory allocate(VkMemoryRequirements needs, VkMemoryPropertyFlags wanted) {
    VkPhysicalDeviceMemoryProperties has;
    vkGetPhysicalDeviceMemoryProperties(physical, &has);
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || wanted & ~has.memoryTypes[type].propertyFlags)
        type++;
    VkDeviceMemory made;
    VkMemoryAllocateInfo info = {TYPE(MEMORY_ALLOCATE_INFO), NULL, needs.size, type};
    OK(vkAllocateMemory(device, &info, NULL, &made));
    return made;
}

static void make_data(void) {
    VkBufferCreateInfo info = {
        TYPE(BUFFER_CREATE_INFO), .size = COUNTS_AT + BYTES,
        VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT |
            VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    OK(vkCreateBuffer(device, &info, NULL, &data));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, data, &needs);
    memory =
        allocate(needs, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    OK(vkBindBufferMemory(device, data, memory, 0));
    OK(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&words));
    memset(words, 0, info.size);
}

static VkDescriptorBufferInfo region(unsigned number) {
    return (VkDescriptorBufferInfo){data, number * BYTES, BYTES};
}

static VkDescriptorSetLayout make_set_layout(VkDescriptorType type, uint32_t count, VkFlags flags) {
    VkDescriptorSetLayoutBinding bindings[] = {{0, type, 1, STAGE}, {1, type, 1, STAGE}};
    VkDescriptorSetLayoutCreateInfo info = {TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), NULL, flags,
                                            count, bindings};
    VkDescriptorSetLayout made;
    OK(vkCreateDescriptorSetLayout(device, &info, NULL, &made));
    return made;
}

static VkDescriptorSet make_set(VkDescriptorSetLayout layout, VkDescriptorType type, uint32_t count,
                                unsigned first) {
    VkDescriptorSet made;
    VkDescriptorSetAllocateInfo one = {TYPE(DESCRIPTOR_SET_ALLOCATE_INFO), NULL, sets, 1, &layout};
    OK(vkAllocateDescriptorSets(device, &one, &made));
    VkDescriptorBufferInfo regions[] = {region(first), region(first ^ 1)};
    VkWriteDescriptorSet write = {TYPE(WRITE_DESCRIPTOR_SET), NULL, made, 0, 0, 1, type};
    for (; write.dstBinding < count; write.dstBinding++) {
        write.pBufferInfo = &regions[write.dstBinding];
        vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
    }
    return made;
}

static void set_up(void) {
    open_device();
    make_data();
    VkDescriptorType plain = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                     dynamic = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC;
    target_layout = make_set_layout(dynamic, 1, 0);
    source_layouts[BOUND] = make_set_layout(plain, 2, 0);
    VkFlags pushes = is_plain ? 0 : VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR;
    source_layouts[PUSHED] = make_set_layout(plain, 2, pushes);
    VkDescriptorPoolCreateInfo info = {TYPE(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = REGIONS, 2,
                                       (VkDescriptorPoolSize[]){{plain, REGIONS}, {dynamic, 1}}};
    OK(vkCreateDescriptorPool(device, &info, NULL, &sets));
    target = make_set(target_layout, dynamic, 1, 0);
    for (int i = 0; i < REGIONS / 2; i++)
        sources[i] = make_set(source_layouts[BOUND], plain, 2, REGIONS / 2 + i);
}

static VkPipelineLayout make_layout(int way) {
    VkPipelineLayoutCreateInfo info = {
        TYPE(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = 2,
        (VkDescriptorSetLayout[]){target_layout, source_layouts[way]}, 1,
        &(VkPushConstantRange){STAGE, 0, 16}};
    VkPipelineLayout made;
    OK(vkCreatePipelineLayout(device, &info, NULL, &made));
    return made;
}

static VkPipeline make_pipeline(const uint32_t *code, size_t size, VkPipelineLayout layout,
                                uint32_t salt, VkFlags flags) {
    VkSpecializationInfo constants = {1, &(VkSpecializationMapEntry){0, 0, 4}, 4, &salt};
    VkComputePipelineCreateInfo info = {
        TYPE(COMPUTE_PIPELINE_CREATE_INFO),
        NULL,
        flags,
        {TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .stage = STAGE, .pName = "main", &constants},
        layout};
    VkShaderModuleCreateInfo module = {TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = size, code};
    VkPipeline made;
    OK(vkCreateShaderModule(device, &module, NULL, &info.stage.module));
    OK(vkCreateComputePipelines(device, NULL, 1, &info, NULL, &made));
    vkDestroyShaderModule(device, info.stage.module, NULL);
    return made;
}

static VkCommandBuffer begin_as(VkCommandBufferLevel level, VkCommandBufferUsageFlags usage) {
    VkCommandBuffer made;
    VkCommandBufferAllocateInfo one = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO), NULL, pool, level, 1};
    OK(vkAllocateCommandBuffers(device, &one, &made));
    VkCommandBufferInheritanceInfo nothing = {TYPE(COMMAND_BUFFER_INHERITANCE_INFO)};
    OK(vkBeginCommandBuffer(
        made, &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO), NULL, usage, &nothing}));
    return made;
}

static VkCommandBuffer begin(void) { return begin_as(VK_COMMAND_BUFFER_LEVEL_PRIMARY, 0); }

/* What was written so far is seen by whatever comes next, and by the host. */
static void barrier(VkCommandBuffer buffer) {
    VkMemoryBarrier all = {TYPE(MEMORY_BARRIER), NULL, VK_ACCESS_MEMORY_WRITE_BIT,
                           VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    vkCmdPipelineBarrier(buffer, ALL_COMMANDS, ALL_COMMANDS | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                         &all, 0, NULL, 0, NULL);
}

static void bind_target(VkCommandBuffer buffer, VkPipelineLayout layout, unsigned number) {
    vkCmdBindDescriptorSets(buffer, COMPUTE, layout, 0, 1, &target, 1, &(uint32_t){number * BYTES});
}
