/* What Vulkan programs do, and a layer easily breaks. It knows nothing of xsched.
 *
 *   cases [NAME...]    prints each case's name and a checksum, which must be those of a bare run
 *   cases --list
 *
 * With CASES_TALK set, it also prints "hold" and "release" where a test may suspend and resume it,
 * and waits for a line after each.
 */
#include "setup.h"

#include <pthread.h>
#include <unistd.h>

static const uint32_t MIX[] =
#include "mix.inc"
    ;
enum { PIPELINES = 4 };
static VkPipelineLayout layouts[2];
static VkPipeline pipelines[PIPELINES]; /* each with the layout of its parity */
static VkDescriptorUpdateTemplate template;
static VkFence fence, other_fence;
static VkSemaphore binary, timeline;
static bool talks;

#include "random_buffers.h"

static uint32_t checksum(void) {
    uint32_t sum = 0;
    for (int i = 0; i < REGIONS * WORDS; i++) sum = (sum ^ sum >> 15) * 16777619 + words[i];
    return sum;
}

static void say(const char *word) {
    if (!talks) return;
    puts(word), fflush(stdout);
    CHECK(getchar() == '\n');
}

static uint32_t sum_at_hold;
static void hold(void) { say("hold"), sum_at_hold = checksum(); }
static void release(void) {
    if (talks) usleep(20000);
    CHECK(!talks || checksum() == sum_at_hold);
    say("release");
}

static void bind_all(VkCommandBuffer buffer, uint32_t a, uint32_t rounds) {
    vkCmdBindPipeline(buffer, COMPUTE, pipelines[0]);
    bind_target(buffer, layouts[BOUND], 0);
    vkCmdBindDescriptorSets(buffer, COMPUTE, layouts[BOUND], 1, 1, sources, 0, NULL);
    vkCmdPushConstants(buffer, layouts[BOUND], STAGE, 0, 16, (uint32_t[]){a, 2, 3, rounds});
}

static void dispatch(VkCommandBuffer buffer, int count) {
    while (count--) vkCmdDispatch(buffer, 600, 1, 1), barrier(buffer);
}

static VkCommandBuffer ended(VkCommandBuffer buffer) {
    OK(vkEndCommandBuffer(buffer));
    return buffer;
}

static VkCommandBuffer work(uint32_t a) {
    VkCommandBuffer buffer = begin();
    bind_all(buffer, a, 10);
    dispatch(buffer, 3);
    return ended(buffer);
}

typedef struct {
    VkSemaphore wait, signal;
    uint64_t wait_value, signal_value;
    VkFence fence;
} With;

/* Its arrays are spoilt once the call has returned. */
static void submit(VkQueue to, VkCommandBuffer buffer, With with) {
    VkTimelineSemaphoreSubmitInfo values = {TYPE(TIMELINE_SEMAPHORE_SUBMIT_INFO),
                                            NULL,
                                            !!with.wait,
                                            &with.wait_value,
                                            !!with.signal,
                                            &with.signal_value};
    VkSubmitInfo info = {
        TYPE(SUBMIT_INFO), &values,       !!with.wait, &with.wait, &(VkFlags){ALL_COMMANDS}, 1,
        &buffer,           !!with.signal, &with.signal};
    OK(vkQueueSubmit(to, 1, &info, with.fence));
    explicit_bzero(&with, sizeof with), explicit_bzero(&buffer, sizeof buffer);
}

static void await(VkFence which) { OK(vkWaitForFences(device, 1, &which, VK_TRUE, UINT64_MAX)); }
static void run(VkCommandBuffer buffer) {
    submit(queue, buffer, (With){.fence = fence});
    await(fence);
    OK(vkResetFences(device, 1, &fence));
}

static VkResult await_value(uint64_t value, uint64_t timeout_ns) {
    VkSemaphoreWaitInfo info = {TYPE(SEMAPHORE_WAIT_INFO), NULL, 0, 1, &timeline, &value};
    return vkWaitSemaphores(device, &info, timeout_ns);
}

