/* A device, a buffer that the host can read, and churn.comp: what the Vulkan programs here share.
 */
#include <vulkan/vulkan.h>

#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name
#define OK(call) CHECK((call) == VK_SUCCESS)
#define LOCAL VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
#define VISIBLE (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
#define COPIES (VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT)
#define ANY_USE                                                                                    \
    (COPIES | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT)

enum { WINDOW_BYTES = 4 << 20 };
static const uint32_t CHURN[] =
#include "churn.inc"
    ;

typedef struct {
    VkDeviceAddress words;
    uint32_t count, stride, iterations, salt;
} Churn;

static VkInstance instance;
static VkPhysicalDevice physical;
static VkDevice device;
static VkQueue queues[2]; /* the same, if the device has only one */
static VkCommandPool pool;
static VkFence fence;
static VkPipelineLayout layout;
static VkPipeline pipeline;
static VkBuffer window;
static VkDeviceMemory window_memory;
static uint32_t *seen; /* through the window */

static VkBuffer make_buffer(VkDeviceSize bytes, VkBufferUsageFlags usage,
                            VkMemoryRequirements *needs) {
    VkBuffer made;
    VkBufferCreateInfo info = {TYPE(BUFFER_CREATE_INFO), .size = bytes, usage};
    OK(vkCreateBuffer(device, &info, NULL, &made));
    vkGetBufferMemoryRequirements(device, made, needs);
    return made;
}

/* -1 if there is none. */
static int find_type(uint32_t allowed, VkMemoryPropertyFlags wanted) {
    VkPhysicalDeviceMemoryProperties has;
    vkGetPhysicalDeviceMemoryProperties(physical, &has);
    for (uint32_t type = 0; type < has.memoryTypeCount; type++)
        if (allowed >> type & 1 && !(wanted & ~has.memoryTypes[type].propertyFlags)) return type;
    return -1;
}

/* NULL if the device is full. */
static VkDeviceMemory allocate(VkDeviceSize bytes, int type, const void *chain) {
    VkMemoryAllocateFlagsInfo flags = {TYPE(MEMORY_ALLOCATE_FLAGS_INFO), chain,
                                       VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo info = {TYPE(MEMORY_ALLOCATE_INFO), &flags, bytes, type};
    VkDeviceMemory made;
    VkResult result = vkAllocateMemory(device, &info, NULL, &made);
    CHECK(!result || result == VK_ERROR_OUT_OF_DEVICE_MEMORY);
    return result ? NULL : made;
}

static VkDeviceAddress address_of(VkBuffer buffer) {
    return vkGetBufferDeviceAddress(
        device, &(VkBufferDeviceAddressInfo){TYPE(BUFFER_DEVICE_ADDRESS_INFO), NULL, buffer});
}

static VkImage make_image(uint32_t side, VkMemoryRequirements *needs) {
    VkImageCreateInfo info = {TYPE(IMAGE_CREATE_INFO),
                              .imageType = VK_IMAGE_TYPE_2D,
                              VK_FORMAT_R32_UINT,
                              {side, side, 1},
                              1,
                              1,
                              VK_SAMPLE_COUNT_1_BIT,
                              .usage = VK_IMAGE_USAGE_TRANSFER_SRC_BIT |
                                       VK_IMAGE_USAGE_TRANSFER_DST_BIT};
    VkImage made;
    OK(vkCreateImage(device, &info, NULL, &made));
    vkGetImageMemoryRequirements(device, made, needs);
    return made;
}

static void open_device(void) {
    VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo about = {TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application};
    OK(vkCreateInstance(&about, NULL, &instance));
    CHECK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical) >= 0 && physical);
    VkQueueFamilyProperties family;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &(uint32_t){1}, &family);
    VkDeviceQueueCreateInfo asked = {TYPE(DEVICE_QUEUE_CREATE_INFO),
                                     .queueCount = family.queueCount > 1 ? 2 : 1, (float[]){1, 1}};
    VkPhysicalDeviceFeatures2 old = {TYPE(PHYSICAL_DEVICE_FEATURES_2)};
    vkGetPhysicalDeviceFeatures(physical, &old.features);
    old.features = (VkPhysicalDeviceFeatures){
        .shaderInt64 = 1, .sparseBinding = old.features.sparseBinding && getenv("OWN_SPARSE")};
    VkPhysicalDeviceVulkan12Features features = {TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES), &old,
                                                 .timelineSemaphore = 1, .bufferDeviceAddress = 1};
    VkDeviceCreateInfo info = {TYPE(DEVICE_CREATE_INFO), &features, 0, 1, &asked};
    OK(vkCreateDevice(physical, &info, NULL, &device));
    CHECK(features.pNext == &old);
    for (uint32_t i = 0; i < 2; i++) vkGetDeviceQueue(device, 0, i % asked.queueCount, &queues[i]);

    VkCommandPoolCreateInfo pooled = {TYPE(COMMAND_POOL_CREATE_INFO)};
    OK(vkCreateCommandPool(device, &pooled, NULL, &pool));
    OK(vkCreateFence(device, &(VkFenceCreateInfo){TYPE(FENCE_CREATE_INFO)}, NULL, &fence));
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Churn)};
    VkPipelineLayoutCreateInfo constants = {TYPE(PIPELINE_LAYOUT_CREATE_INFO),
                                            .pushConstantRangeCount = 1, &range};
    OK(vkCreatePipelineLayout(device, &constants, NULL, &layout));
    VkComputePipelineCreateInfo compute = {TYPE(COMPUTE_PIPELINE_CREATE_INFO),
                                           .stage = {TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO),
                                                     .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                     .pName = "main"},
                                           layout};
    VkShaderModuleCreateInfo code = {TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = sizeof CHURN,
                                     CHURN};
    OK(vkCreateShaderModule(device, &code, NULL, &compute.stage.module));
    OK(vkCreateComputePipelines(device, NULL, 1, &compute, NULL, &pipeline));
    vkDestroyShaderModule(device, compute.stage.module, NULL);

    VkMemoryRequirements needs;
    window = make_buffer(WINDOW_BYTES, COPIES, &needs);
    window_memory = allocate(needs.size, find_type(needs.memoryTypeBits, VISIBLE), NULL);
    OK(vkBindBufferMemory(device, window, window_memory, 0));
    OK(vkMapMemory(device, window_memory, 0, VK_WHOLE_SIZE, 0, (void **)&seen));
}

