/* Reads a shader, to learn whether a dispatch of it may be cut into ranges of work-groups. */
#include "shader.h"
#include "spirv.h"

#include <stdlib.h>

/* Under the Vulkan memory model, these operands of an access take the place of the decorations. */
enum { ACCESS_VOLATILE = 0x1, ACCESS_ALIGNED = 0x2, ACCESS_AVAILABLE_OR_VISIBLE = 0x18 };
enum { TEXEL_AVAILABLE_VISIBLE_OR_VOLATILE = 0xb00, BARRIER_AVAILABLE_OR_VISIBLE = 0x6000 };
enum { SCOPE_WORKGROUP = 2, SCOPE_INVOCATION = 4 };
enum { ALL_AXES = 7, ALWAYS = 8 };

typedef struct {
    bool is_constant;
    uint32_t value;
    /* The rest is of a value, or of what a pointer points to. */
    bool is_built_in;  /* it is all of NumWorkgroups, or all of WorkgroupId */
    uint8_t counts;    /* the axes of NumWorkgroups that it is made from */
    uint8_t zero_with; /* it is 0 wherever WorkgroupId is on all of these axes; 0 if unknown */
} Known;

typedef struct {
    Known *ids;
    uint32_t bound;
} Reader;

static Known *known(Reader reader, uint32_t id) { return &reader.ids[id < reader.bound ? id : 0]; }

/* ---- Whether work-groups may wait for each other ---- */

static bool reaches_other_groups(Reader reader, uint32_t scope_id) {
    Known scope = *known(reader, scope_id);
    return !scope.is_constant || scope.value < SCOPE_WORKGROUP || scope.value > SCOPE_INVOCATION;
}

/* `mask` is the place of the access's operands, which are followed by an alignment, and a scope. */
static bool shares_access(Reader reader, const uint32_t *at, uint32_t mask) {
    uint32_t operands = word(at, mask), scope = word(at, mask + 1 + !!(operands & ACCESS_ALIGNED));
    return operands & ACCESS_VOLATILE ||
           (operands & ACCESS_AVAILABLE_OR_VISIBLE && reaches_other_groups(reader, scope));
}

static bool shares_barrier(Reader reader, uint32_t scope, uint32_t semantics) {
    return known(reader, semantics)->value & BARRIER_AVAILABLE_OR_VISIBLE &&
           reaches_other_groups(reader, scope);
}

/* Whether the instruction could show one work-group what another is doing. */
static bool may_communicate(Reader reader, const uint32_t *at) {
    switch (opcode(at)) {
    case OP_FIRST_ATOMIC ... OP_LAST_ATOMIC:
    case OP_ATOMIC_F_MIN:
    case OP_ATOMIC_F_MAX:
    case OP_ATOMIC_F_ADD: return true;
    case OP_LOAD: return shares_access(reader, at, 4);
    case OP_STORE: return shares_access(reader, at, 3);
    case OP_COPY_MEMORY: return word(at, 3) & ~ACCESS_ALIGNED || length(at) > 5;
    case OP_IMAGE_READ:
    case OP_IMAGE_SPARSE_READ: return word(at, 5) & TEXEL_AVAILABLE_VISIBLE_OR_VOLATILE;
    case OP_IMAGE_WRITE: return word(at, 4) & TEXEL_AVAILABLE_VISIBLE_OR_VOLATILE;
    case OP_CONTROL_BARRIER: return shares_barrier(reader, word(at, 2), word(at, 3));
    case OP_MEMORY_BARRIER: return shares_barrier(reader, word(at, 1), word(at, 2));
    default: return decorates(at, VOLATILE, 0) || decorates(at, COHERENT, 0);
    }
}

/* ---- Where NumWorkgroups matters ----
 *
 * Many shaders number their work-groups as in `id.x + count.x * id.y`, and are dispatched along x
 * alone. The count is then only ever multiplied by 0. */

static void note_use(ShaderFacts *facts, unsigned counts, unsigned condition) {
    for (int axis = 0; axis < 3; axis++)
        if (counts >> axis & 1) facts->counts_if[axis] |= condition;
}

static Known one_axis(Known built_in, uint32_t axis) {
    return (Known){.counts = built_in.counts & 1 << axis,
                   .zero_with = built_in.zero_with & 1 << axis};
}

static Known product(ShaderFacts *facts, Known one, Known other) {
    uint8_t counts = one.counts | other.counts, zero_with = one.zero_with ?: other.zero_with;
    note_use(facts, counts, zero_with);
    return (Known){.counts = zero_with ? 0 : counts, .zero_with = zero_with};
}