static void signal_value(uint64_t value) {
    OK(vkSignalSemaphore(
        device, &(VkSemaphoreSignalInfo){TYPE(SEMAPHORE_SIGNAL_INFO), NULL, timeline, value}));
}

static void fences(void) {
    run(work(1));
    OK(vkQueueSubmit(queue, 0, NULL, other_fence));
    await(other_fence);
    hold();
    submit(queue, work(2), (With){.fence = fence});
    VkFence both[] = {fence, other_fence};
    OK(vkWaitForFences(device, 2, both, VK_FALSE, UINT64_MAX));
    CHECK(!talks || vkWaitForFences(device, 2, both, VK_TRUE, 1000000) == VK_TIMEOUT);
    for (int i = 0; i < 40; i++) CHECK(!talks || vkGetFenceStatus(device, fence) == VK_NOT_READY);
    release();
    while (vkGetFenceStatus(device, fence) == VK_NOT_READY) continue;
}

static void fence_after_others(void) {
    hold();
    for (int i = 0; i < 300; i++) submit(queue, work(i), (With){0});
    OK(vkQueueSubmit(queue, 0, NULL, fence));
    release();
    await(fence);
}

static void wait_idle(void) {
    submit(queue, work(1), (With){0});
    OK(vkQueueWaitIdle(queue));
    words[0] ^= checksum();
    submit(queue, work(2), (With){0});
    OK(vkDeviceWaitIdle(device));
}

static void binary_chain(void) {
    hold();
    submit(queue, work(1), (With){.signal = binary});
    for (int i = 0; i < 9; i++)
        submit(i % 2 ? queue : other_queue, work(i), (With){binary, binary});
    submit(queue, work(2), (With){binary, .fence = fence});
    release();
    await(fence);
}

static void timeline_chain(void) {
    hold();
    for (int i = 0; i < 9; i++)
        submit(i % 2 ? queue : other_queue, work(i), (With){timeline, timeline, i, i + 1});
    CHECK(!talks || await_value(1, 1000000) == VK_TIMEOUT);
    release();
    OK(await_value(9, UINT64_MAX));
}

/* The label must come after submits that can't run until this thread has gone on. */
static void wait_before_signal(void) {
    uint32_t before = checksum();
    submit(queue, work(1), (With){timeline, .wait_value = 5});
    for (int i = 0; i < 5; i++) submit(queue, work(i), (With){0});
    submit(queue, work(2), (With){.fence = fence});
    CHECK(vkWaitForFences(device, 1, &fence, VK_TRUE, 10000000) == VK_TIMEOUT);
    say("blocked");
    VkDebugUtilsLabelEXT label = {TYPE(DEBUG_UTILS_LABEL_EXT), NULL, "here"};
    ((PFN_vkQueueInsertDebugUtilsLabelEXT)vkGetInstanceProcAddr(
        instance, "vkQueueInsertDebugUtilsLabelEXT"))(queue, &label);
    CHECK(checksum() == before);
    signal_value(5);
    await(fence);
}

static void submit_2(void) {
    VkCommandBufferSubmitInfo buffers[3];
    for (int i = 0; i < 3; i++)
        buffers[i] = (VkCommandBufferSubmitInfo){TYPE(COMMAND_BUFFER_SUBMIT_INFO), NULL, work(i)};
    VkSemaphoreSubmitInfo one = {TYPE(SEMAPHORE_SUBMIT_INFO), NULL, timeline, 1, ALL_COMMANDS};
    VkSubmitInfo2 infos[] = {
        {TYPE(SUBMIT_INFO_2), .commandBufferInfoCount = 2, buffers, 1, &one},
        {TYPE(SUBMIT_INFO_2), .waitSemaphoreInfoCount = 1, &one, 1, buffers + 2}};
    hold();
    OK(vkQueueSubmit2(queue, 2, infos, fence));
    explicit_bzero(buffers, sizeof buffers), explicit_bzero(infos, sizeof infos);
    release();
    await(fence);
}

