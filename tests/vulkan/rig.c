/* A library through which the conformance suite's rig records its commands. */
#include "setup.h"

static const uint32_t APPEND[] =
#include "append.inc"
    ;
static VkPipelineLayout layout;
static VkPipeline pipeline;

void rig_open(void *handles[3]) {
    set_up();
    layout = make_layout(BOUND);
    pipeline = make_pipeline(APPEND, sizeof APPEND, layout, 0, 0);
    handles[0] = physical, handles[1] = queue, handles[2] = words;
}

VkCommandBuffer rig_record(uint32_t number, uint32_t groups, uint32_t rounds) {
    VkCommandBuffer buffer = begin();
    vkCmdBindPipeline(buffer, COMPUTE, pipeline);
    bind_target(buffer, layout, 0);
    vkCmdPushConstants(buffer, layout, STAGE, 0, 16, (uint32_t[]){number, 1664525, 0, rounds});
    vkCmdDispatch(buffer, groups, 1, 1);
    barrier(buffer);
    OK(vkEndCommandBuffer(buffer));
    return buffer;
}
