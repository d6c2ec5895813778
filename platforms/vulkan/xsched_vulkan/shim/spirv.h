/* The little of SPIR-V's format that we need. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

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
    OP_GROUP_DECORATE = 74,
    OP_GROUP_MEMBER_DECORATE = 75,
    OP_VECTOR_EXTRACT_DYNAMIC = 77,
    OP_COMPOSITE_EXTRACT = 81,
    OP_COPY_OBJECT = 83,
    OP_IMAGE_READ = 98,
    OP_IMAGE_WRITE = 99,
    OP_I_ADD = 128,
    OP_I_MUL = 132,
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
enum { GL_COMPUTE = 5, BUILT_IN = 11, VOLATILE = 21, COHERENT = 23 };
enum { NUM_WORKGROUPS = 24, WORKGROUP_ID = 26 };

static inline uint32_t opcode(const uint32_t *at) { return *at & 0xffff; }
static inline uint32_t length(const uint32_t *at) { return *at >> 16; }
/* A shader is not ours, so a word past an instruction's end is 0, which is no id. */
static inline uint32_t word(const uint32_t *at, uint32_t n) { return n < length(at) ? at[n] : 0; }

#define EACH_INSTRUCTION(at, code, words)                                                          \
    for (const uint32_t *at = (code) + HEADER_WORDS;                                               \
         at < (code) + (words) && length(at) && length(at) <= (code) + (words)-at;                 \
         at += length(at))

static inline bool decorates(const uint32_t *at, uint32_t decoration, uint32_t value) {
    uint32_t place = opcode(at) == OP_DECORATE ? 2 : opcode(at) == OP_MEMBER_DECORATE ? 3 : 0;
    return place && word(at, place) == decoration && word(at, place + 1) == value;
}