static void submit_with_extension(void) {
    VkCommandBuffer last = work(2);
    submit(queue, work(1), (With){0});
    VkSubmitInfo info = {TYPE(SUBMIT_INFO), &(VkProtectedSubmitInfo){TYPE(PROTECTED_SUBMIT_INFO)},
                         .commandBufferCount = 1, &last};
    OK(vkQueueSubmit(queue, 1, &info, fence));
    await(fence);
}

static void reuse(void) {
    VkCommandBuffer buffer = work(1);
    run(buffer), run(buffer);
    OK(vkBeginCommandBuffer(buffer, &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO)}));
    bind_all(buffer, 2, 10);
    dispatch(buffer, 2);
    run(ended(buffer));
    vkFreeCommandBuffers(device, pool, 2, (VkCommandBuffer[]){NULL, buffer});
}

static VkDescriptorUpdateTemplate make_template(VkPipelineLayout layout) {
    VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    VkDescriptorUpdateTemplateEntry entries[] = {{0, 0, 1, type, 0},
                                                 {1, 0, 1, type, sizeof(VkDescriptorBufferInfo)}};
    VkDescriptorUpdateTemplateCreateInfo info = {
        TYPE(DESCRIPTOR_UPDATE_TEMPLATE_CREATE_INFO),
        NULL,
        0,
        2,
        entries,
        VK_DESCRIPTOR_UPDATE_TEMPLATE_TYPE_PUSH_DESCRIPTORS_KHR,
        NULL,
        COMPUTE,
        layout,
        1};
    VkDescriptorUpdateTemplate made;
    OK(vkCreateDescriptorUpdateTemplate(device, &info, NULL, &made));
    return made;
}

static void early_destroy(void) {
    VkPipelineLayout layout = make_layout(BOUND);
    VkPipeline pipeline = make_pipeline(MIX, sizeof MIX, layout, 9, 0);
    VkCommandBuffer buffer = begin();
    bind_all(buffer, 1, 10);
    vkCmdBindPipeline(buffer, COMPUTE, pipeline);
    vkCmdPushConstants(buffer, layout, STAGE, 0, 4, &(uint32_t){7});
    dispatch(buffer, 3);
    ended(buffer);
    vkDestroyPipelineLayout(device, layout, NULL);
    run(buffer);
    vkDestroyPipeline(device, pipeline, NULL);
}

static void queries(void) {
    if (is_plain) return;
    VkQueryPool counts;
    VkQueryPoolCreateInfo info = {TYPE(QUERY_POOL_CREATE_INFO),
                                  NULL,
                                  0,
                                  VK_QUERY_TYPE_PIPELINE_STATISTICS,
                                  1,
                                  VK_QUERY_PIPELINE_STATISTIC_COMPUTE_SHADER_INVOCATIONS_BIT};
    OK(vkCreateQueryPool(device, &info, NULL, &counts));
    VkCommandBuffer buffer = begin();
    vkCmdResetQueryPool(buffer, counts, 0, 1);
    run(ended(buffer));
    bind_all(buffer = begin(), 1, 10);
    dispatch(buffer, 1);
    vkCmdBeginQuery(buffer, counts, 0, 0);
    dispatch(buffer, 3);
    vkCmdEndQuery(buffer, counts, 0);
    dispatch(buffer, 1);
    submit(queue, ended(buffer), (With){.fence = fence});
    uint32_t invocations;
    OK(vkGetQueryPoolResults(device, counts, 0, 1, 4, &invocations, 4, VK_QUERY_RESULT_WAIT_BIT));
    await(fence);
    words[0] ^= invocations;
    vkDestroyQueryPool(device, counts, NULL);
}

