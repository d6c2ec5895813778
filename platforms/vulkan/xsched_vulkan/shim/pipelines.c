/* What can run a range of a dispatch's work-groups.
 *
 * The program's own pipeline can, if it was made with the flag for that, unless its shader would
 * see the range's size as NumWorkgroups. So we add the flag. Otherwise it takes a twin: a second
 * build, which knows the size of the whole dispatch. */
#include "shader.h"
#include "shim.h"

enum { MAX_TWINS = 16, MAX_EXTENSIONS = 4 };

typedef struct {
    Object object;
    ShaderFacts facts;
    size_t words;
    uint32_t code[];
} Shader;

/* Newer than Debian 12's headers. */
enum { TYPE_OF_FLAGS_2 = 1000470005 };
typedef struct {
    VkStructureType sType;
    const void *pNext;
    uint64_t flags;
} Flags2;

/* The structures that we can copy out of a chain. */
typedef union {
    VkBaseOutStructure any;
    Flags2 flags;
    VkPipelineCreationFeedbackCreateInfo feedback;
    VkPipelineRobustnessCreateInfoEXT robustness;
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups;
} Extension;

struct Pipeline {
    Object object;
    bool takes_base; /* the program's own has the flag */
    const char *why_no_ranges, *why_no_twin;
    Shader *shader;
    Layout *layout;
    VkComputePipelineCreateInfo info; /* for a twin; it points into this record */
    Extension extensions[MAX_EXTENSIONS], stage_extensions[MAX_EXTENSIONS];
    VkSpecializationInfo constants;
    struct {
        uint32_t groups[3];
        VkPipeline handle;
    } twins[MAX_TWINS];
    unsigned twin_count;
    max_align_t copies[];
};

/* ---- Shaders ---- */

static void fill_shader(Shader *shader, const VkShaderModuleCreateInfo *info, ShaderFacts facts) {
    shader->facts = facts;
    shader->words = info->codeSize / 4;
    memcpy(shader->code, info->pCode, info->codeSize);
}

void follow_shader(VkDevice device, const VkShaderModuleCreateInfo *info, VkShaderModule made) {
    ShaderFacts facts = read_shader(info->pCode, info->codeSize / 4);
    if (!facts.is_compute) return;
    Shader *shader =
        follow_object(device_of(device), SHADERS, made, sizeof *shader + info->codeSize);
    if (shader) fill_shader(shader, info, facts);
}

/* The stage's shader, which has a module or else is in its chain. NULL if it is not known. */
static Shader *hold_shader(Device *device, const VkPipelineShaderStageCreateInfo *stage) {
    const VkShaderModuleCreateInfo *info = FIND(stage->pNext, SHADER_MODULE_CREATE_INFO);
    if (stage->module || !info) return hold_object(find_object(device, SHADERS, stage->module));
    ShaderFacts facts = read_shader(info->pCode, info->codeSize / 4);
    Shader *shader = facts.is_compute ? calloc(1, sizeof *shader + info->codeSize) : NULL;
    if (shader) fill_shader(shader, info, facts);
    return hold_object(shader);
}

/* ---- Chains ---- */

static size_t size_of_extension(int type) {
    Extension of;
    switch (type) {
    case TYPE_OF_FLAGS_2: return sizeof of.flags;
    case VK_STRUCTURE_TYPE_PIPELINE_CREATION_FEEDBACK_CREATE_INFO: return sizeof of.feedback;
    case VK_STRUCTURE_TYPE_PIPELINE_ROBUSTNESS_CREATE_INFO_EXT: return sizeof of.robustness;
    case VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO:
        return sizeof of.subgroups;
    default: return 0;
    }
}

/* These concern only the program's own build. */
static bool is_not_for_twin(VkStructureType type) {
    return type == VK_STRUCTURE_TYPE_PIPELINE_CREATION_FEEDBACK_CREATE_INFO ||
           type == VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO ||
           type == VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT;
}