static void close_device(void) {
    OK(vkDeviceWaitIdle(device));
    vkDestroyBuffer(device, window, NULL);
    vkFreeMemory(device, window_memory, NULL);
    vkDestroyPipeline(device, pipeline, NULL);
    vkDestroyPipelineLayout(device, layout, NULL);
    vkDestroyFence(device, fence, NULL);
    vkDestroyCommandPool(device, pool, NULL);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
}

static VkCommandBuffer begin(void) {
    VkCommandBuffer made;
    VkCommandBufferAllocateInfo one = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO), NULL, pool, 0, 1};
    OK(vkAllocateCommandBuffers(device, &one, &made));
    OK(vkBeginCommandBuffer(made, &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO)}));
    return made;
}

/* What was written so far is seen by whatever comes next, and by the host. */
static void barrier(VkCommandBuffer commands) {
    VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkMemoryBarrier all = {TYPE(MEMORY_BARRIER), NULL, VK_ACCESS_MEMORY_WRITE_BIT,
                           VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    vkCmdPipelineBarrier(commands, stages, stages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &all, 0, NULL,
                         0, NULL);
}

/* Lavapipe ends a loop after 65,535 turns, so there are enough groups to stay below that. */
static void churn(VkCommandBuffer commands, Churn arguments) {
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof arguments,
                       &arguments);
    uint32_t each = arguments.iterations ? 1 : 1024;
    vkCmdDispatch(commands, arguments.count / arguments.stride / (64 * each) + 1, 1, 1);
    barrier(commands);
}

/* As programs do to detect a hung device, it gives up after a while. */
static void await_fence(void) {
    OK(vkWaitForFences(device, 1, &fence, true, atof(getenv("PATIENCE_S") ?: "100") * 1e9));
    OK(vkResetFences(device, 1, &fence));
}

static void submit_and_wait(VkQueue queue, VkCommandBuffer commands) {
    VkSubmitInfo info = {TYPE(SUBMIT_INFO), .commandBufferCount = 1, &commands};
    OK(vkQueueSubmit(queue, 1, &info, fence));
    await_fence();
}

static void run_once(VkCommandBuffer commands) {
    static unsigned turn;
    barrier(commands);
    OK(vkEndCommandBuffer(commands));
    submit_and_wait(queues[turn++ % 2], commands);
    vkFreeCommandBuffers(device, pool, 1, &commands);
}

static void look_at(VkBuffer buffer, VkDeviceSize from, VkDeviceSize bytes) {
    VkCommandBuffer commands = begin();
    vkCmdCopyBuffer(commands, buffer, window, 1, &(VkBufferCopy){from, 0, bytes});
    run_once(commands);
}