static void events(void) {
    VkEvent event;
    OK(vkCreateEvent(device, &(VkEventCreateInfo){TYPE(EVENT_CREATE_INFO)}, NULL, &event));
    VkCommandBuffer buffer = begin();
    bind_all(buffer, 1, 10);
    vkCmdDispatch(buffer, 600, 1, 1);
    vkCmdSetEvent(buffer, event, ALL_COMMANDS);
    vkCmdFillBuffer(buffer, data, BYTES, BYTES, 5);
    VkMemoryBarrier all = {TYPE(MEMORY_BARRIER), NULL, VK_ACCESS_MEMORY_WRITE_BIT,
                           VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    vkCmdWaitEvents(buffer, 1, &event, ALL_COMMANDS, ALL_COMMANDS, 1, &all, 0, NULL, 0, NULL);
    barrier(buffer);
    dispatch(buffer, 1);
    run(ended(buffer));
    CHECK(vkGetEventStatus(device, event) == VK_EVENT_SET);
    vkDestroyEvent(device, event, NULL);
}

static void render_pass(void) {
    VkRenderingInfo nothing = {
        TYPE(RENDERING_INFO), .flags = VK_RENDERING_SUSPENDING_BIT, {{0, 0}, {8, 8}}, 1};
    VkCommandBuffer buffers[] = {work(1), begin(), ended(begin()), begin(), work(2)};
    bind_all(buffers[1], 3, 10);
    dispatch(buffers[1], 2);
    for (int i = 1; i <= 3; i += 2, nothing.flags = VK_RENDERING_RESUMING_BIT) {
        vkCmdBeginRendering(buffers[i], &nothing);
        vkCmdEndRendering(buffers[i]);
        ended(buffers[i]);
    }
    OK(vkQueueSubmit(queue, 1, &(VkSubmitInfo){TYPE(SUBMIT_INFO), .commandBufferCount = 5, buffers},
                     fence));
    await(fence);
}

/* gpulike.c has this function, which no header has. */
static void newer_command(void) {
    void (*fill)(VkCommandBuffer, float, VkBuffer, long, long, long, long, long, long, double) =
        (void *)vkGetDeviceProcAddr(device, "vkCmdFillTEST");
    VkCommandBuffer buffer = begin();
    bind_all(buffer, 1, 10);
    dispatch(buffer, 2);
    /* The validation layer renames the handles, and can't do so in a call that it doesn't know. */
    if (fill && !getenv("VK_INSTANCE_LAYERS"))
        fill(buffer, 1.5f, data, 1, 2, 3, 4, 5, 6, 2.5), barrier(buffer);
    dispatch(buffer, 2);
    run(ended(buffer));
}

static void *await_and_mark(void *unused) {
    await(fence);
    words[0] ^= checksum();
    return NULL;
}

static void wait_on_another_thread(void) {
    pthread_t thread;
    hold();
    submit(queue, work(1), (With){.fence = fence});
    CHECK(!pthread_create(&thread, NULL, await_and_mark, NULL));
    release();
    CHECK(!pthread_join(thread, NULL));
}

static void long_dispatch(void) {
    VkCommandBuffer buffer = begin();
    bind_all(buffer, 1, 2000);
    vkCmdDispatch(buffer, WORDS / 16, 1, 1);
    barrier(buffer);
    ended(buffer);
    for (int i = 0; i < 4; i++) run(buffer);
}

/* Only by name, since it ends the program. */
static void exit_with_held_work(void) {
    hold();
    submit(queue, work(1), (With){0});
    exit(0);
}

static void failed_submit(void) {
    hold();
    submit(queue, work(1), (With){.signal = timeline, .signal_value = 1, .fence = fence});
    setenv("GPULIKE_FAILS", "1", 1);
    release();
    CHECK(vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX) == VK_ERROR_DEVICE_LOST);
    CHECK(await_value(1, UINT64_MAX) == VK_ERROR_DEVICE_LOST);
    exit(0);
}

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} CASES[] = {CASE(fences),
             CASE(fence_after_others),
             CASE(wait_idle),
             CASE(binary_chain),
             CASE(timeline_chain),
             CASE(wait_before_signal),
             CASE(submit_2),
             CASE(submit_with_extension),
             CASE(reuse),
             CASE(early_destroy),
             CASE(queries),
             CASE(events),
             CASE(render_pass),
             CASE(newer_command),
             CASE(wait_on_another_thread),
             CASE(long_dispatch),
             CASE(random_buffers),
             CASE(exit_with_held_work),
             CASE(failed_submit)};
