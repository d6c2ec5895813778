/* Runs the shader in the file as one dispatch of 4096 work-groups, then shows `xsched list`. */
#include "vulkan_program.h"
static void dispatch_once(const char *path, const void *pipeline_extension) {
    static uint32_t code[1 << 14];
    size_t size = fread(code, 1, sizeof code, fopen(path, "rb"));
    VkBuffer data;
    VkDeviceMemory memory;
    OK(vkCreateBuffer(device,
                      &(VkBufferCreateInfo){S(BUFFER_CREATE_INFO), .size = 1 << 20,
                                            VK_BUFFER_USAGE_STORAGE_BUFFER_BIT},
                      0, &data));
    OK(vkAllocateMemory(device, &(VkMemoryAllocateInfo){S(MEMORY_ALLOCATE_INFO), 0, 1 << 20}, 0,
                        &memory));
    OK(vkBindBufferMemory(device, data, memory, 0));
    void *words;
    OK(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, &words));
    memset(words, 0, 1 << 20);
    VkDescriptorSetLayout set_layout;
    VkDescriptorSetLayoutBinding binding = {0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                            VK_SHADER_STAGE_COMPUTE_BIT};
    OK(vkCreateDescriptorSetLayout(
        device,
        &(VkDescriptorSetLayoutCreateInfo){S(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), 0, 0, 1, &binding},
        0, &set_layout));
    VkDescriptorPool sets;
    VkDescriptorSet set;
    OK(vkCreateDescriptorPool(
        device,
        &(VkDescriptorPoolCreateInfo){S(DESCRIPTOR_POOL_CREATE_INFO), 0, 0, 1, 1,
                                      &(VkDescriptorPoolSize){binding.descriptorType, 1}},
        0, &sets));
    OK(vkAllocateDescriptorSets(
        device,
        &(VkDescriptorSetAllocateInfo){S(DESCRIPTOR_SET_ALLOCATE_INFO), 0, sets, 1, &set_layout},
        &set));
    vkUpdateDescriptorSets(
        device, 1,
        &(VkWriteDescriptorSet){S(WRITE_DESCRIPTOR_SET), 0, set, 0, 0, 1, binding.descriptorType, 0,
                                &(VkDescriptorBufferInfo){data, 0, VK_WHOLE_SIZE}},
        0, 0);
    VkComputePipelineCreateInfo info = {S(COMPUTE_PIPELINE_CREATE_INFO),
                                        pipeline_extension,
                                        0,
                                        {S(PIPELINE_SHADER_STAGE_CREATE_INFO),
                                         .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main"}};
    OK(vkCreatePipelineLayout(
        device, &(VkPipelineLayoutCreateInfo){S(PIPELINE_LAYOUT_CREATE_INFO), 0, 0, 1, &set_layout},
        0, &info.layout));
    OK(vkCreateShaderModule(
        device, &(VkShaderModuleCreateInfo){S(SHADER_MODULE_CREATE_INFO), 0, 0, size, code}, 0,
        &info.stage.module));
    VkPipeline pipeline;
    OK(vkCreateComputePipelines(device, 0, 1, &info, 0, &pipeline));
    VkCommandBuffer buffer = begin();
    vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdBindDescriptorSets(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, info.layout, 0, 1, &set, 0, 0);
    vkCmdDispatch(buffer, 4096, 1, 1);
    OK(vkEndCommandBuffer(buffer));
    OK(vkQueueSubmit(queue, 1, &(VkSubmitInfo){S(SUBMIT_INFO), .commandBufferCount = 1, &buffer},
                     0));
    OK(vkQueueWaitIdle(queue));
    fflush(stdout);
    if (system("xsched list --json > list.json")) exit(2);
}
