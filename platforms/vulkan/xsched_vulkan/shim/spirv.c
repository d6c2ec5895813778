/* What we read and change in a shader. A range of work-groups sees its own size as NumWorkgroups,
 * so a twin reads constants in the place of that built-in. */
#include "shim.h"

enum {
    OP_ENTRY_POINT = 15,
    OP_TYPE_VECTOR = 23,
    OP_TYPE_POINTER = 32,
    OP_CONSTANT = 43,
    OP_CONSTANT_COMPOSITE = 44,
    OP_FUNCTION = 54,
    OP_FUNCTION_CALL = 57,
    OP_VARIABLE = 59,
    OP_LOAD = 61,
    OP_STORE = 62,
    OP_COPY_MEMORY = 63,
    OP_COPY_MEMORY_SIZED = 64,
    OP_ACCESS_CHAIN = 65,
    OP_IN_BOUNDS_ACCESS_CHAIN = 66,
    OP_DECORATE = 71,
    OP_MEMBER_DECORATE = 72,
    OP_VECTOR_EXTRACT_DYNAMIC = 77,
    OP_COPY_OBJECT = 83,
    OP_IMAGE_READ = 98,
    OP_IMAGE_WRITE = 99,
    OP_CONTROL_BARRIER = 224,
    OP_MEMORY_BARRIER = 225,
    OP_FIRST_ATOMIC = 227,
    OP_LAST_ATOMIC = 242,
    OP_IMAGE_SPARSE_READ = 320,
    OP_ATOMIC_F_MIN = 5614,
    OP_ATOMIC_F_MAX = 5615,
    OP_ATOMIC_F_ADD = 6035,
};
enum { MAGIC = 0x07230203, BOUND = 3, HEADER_WORDS = 5, MAX_IDS = 1 << 22 };
enum { GL_COMPUTE = 5, BUILT_IN = 11, VOLATILE = 21, COHERENT = 23, NUM_WORKGROUPS = 24 };
/* Under the Vulkan memory model, these operands of an access take the place of the decorations. */
enum { ACCESS_VOLATILE = 0x1, ACCESS_ALIGNED = 0x2, ACCESS_AVAILABLE_OR_VISIBLE = 0x18 };
enum { TEXEL_AVAILABLE_VISIBLE_OR_VOLATILE = 0xb00, BARRIER_AVAILABLE_OR_VISIBLE = 0x6000 };
enum { SCOPE_WORKGROUP = 2, SCOPE_INVOCATION = 4, ALL_AXES = 7 };
enum { CONSTANTS_WORDS = 3 * 4 + 6 };

static uint32_t opcode(const uint32_t *at) { return *at & 0xffff; }
static uint32_t length(const uint32_t *at) { return *at >> 16; }
/* A shader is not ours, so a word past an instruction's end is 0, which is no id. */
static uint32_t word(const uint32_t *at, uint32_t n) { return n < length(at) ? at[n] : 0; }

#define EACH_INSTRUCTION(at, code, words)                                                          \
    for (const uint32_t *at = (code) + HEADER_WORDS;                                               \
         at < (code) + (words) && length(at) && length(at) <= (code) + (words)-at;                 \
         at += length(at))

static bool decorates(const uint32_t *at, uint32_t decoration, uint32_t value) {
    uint32_t place = opcode(at) == OP_DECORATE ? 2 : opcode(at) == OP_MEMBER_DECORATE ? 3 : 0;
    return place && word(at, place) == decoration && word(at, place + 1) == value;
}

/* ---- Reading ---- */

typedef struct {
    bool is_constant, is_group_count;
    uint32_t value;
} Known;

typedef struct {
    Known *ids;
    uint32_t bound;
} Reader;

static Known *known(Reader reader, uint32_t id) { return &reader.ids[id < reader.bound ? id : 0]; }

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

/* For an instruction in a function. Any use but the choice of a fixed axis counts for all three. */
static unsigned axes_counted_by(Reader reader, const uint32_t *at) {
    bool is_chain = opcode(at) == OP_ACCESS_CHAIN || opcode(at) == OP_IN_BOUNDS_ACCESS_CHAIN;
    Known axis = *known(reader, word(at, 4));
    if (is_chain && known(reader, word(at, 3))->is_group_count && axis.is_constant &&
        axis.value < 3)
        return 1u << axis.value;
    for (uint32_t i = 1; i < length(at); i++)
        if (known(reader, at[i])->is_group_count) return ALL_AXES;
    return 0;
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
    bool is_in_functions = false;
    EACH_INSTRUCTION(at, code, words) {
        is_in_functions |= opcode(at) == OP_FUNCTION;
        if (opcode(at) == OP_CONSTANT)
            *known(reader, word(at, 2)) = (Known){.is_constant = true, .value = word(at, 3)};
        if (decorates(at, BUILT_IN, NUM_WORKGROUPS) && opcode(at) == OP_DECORATE)
            known(reader, word(at, 1))->is_group_count = true;
        else if (decorates(at, BUILT_IN, NUM_WORKGROUPS))
            facts.counted_axes = ALL_AXES;
        if (is_in_functions) facts.counted_axes |= axes_counted_by(reader, at);
        facts.may_wait |= may_communicate(reader, at);
    }
    free(reader.ids);
    return facts;
}