enum { CASE_COUNT = sizeof CASES / sizeof *CASES, ONLY_BY_NAME = 2 };

static void run_case(int number) {
    for (int i = 0; i < REGIONS * WORDS; i++) words[i] = i * 2654435761u;
    VkFenceCreateInfo plain = {TYPE(FENCE_CREATE_INFO)};
    VkSemaphoreTypeCreateInfo kind = {TYPE(SEMAPHORE_TYPE_CREATE_INFO), NULL,
                                      VK_SEMAPHORE_TYPE_TIMELINE};
    OK(vkCreateFence(device, &plain, NULL, &fence) |
       vkCreateFence(device, &plain, NULL, &other_fence));
    OK(vkCreateSemaphore(device, &(VkSemaphoreCreateInfo){TYPE(SEMAPHORE_CREATE_INFO)}, NULL,
                         &binary));
    OK(vkCreateSemaphore(device, &(VkSemaphoreCreateInfo){TYPE(SEMAPHORE_CREATE_INFO), &kind}, NULL,
                         &timeline));
    CASES[number].run();
    printf("%s %08x\n", CASES[number].name, checksum()), fflush(stdout);
    OK(vkDeviceWaitIdle(device));
    vkDestroyFence(device, fence, NULL), vkDestroyFence(device, other_fence, NULL);
    vkDestroySemaphore(device, binary, NULL), vkDestroySemaphore(device, timeline, NULL);
    OK(vkResetCommandPool(device, pool, 0));
}

static void tear_down(void) {
    vkDestroyDescriptorUpdateTemplate(device, template, NULL);
    for (int i = 0; i < PIPELINES; i++) vkDestroyPipeline(device, pipelines[i], NULL);
    for (int way = 0; way < 2; way++) {
        vkDestroyPipelineLayout(device, layouts[way], NULL);
        vkDestroyDescriptorSetLayout(device, source_layouts[way], NULL);
    }
    vkDestroyDescriptorSetLayout(device, target_layout, NULL);
    vkDestroyDescriptorPool(device, sets, NULL);
    vkDestroyBuffer(device, data, NULL), vkFreeMemory(device, memory, NULL);
    vkDestroyCommandPool(device, pool, NULL);
    vkDestroyDevice(device, NULL), vkDestroyInstance(instance, NULL);
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        for (int i = 0; i < CASE_COUNT - ONLY_BY_NAME; i++) puts(CASES[i].name);
        return 0;
    }
    talks = getenv("CASES_TALK");
    set_up();
    for (int way = 0; way < 2; way++) layouts[way] = make_layout(way);
    for (int i = 0; i < PIPELINES; i++)
        pipelines[i] = make_pipeline(MIX, sizeof MIX, layouts[i % 2], i,
                                     i % 2 ? VK_PIPELINE_CREATE_DISPATCH_BASE_BIT : 0);
    if (!is_plain) template = make_template(layouts[PUSHED]);
    for (int i = 0; argc == 1 && i < CASE_COUNT - ONLY_BY_NAME; i++) run_case(i);
    for (char **name = argv + 1; *name; name++) {
        int i = 0;
        while (strcmp(CASES[i].name, *name)) CHECK(++i < CASE_COUNT);
        run_case(i);
    }
    tear_down();
}