/* Points `chain` at a copy of itself. False if it has something that we don't know. */
static bool copy_chain(const void **chain, Extension room[MAX_EXTENSIONS], bool is_for_twin) {
    const void *copy = NULL;
    int count = 0;
    for (const VkBaseInStructure *item = *chain; item; item = item->pNext) {
        size_t size = size_of_extension(item->sType);
        if (is_for_twin && is_not_for_twin(item->sType)) continue;
        if (!size || count == MAX_EXTENSIONS) return false;
        memcpy(&room[count], item, size);
        room[count].any.pNext = (void *)copy;
        copy = &room[count++];
    }
    *chain = copy;
    return true;
}

static uint64_t flags_of(const VkComputePipelineCreateInfo *info) {
    const Flags2 *more = find_in_chain(info->pNext, (VkStructureType)TYPE_OF_FLAGS_2);
    return more ? more->flags : info->flags;
}

/* Its chain must be our copy. */
static void set_flags(VkComputePipelineCreateInfo *info, uint64_t flags) {
    Flags2 *more = (Flags2 *)find_in_chain(info->pNext, (VkStructureType)TYPE_OF_FLAGS_2);
    if (more)
        more->flags = flags;
    else
        info->flags = flags;
}

/* ---- The program's pipelines ---- */

static void end_pipeline(Object *object) {
    Pipeline *pipeline = (Pipeline *)object;
    for (unsigned i = 0; i < pipeline->twin_count; i++) VK(object->device, DestroyPipeline)
    (object->device->handle, pipeline->twins[i].handle, NULL);
    release_object(pipeline->shader);
    release_object(pipeline->layout);
}

static const char *judge(const Device *device, const Shader *shader) {
    if (!VK(device, CmdDispatchBase)) return "Vulkan 1.0 can't dispatch a range";
    if (!shader) return "its shader is not known";
    /* A CPU runs only a few at once, so there a shader can't count on that in any case. */
    if (shader->facts.may_wait && !device->is_cpu) return "its work-groups may wait for each other";
    return NULL;
}

/* Keeps all that a twin is made from. */
static bool keep_recipe(Pipeline *pipeline, const VkComputePipelineCreateInfo *info,
                        VkSpecializationInfo constants) {
    size_t entries_size = constants.mapEntryCount * sizeof *constants.pMapEntries;
    char *entries = (char *)pipeline->copies, *data = entries + entries_size;
    if (entries_size) memcpy(entries, constants.pMapEntries, entries_size);
    if (constants.dataSize) memcpy(data, constants.pData, constants.dataSize);
    pipeline->constants = constants;
    pipeline->constants.pMapEntries = (void *)entries;
    pipeline->constants.pData = data;

    VkComputePipelineCreateInfo *copy = &pipeline->info;
    *copy = (VkComputePipelineCreateInfo){info->sType, info->pNext, 0, info->stage, info->layout};
    copy->stage.pName = strcpy(data + constants.dataSize, info->stage.pName);
    copy->stage.pSpecializationInfo = constants.mapEntryCount ? &pipeline->constants : NULL;
    if (!pipeline->layout || !copy_chain(&copy->pNext, pipeline->extensions, true) ||
        !copy_chain(&copy->stage.pNext, pipeline->stage_extensions, true))
        return false;
    uint64_t unwanted = VK_PIPELINE_CREATE_DERIVATIVE_BIT |
                        VK_PIPELINE_CREATE_FAIL_ON_PIPELINE_COMPILE_REQUIRED_BIT;
    set_flags(copy, (flags_of(info) | VK_PIPELINE_CREATE_DISPATCH_BASE_BIT) & ~unwanted);
    return true;
}

