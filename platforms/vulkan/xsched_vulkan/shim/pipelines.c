/* A compute pipeline's twins. A twin may be dispatched from any work-group on, and knows the size
 * of the whole dispatch. The program's own pipeline is never changed. */
#include "shim.h"

enum { MAX_TWINS = 16 };

typedef struct {
    Object object;
    ShaderFacts facts;
    size_t words;
    uint32_t code[];
} Shader;

struct Pipeline {
    Object object;
    const char *why_no_twin;
    Shader *shader;
    Layout *layout;
    VkComputePipelineCreateInfo info; /* which points into this record */
    VkSpecializationInfo constants;
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups;
    struct {
        uint32_t groups[3];
        VkPipeline handle;
    } twins[MAX_TWINS];
    unsigned twin_count;
    max_align_t copies[];
};

void follow_shader(VkDevice device, const VkShaderModuleCreateInfo *info, VkShaderModule made) {
    ShaderFacts facts = read_shader(info->pCode, info->codeSize / 4);
    if (!facts.is_compute) return;
    Shader *shader =
        follow_object(device_of(device), SHADERS, made, sizeof *shader + info->codeSize);
    if (!shader) return;
    shader->facts = facts;
    shader->words = info->codeSize / 4;
    memcpy(shader->code, info->pCode, info->codeSize);
}

static void end_pipeline(Object *object) {
    Pipeline *pipeline = (Pipeline *)object;
    for (unsigned i = 0; i < pipeline->twin_count; i++)
        VK(object->device, DestroyPipeline)(object->device->handle, pipeline->twins[i].handle,
                                            NULL);
    release_object(pipeline->shader);
    release_object(pipeline->layout);
}

static bool has_only(const VkBaseInStructure *chain, VkStructureType type) {
    return !chain || (chain->sType == type && !chain->pNext);
}

static const char *judge(const Pipeline *pipeline, const VkComputePipelineCreateInfo *info) {
    const Device *device = pipeline->object.device;
    if (!VK(device, CmdDispatchBase)) return "Vulkan 1.0 can't dispatch a range";
    if (!pipeline->shader || !pipeline->layout ||
        !has_only(info->pNext, VK_STRUCTURE_TYPE_PIPELINE_CREATION_FEEDBACK_CREATE_INFO) ||
        !has_only(info->stage.pNext, pipeline->subgroups.sType))
        return "its pipeline was made in a way that we can't repeat";
    /* A CPU runs only a few at once, so there a shader can't count on that in any case. */
    if (pipeline->shader->facts.may_wait && !device->is_cpu)
        return "its work-groups may wait for each other";
    return NULL;
}

static void follow_pipeline(Device *device, const VkComputePipelineCreateInfo *info, void *made) {
    VkSpecializationInfo constants =
        *(info->stage.pSpecializationInfo ?: &(VkSpecializationInfo){0});
    size_t entries_size = constants.mapEntryCount * sizeof *constants.pMapEntries;
    size_t copies_size = entries_size + constants.dataSize + strlen(info->stage.pName) + 1;
    Pipeline *pipeline = follow_object(device, PIPELINES, made, sizeof *pipeline + copies_size);
    if (!pipeline) return;
    pipeline->object.end = end_pipeline;
    pipeline->shader = hold_object(find_object(device, SHADERS, info->stage.module));
    pipeline->layout = hold_object(find_object(device, LAYOUTS, info->layout));
    pipeline->subgroups.sType =
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO;
    if ((pipeline->why_no_twin = judge(pipeline, info))) return;

    char *entries = (char *)pipeline->copies, *data = entries + entries_size;
    if (entries_size) memcpy(entries, constants.pMapEntries, entries_size);
    if (constants.dataSize) memcpy(data, constants.pData, constants.dataSize);
    pipeline->constants = constants;
    pipeline->constants.pMapEntries = (void *)entries;
    pipeline->constants.pData = data;

    VkComputePipelineCreateInfo *copy = &pipeline->info;
    *copy =
        (VkComputePipelineCreateInfo){info->sType, NULL, info->flags, info->stage, info->layout};
    copy->flags |= VK_PIPELINE_CREATE_DISPATCH_BASE_BIT;
    copy->flags &= ~(VK_PIPELINE_CREATE_DERIVATIVE_BIT |
                     VK_PIPELINE_CREATE_FAIL_ON_PIPELINE_COMPILE_REQUIRED_BIT);
    copy->stage.pName = strcpy(data + constants.dataSize, info->stage.pName);
    copy->stage.pSpecializationInfo = constants.mapEntryCount ? &pipeline->constants : NULL;
    if (info->stage.pNext)
        copy->stage.pNext =
            memcpy(&pipeline->subgroups, info->stage.pNext, sizeof pipeline->subgroups);
}

void follow_pipelines(VkDevice device, uint32_t count, const VkComputePipelineCreateInfo *infos,
                      const VkPipeline *made) {
    for (uint32_t i = 0; i < count; i++) follow_pipeline(device_of(device), &infos[i], made[i]);
}

const Layout *layout_of(const Pipeline *pipeline) { return pipeline->layout; }

VkPipeline find_twin(Pipeline *pipeline, const uint32_t groups[3]) {
    XS_LOCKED(&pipeline->object.device->lock);
    for (unsigned i = 0; i < pipeline->twin_count; i++)
        if (!pipeline->shader->facts.reads_group_count ||
            memcmp(pipeline->twins[i].groups, groups, sizeof pipeline->twins[i].groups) == 0)
            return pipeline->twins[i].handle;
    return NULL;
}

bool has_any_twin(Pipeline *pipeline) { return XS_LOAD(pipeline->twin_count); }

const char *why_no_twin(Pipeline *pipeline, const uint32_t groups[3]) {
    if (find_twin(pipeline, groups)) return NULL;
    bool is_full = XS_LOAD(pipeline->twin_count) == MAX_TWINS;
    return is_full ? "its shader is dispatched in too many sizes" : XS_LOAD(pipeline->why_no_twin);
}

static bool keep_twin(Pipeline *pipeline, const uint32_t groups[3], VkPipeline twin) {
    XS_LOCKED(&pipeline->object.device->lock);
    unsigned count = pipeline->twin_count;
    if (count == MAX_TWINS) return false;
    memcpy(pipeline->twins[count].groups, groups, sizeof pipeline->twins[count].groups);
    pipeline->twins[count].handle = twin;
    XS_STORE(pipeline->twin_count, count + 1);
    return true;
}

VkPipeline build_twin(Pipeline *pipeline, const uint32_t groups[3]) {
    Device *device = pipeline->object.device;
    size_t words = pipeline->shader->words;
    uint32_t *code = fix_group_count(pipeline->shader->code, &words, groups);
    VkShaderModuleCreateInfo module = {TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = 4 * words,
                                       code};
    VkComputePipelineCreateInfo info = pipeline->info;
    VkPipeline twin = NULL;
    if (code &&
        !VK(device, CreateShaderModule)(device->handle, &module, NULL, &info.stage.module)) {
        VK(device, CreateComputePipelines)(device->handle, NULL, 1, &info, NULL, &twin);
        VK(device, DestroyShaderModule)(device->handle, info.stage.module, NULL);
    }
    free(code);
    if (twin && keep_twin(pipeline, groups, twin)) return twin;
    if (twin) VK(device, DestroyPipeline)(device->handle, twin, NULL);
    XS_STORE(pipeline->why_no_twin, "a second build of its shader failed");
    return NULL;
}
