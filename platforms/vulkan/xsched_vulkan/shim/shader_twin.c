/* Rewrites a shader to read constants in the place of NumWorkgroups. */
#include "shader.h"
#include "spirv.h"

#include <stdlib.h>
#include <string.h>

enum { CONSTANTS_WORDS = 3 * 4 + 6 };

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