static Known sum(Known one, Known other) {
    bool may_be_zero = one.zero_with && other.zero_with;
    return (Known){.counts = one.counts | other.counts,
                   .zero_with = may_be_zero ? one.zero_with | other.zero_with : 0};
}

/* Works out what is known of the instruction's result. False if we can't follow it. */
static bool follow(Reader reader, const uint32_t *at, ShaderFacts *facts) {
    Known first = *known(reader, word(at, 3)), second = *known(reader, word(at, 4));
    Known result = {.counts = first.counts, .zero_with = first.zero_with};
    switch (opcode(at)) {
    case OP_LOAD:
    case OP_COPY_OBJECT: result.is_built_in = first.is_built_in; break;
    case OP_ACCESS_CHAIN:
    case OP_IN_BOUNDS_ACCESS_CHAIN:
        if (!first.is_built_in || !second.is_constant || second.value > 2) return false;
        result = one_axis(first, second.value);
        break;
    case OP_COMPOSITE_EXTRACT:
        if (!first.is_built_in || word(at, 4) > 2) return false;
        result = one_axis(first, word(at, 4));
        break;
    case OP_I_ADD: result = sum(first, second); break;
    case OP_I_MUL: result = product(facts, first, second); break;
    default: return false;
    }
    *known(reader, word(at, 2)) = result;
    return true;
}

/* A word that is no id may be taken for one, which errs on the safe side. */
static void note_operands(Reader reader, const uint32_t *at, ShaderFacts *facts) {
    for (uint32_t i = 1; i < length(at); i++) note_use(facts, known(reader, at[i])->counts, ALWAYS);
}

static void read_declaration(Reader reader, const uint32_t *at, ShaderFacts *facts) {
    Known *target = known(reader, word(at, 1));
    if (opcode(at) == OP_CONSTANT)
        *known(reader, word(at, 2)) = (Known){.is_constant = true, .value = word(at, 3)};
    else if (opcode(at) == OP_GROUP_DECORATE || opcode(at) == OP_GROUP_MEMBER_DECORATE)
        note_operands(reader, at, facts);
    else if (opcode(at) == OP_MEMBER_DECORATE && decorates(at, BUILT_IN, NUM_WORKGROUPS))
        note_use(facts, ALL_AXES, ALWAYS);
    else if (decorates(at, BUILT_IN, NUM_WORKGROUPS))
        *target = (Known){.is_built_in = true, .counts = ALL_AXES};
    else if (opcode(at) == OP_DECORATE && decorates(at, BUILT_IN, WORKGROUP_ID))
        *target = (Known){.is_built_in = true, .zero_with = ALL_AXES};
}

static void read_instructions(Reader reader, const uint32_t *code, size_t words,
                              ShaderFacts *facts) {
    bool is_in_functions = false;
    EACH_INSTRUCTION(at, code, words) {
        is_in_functions |= opcode(at) == OP_FUNCTION;
        if (!is_in_functions)
            read_declaration(reader, at, facts);
        else if (!follow(reader, at, facts))
            note_operands(reader, at, facts);
        facts->may_wait |= may_communicate(reader, at);
    }
}

ShaderFacts read_shader(const uint32_t *code, size_t words) {
    ShaderFacts facts = {0};
    if (words < HEADER_WORDS || code[0] != MAGIC || code[BOUND] > MAX_IDS) return facts;
    EACH_INSTRUCTION(at, code, words) {
        facts.is_compute |= opcode(at) == OP_ENTRY_POINT && word(at, 1) == GL_COMPUTE;
        if (opcode(at) == OP_FUNCTION) break;
    }
    Reader reader = {facts.is_compute ? calloc(code[BOUND] + 1, sizeof(Known)) : NULL, code[BOUND]};
    if (!reader.ids) return (ShaderFacts){0};
    /* Twice, since the head of a loop uses values that are made further down. */
    for (int round = 0; round < 2; round++) read_instructions(reader, code, words, &facts);
    free(reader.ids);
    return facts;
}

unsigned counted_axes(ShaderFacts facts, const uint32_t base[3], const uint32_t groups[3]) {
    unsigned met = ALWAYS, axes = 0;
    for (int axis = 0; axis < 3; axis++) met |= (base[axis] || groups[axis] > 1) << axis;
    for (int axis = 0; axis < 3; axis++) axes |= !!(facts.counts_if[axis] & met) << axis;
    return axes;
}

bool reads_group_count(ShaderFacts facts) {
    return facts.counts_if[0] | facts.counts_if[1] | facts.counts_if[2];
}
