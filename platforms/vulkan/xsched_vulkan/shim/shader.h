/* What we read and change in a shader. A range of work-groups sees its own size as NumWorkgroups,
 * so we must know where that number matters. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    bool is_compute;
    bool may_wait; /* its work-groups may wait for each other */
    /* When each axis of NumWorkgroups matters: a bit for each axis on which WorkgroupId must not
     * always be 0 for that, and a fourth if it matters in any case. */
    uint8_t counts_if[3];
} ShaderFacts;

ShaderFacts read_shader(const uint32_t *code, size_t words);
/* A bit for each axis whose NumWorkgroups could change the results of this dispatch. */
unsigned counted_axes(ShaderFacts facts, const uint32_t base[3], const uint32_t groups[3]);
bool reads_group_count(ShaderFacts facts);
/* For a twin: a copy in which NumWorkgroups is a constant, or NULL. `words` becomes its length. */
uint32_t *fix_group_count(const uint32_t *code, size_t *words, const uint32_t groups[3]);
