/* Counted records of the program's objects. A tape is recorded anew long after the program ended
 * its recording, so a layout or a template that it names is destroyed only once no tape needs it.
 */
#include "shim.h"

void *follow_object(Device *device, Kind kind, void *handle, size_t size) {
    Object *object = calloc(1, size);
    if (!object || !xs_map_put(&device->objects[kind], handle, object)) return free(object), NULL;
    XS_LOCKED(&device->lock);
    *object = (Object){device, kind, handle, 1, .next = device->all, .link = &device->all};
    if (object->next) object->next->link = &object->next;
    return device->all = object;
}

void *find_object(Device *device, Kind kind, const void *handle) {
    return handle ? xs_map_get(&device->objects[kind], handle) : NULL;
}

void *hold_object(void *object) {
    if (object) __atomic_add_fetch(&((Object *)object)->references, 1, __ATOMIC_RELAXED);
    return object;
}

void release_object(void *record) {
    Object *object = record;
    if (!object || __atomic_sub_fetch(&object->references, 1, __ATOMIC_ACQ_REL)) return;
    if (object->end) object->end(object);
    free(object);
}

static void forget(Object *object) {
    Device *device = object->device;
    xs_map_remove(&device->objects[object->kind], object->handle);
    pthread_mutex_lock(&device->lock);
    object->is_destroyed = true;
    if ((*object->link = object->next)) object->next->link = object->link;
    pthread_mutex_unlock(&device->lock);
    release_object(object);
}

void forget_object(VkDevice device, Kind kind, const void *handle) {
    Object *object = find_object(device_of(device), kind, handle);
    if (object) forget(object);
}

void forget_all_objects(Device *device) {
    while (device->all) {
        /* The program has leaked this one, and what it destroys is its own affair. */
        if (device->all->kind == LAYOUTS || device->all->kind == TEMPLATES) device->all->end = NULL;
        forget(device->all);
    }
    for (int kind = 0; kind < KINDS; kind++) free(device->objects[kind].entries);
}

/* ---- Layouts ---- */

static void destroy_layout(Object *object) {
    VK(object->device, DestroyPipelineLayout)(object->device->handle, object->handle, NULL);
}

void follow_layout(VkDevice device, const VkPipelineLayoutCreateInfo *info, VkPipelineLayout made) {
    Layout *layout = follow_object(device_of(device), LAYOUTS, made, sizeof *layout);
    if (!layout) return;
    layout->object.end = destroy_layout;
    for (uint32_t i = 0; i < info->pushConstantRangeCount; i++) {
        VkPushConstantRange range = info->pPushConstantRanges[i];
        uint32_t end = XS_MIN((range.offset + range.size) / 4, MAX_CONSTANT_WORDS);
        layout->constant_words = XS_MAX(layout->constant_words, end);
    }
}

void XDestroyPipelineLayout(VkDevice handle, VkPipelineLayout layout,
                            const VkAllocationCallbacks *allocator) {
    Device *device = device_of(handle);
    Object *object = find_object(device, LAYOUTS, layout);
    if (object) return forget(object);
    VK(device, DestroyPipelineLayout)(handle, layout, allocator);
}

/* ---- Descriptors that are pushed ---- */

static Descriptors described_by(VkDescriptorType type) {
    if (type <= VK_DESCRIPTOR_TYPE_STORAGE_IMAGE || type == VK_DESCRIPTOR_TYPE_INPUT_ATTACHMENT)
        return IMAGES;
    return type >= VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER ? BUFFERS : VIEWS;
}

static bool is_plain(VkDescriptorType type) { return type <= VK_DESCRIPTOR_TYPE_INPUT_ATTACHMENT; }

uint32_t count_of(Descriptors descriptors, const VkWriteDescriptorSet *write) {
    VkDescriptorType type = write->descriptorType;
    return is_plain(type) && described_by(type) == descriptors ? write->descriptorCount : 0;
}

uint64_t bits(uint32_t first, uint32_t count) {
    return count && first + (uint64_t)count <= 64 ? UINT64_MAX >> (64 - count) << first : 0;
}

/* An array may run on into the next binding, and then we can't tell what it overwrites. */
static uint64_t binding_bit(uint32_t binding, uint32_t element, uint32_t count,
                            VkDescriptorType type) {
    return element == 0 && count == 1 && is_plain(type) ? bits(binding, 1) : 0;
}

uint64_t written_bindings(uint32_t count, const VkWriteDescriptorSet *writes) {
    uint64_t all = 0;
    for (const VkWriteDescriptorSet *write = writes; write < writes + count; write++) {
        uint64_t bit = binding_bit(write->dstBinding, write->dstArrayElement,
                                   write->descriptorCount, write->descriptorType);
        if (!bit) return 0;
        all |= bit;
    }
    return all;
}

static void destroy_template(Object *object) {
    Device *device = object->device;
    VK(device, DestroyDescriptorUpdateTemplate)(device->handle, object->handle, NULL);
}

void follow_template(VkDevice device, const VkDescriptorUpdateTemplateCreateInfo *info,
                     VkDescriptorUpdateTemplate made) {
    static const size_t SIZES[] = {sizeof(VkDescriptorImageInfo), sizeof(VkDescriptorBufferInfo),
                                   sizeof(VkBufferView)};
    if (info->templateType != VK_DESCRIPTOR_UPDATE_TEMPLATE_TYPE_PUSH_DESCRIPTORS_KHR ||
        info->pipelineBindPoint != VK_PIPELINE_BIND_POINT_COMPUTE)
        return;
    Template found = {0};
    for (uint32_t i = 0; i < info->descriptorUpdateEntryCount; i++) {
        VkDescriptorUpdateTemplateEntry entry = info->pDescriptorUpdateEntries[i];
        uint64_t bit = binding_bit(entry.dstBinding, entry.dstArrayElement, entry.descriptorCount,
                                   entry.descriptorType);
        if (!bit) return;
        size_t end = entry.offset + SIZES[described_by(entry.descriptorType)];
        found.data_size = XS_MAX(found.data_size, end);
        found.bindings |= bit;
    }
    Template *template = follow_object(device_of(device), TEMPLATES, made, sizeof *template);
    if (!template) return;
    template->object.end = destroy_template;
    template->data_size = found.data_size;
    template->bindings = found.bindings;
}

void XDestroyDescriptorUpdateTemplate(VkDevice handle, VkDescriptorUpdateTemplate template,
                                      const VkAllocationCallbacks *allocator) {
    Device *device = device_of(handle);
    Object *object = find_object(device, TEMPLATES, template);
    if (object) return forget(object);
    VK(device, DestroyDescriptorUpdateTemplate)(handle, template, allocator);
}
ALSO_KHR(DestroyDescriptorUpdateTemplate);
