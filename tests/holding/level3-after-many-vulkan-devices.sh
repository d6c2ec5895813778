#!/bin/bash
# Right behaviour: a Vulkan queue that is listed at Level 3 stops in mid-dispatch when it is
# suspended, however many instances and devices its program has made and destroyed before, and
# those leave no POSIX timers behind. Needs lavapipe, the Vulkan headers and glslc.
set -u
dir=$(mktemp -d); cd "$dir"
export XSCHED_SOCKET=$dir/socket XSCHED_STATE_DIR=$dir/state XSCHED_CONFIG=/dev/null
export LP_NUM_THREADS=16 # as on a machine with 16 cores
export VK_ICD_FILENAMES=$(ls /usr/share/vulkan/icd.d/lvp_icd*.json | head -1)
pid=
trap '[ -z "$pid" ] || kill -9 $pid; xsched server --stop >/dev/null 2>&1; rm -rf "$dir"' EXIT
cat > spin.comp <<'END'
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Out { uint x[]; };
void main() {
    uint v = gl_GlobalInvocationID.x;
    for (uint n = 0; n < 60000; n++) v = v * 1664525u + (v >> 7);
    x[gl_LocalInvocationID.x] = v;
}
END
cat > cycles.c <<'END'
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <vulkan/vulkan.h>
#define T(name) VK_STRUCTURE_TYPE_##name
#define OK(call) if ((call) < 0) exit(2)
static const uint32_t code[] =
#include "spin.inc"
;
static VkInstance instance; static VkDevice device;

static void open_device(void) {
    VkPhysicalDevice gpu; uint32_t n = 1; float one = 1;
    VkApplicationInfo app = {T(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_1};
    OK(vkCreateInstance(&(VkInstanceCreateInfo){T(INSTANCE_CREATE_INFO), .pApplicationInfo = &app}, 0, &instance));
    OK(vkEnumeratePhysicalDevices(instance, &n, &gpu));
    VkDeviceQueueCreateInfo qi = {T(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1, .pQueuePriorities = &one};
    OK(vkCreateDevice(gpu, &(VkDeviceCreateInfo){T(DEVICE_CREATE_INFO), .queueCreateInfoCount = 1, .pQueueCreateInfos = &qi}, 0, &device));
}

int main(int argc, char **argv) {
    alarm(200);
    for (int i = atoi(argv[1]); i--;) open_device(), vkDestroyDevice(device, 0), vkDestroyInstance(instance, 0);
    open_device();
    VkQueue queue; VkBuffer buffer; VkDeviceMemory memory; VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout; VkShaderModule module; VkPipeline pipeline; VkDescriptorPool sets;
    VkDescriptorSet set; VkCommandPool pool; VkCommandBuffer commands;
    VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    vkGetDeviceQueue(device, 0, 0, &queue);
    OK(vkCreateBuffer(device, &(VkBufferCreateInfo){T(BUFFER_CREATE_INFO), .size = 4096, .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT}, 0, &buffer));
    OK(vkAllocateMemory(device, &(VkMemoryAllocateInfo){T(MEMORY_ALLOCATE_INFO), .allocationSize = 4096}, 0, &memory));
    OK(vkBindBufferMemory(device, buffer, memory, 0));
    VkDescriptorSetLayoutBinding binding = {0, type, 1, VK_SHADER_STAGE_COMPUTE_BIT};
    OK(vkCreateDescriptorSetLayout(device, &(VkDescriptorSetLayoutCreateInfo){T(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), .bindingCount = 1, .pBindings = &binding}, 0, &set_layout));
    OK(vkCreatePipelineLayout(device, &(VkPipelineLayoutCreateInfo){T(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = 1, .pSetLayouts = &set_layout}, 0, &layout));
    OK(vkCreateShaderModule(device, &(VkShaderModuleCreateInfo){T(SHADER_MODULE_CREATE_INFO), .codeSize = sizeof code, .pCode = code}, 0, &module));
    VkPipelineShaderStageCreateInfo stage = {T(PIPELINE_SHADER_STAGE_CREATE_INFO), .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = "main"};
    OK(vkCreateComputePipelines(device, 0, 1, &(VkComputePipelineCreateInfo){T(COMPUTE_PIPELINE_CREATE_INFO), .stage = stage, .layout = layout}, 0, &pipeline));
    OK(vkCreateDescriptorPool(device, &(VkDescriptorPoolCreateInfo){T(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = 1, .poolSizeCount = 1, .pPoolSizes = &(VkDescriptorPoolSize){type, 1}}, 0, &sets));
    OK(vkAllocateDescriptorSets(device, &(VkDescriptorSetAllocateInfo){T(DESCRIPTOR_SET_ALLOCATE_INFO), 0, sets, 1, &set_layout}, &set));
    vkUpdateDescriptorSets(device, 1, &(VkWriteDescriptorSet){T(WRITE_DESCRIPTOR_SET), .dstSet = set, .descriptorCount = 1, .descriptorType = type, .pBufferInfo = &(VkDescriptorBufferInfo){buffer, 0, 4096}}, 0, 0);
    OK(vkCreateCommandPool(device, &(VkCommandPoolCreateInfo){T(COMMAND_POOL_CREATE_INFO)}, 0, &pool));
    for (uint32_t groups = 1;; groups = 60000) { /* once to compile it, then for good */
        OK(vkAllocateCommandBuffers(device, &(VkCommandBufferAllocateInfo){T(COMMAND_BUFFER_ALLOCATE_INFO), 0, pool, 0, 1}, &commands));
        OK(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){T(COMMAND_BUFFER_BEGIN_INFO)}));
        vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
        vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, 0);
        vkCmdDispatch(commands, groups, groups > 1 ? 100 : 1, 1);
        OK(vkEndCommandBuffer(commands));
        OK(vkQueueSubmit(queue, 1, &(VkSubmitInfo){T(SUBMIT_INFO), .commandBufferCount = 1, .pCommandBuffers = &commands}, 0));
        if (groups > 1) puts("running"), fflush(stdout);
        OK(vkQueueWaitIdle(queue));
    }
}
END
glslc -mfmt=c -o spin.inc spin.comp && cc -o cycles cycles.c -lvulkan || exit 2
ticks() { awk '{print $14 + $15}' /proc/$pid/stat; }
status=0
for earlier in ${1:-66}; do
    xsched run --platform vulkan -- ./cycles $earlier > $earlier.out & pid=$!
    for _ in $(seq 900); do grep -q running $earlier.out && break; sleep 0.1; done
    grep -q running $earlier.out || { echo "it did not start"; exit 2; }
    xsched suspend --pid $pid
    level=$(xsched list --json | python3 -c 'import json, sys; print(json.load(sys.stdin)[-1]["level"])')
    sleep 0.5; before=$(ticks); sleep 1; used=$(( $(ticks) - before ))
    timers=$(cat /proc/$pid/timers 2>/dev/null | grep -c '^ID')
    echo "after $earlier devices: Level $level, $timers timers; used $used clock ticks in 1 s of suspension"
    [ -n "$level" ] && [ -d /proc/$pid ] || { echo "the program has gone"; exit 2; }
    [ "$level" != 3 ] || [ $used -le 5 ] || status=1
    [ $timers -le 100 ] || status=1
    kill -9 $pid; wait $pid 2>/dev/null; pid=
done
exit $status