/* Takes over the shader. */
static void follow_pipeline(Device *device, const VkComputePipelineCreateInfo *info, Shader *shader,
                            VkPipeline made) {
    VkSpecializationInfo constants =
        *(info->stage.pSpecializationInfo ?: &(VkSpecializationInfo){0});
    size_t copies_size = constants.mapEntryCount * sizeof *constants.pMapEntries +
                         constants.dataSize + strlen(info->stage.pName) + 1;
    Pipeline *pipeline =
        made ? follow_object(device, PIPELINES, made, sizeof *pipeline + copies_size) : NULL;
    if (!pipeline) return release_object(shader);
    pipeline->object.end = end_pipeline;
    pipeline->shader = shader;
    pipeline->layout = hold_object(find_object(device, LAYOUTS, info->layout));
    pipeline->takes_base = flags_of(info) & VK_PIPELINE_CREATE_DISPATCH_BASE_BIT;
    pipeline->why_no_ranges = judge(device, shader);
    if (!keep_recipe(pipeline, info, constants))
        pipeline->why_no_twin = "its pipeline was made in a way that we can't repeat";
}

typedef struct {
    Shader *shader;
    Extension extensions[MAX_EXTENSIONS];
} Making;

/* With the flag, a pipeline that must come from a cache or a binary might not be found there. */
static void add_base_flag(Device *device, VkComputePipelineCreateInfo *info, Making *making) {
    uint64_t flags = flags_of(info);
    if (!judge(device, making->shader) &&
        !(flags & VK_PIPELINE_CREATE_FAIL_ON_PIPELINE_COMPILE_REQUIRED_BIT) &&
        copy_chain(&info->pNext, making->extensions, false))
        set_flags(info, flags | VK_PIPELINE_CREATE_DISPATCH_BASE_BIT);
}

VkResult XCreateComputePipelines(VkDevice handle, VkPipelineCache cache, uint32_t count,
                                 const VkComputePipelineCreateInfo *given,
                                 const VkAllocationCallbacks *allocator, VkPipeline *made) {
    Device *device = device_of(handle);
    VkComputePipelineCreateInfo *infos = malloc(count * (sizeof *infos + sizeof(Making)));
    if (!infos)
        return VK(device, CreateComputePipelines)(handle, cache, count, given, allocator, made);
    Making *makings = (Making *)(infos + count);
    bool adds_flag = may_cut(device);
    for (uint32_t i = 0; i < count; i++) {
        infos[i] = given[i];
        makings[i].shader = hold_shader(device, &given[i].stage);
        if (adds_flag) add_base_flag(device, &infos[i], &makings[i]);
    }
    VkResult result =
        VK(device, CreateComputePipelines)(handle, cache, count, infos, allocator, made);
    for (uint32_t i = 0; i < count; i++)
        follow_pipeline(device, &infos[i], makings[i].shader, result < 0 ? NULL : made[i]);
    free(infos);
    return result;
}

const char *why_no_ranges(const Pipeline *pipeline) { return pipeline->why_no_ranges; }

/* Ranges are numbered along x, then y, then z. One of whole rows has the dispatch's size in x, and
 * one of whole planes in y too. */
uint64_t own_granule(const Pipeline *pipeline, const uint32_t base[3], const uint32_t groups[3]) {
    unsigned counted = counted_axes(pipeline->shader->facts, base, groups);
    uint64_t granule = 1, whole = 1;
    for (int axis = 0; axis < 3; axis++) {
        whole *= groups[axis];
        if (counted >> axis & 1 && groups[axis] > 1) granule = whole;
    }
    return pipeline->takes_base && granule < whole ? granule : 0;
}

const Layout *layout_of(const Pipeline *pipeline) { return pipeline->layout; }

/* ---- Twins ---- */

VkPipeline find_twin(Pipeline *pipeline, const uint32_t groups[3]) {
    XS_LOCKED(&pipeline->object.device->lock);
    for (unsigned i = 0; i < pipeline->twin_count; i++)
        if (!reads_group_count(pipeline->shader->facts) ||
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