/* ---- Rewriting ---- */

typedef struct {
    bool is_built_in;
    uint32_t inner;         /* of a type: what it points to, or has a vector of */
    uint32_t vector, index; /* of a pointer to the built-in: our constant, and which part of it */
} Id;

typedef struct {
    Id *ids;
    uint32_t bound, next_id, *out;
} Rewrite;

static Id *id_of(Rewrite *rewrite, uint32_t id) {
    return &rewrite->ids[id < rewrite->bound ? id : 0];
}

#define EMIT(rewrite, op, ...)                                                                     \
    emit(rewrite, op, (uint32_t[]){__VA_ARGS__}, sizeof(uint32_t[]){__VA_ARGS__} / 4)
static void emit(Rewrite *rewrite, uint32_t op, const uint32_t *operands, uint32_t count) {
    *rewrite->out++ = (count + 1) << 16 | op;
    rewrite->out = mempcpy(rewrite->out, operands, 4 * count);
}

static void define_constants(Rewrite *rewrite, const uint32_t *variable, const uint32_t groups[3]) {
    uint32_t vector = id_of(rewrite, word(variable, 1))->inner, first = rewrite->next_id;
    for (int i = 0; i < 3; i++)
        EMIT(rewrite, OP_CONSTANT, id_of(rewrite, vector)->inner, first + i, groups[i]);
    EMIT(rewrite, OP_CONSTANT_COMPOSITE, vector, first + 3, first, first + 1, first + 2);
    id_of(rewrite, word(variable, 2))->vector = first + 3;
    rewrite->next_id += 4;
}

/* False if the instruction takes a pointer to the built-in to where we can't follow it. */
static bool follow(Rewrite *rewrite, const uint32_t *at) {
    Id *source = id_of(rewrite, word(at, 3));
    switch (opcode(at)) {
    case OP_TYPE_VECTOR: id_of(rewrite, word(at, 1))->inner = word(at, 2); break;
    case OP_TYPE_POINTER: id_of(rewrite, word(at, 1))->inner = word(at, 3); break;
    case OP_ACCESS_CHAIN:
    case OP_IN_BOUNDS_ACCESS_CHAIN:
    case OP_COPY_OBJECT:
        if (source->vector)
            *id_of(rewrite, word(at, 2)) =
                (Id){.vector = source->vector, .index = word(at, 4) ?: source->index};
        break;
    case OP_COPY_MEMORY:
    case OP_COPY_MEMORY_SIZED: return !id_of(rewrite, word(at, 2))->vector;
    case OP_FUNCTION_CALL:
        for (uint32_t i = 4; i < length(at); i++)
            if (id_of(rewrite, at[i])->vector) return false;
    }
    return true;
}

uint32_t *fix_group_count(const uint32_t *code, size_t *words, const uint32_t groups[3]) {
    size_t unfixed = 0;
    EACH_INSTRUCTION(at, code, *words) unfixed += decorates(at, BUILT_IN, NUM_WORKGROUPS);
    /* A load of four words may become five. */
    uint32_t *fixed = malloc(4 * (*words + *words / 4 + unfixed * CONSTANTS_WORDS));
    Rewrite rewrite = {calloc(code[BOUND] + 1, sizeof(Id)), code[BOUND], code[BOUND]};
    bool ok = fixed && rewrite.ids;
    if (ok) rewrite.out = mempcpy(fixed, code, 4 * HEADER_WORDS);
    EACH_INSTRUCTION(at, code, *words) {
        if (!ok || !(ok = follow(&rewrite, at))) break;
        if (decorates(at, BUILT_IN, NUM_WORKGROUPS)) id_of(&rewrite, at[1])->is_built_in = true;
        Id *source = id_of(&rewrite, word(at, 3)), *result = id_of(&rewrite, word(at, 2));
        if (opcode(at) != OP_LOAD || length(at) < 4 || !source->vector)
            emit(&rewrite, opcode(at), at + 1, length(at) - 1);
        else if (source->index)
            EMIT(&rewrite, OP_VECTOR_EXTRACT_DYNAMIC, at[1], at[2], source->vector, source->index);
        else
            EMIT(&rewrite, OP_COPY_OBJECT, at[1], at[2], source->vector);
        if (opcode(at) != OP_VARIABLE || !result->is_built_in || !unfixed) continue;
        define_constants(&rewrite, at, groups);
        unfixed--;
    }
    free(rewrite.ids);
    if (!ok || unfixed) return free(fixed), NULL;
    fixed[BOUND] = rewrite.next_id;
    *words = rewrite.out - fixed;
    return fixed;
}
