/* What a compiled kernel shares with core.c, the process that it runs in. */
#ifndef NPU_CORE_H
#define NPU_CORE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { NPU_CASCADE_BYTES = 64 };

struct npu_core_state {
    /* The issue slots that the basic block now running has used. Loads and stores are 256 bits. */
    /* Volatile, since the optimizer runs before the calls that read and clear these are added. */
    volatile uint32_t vector_slots, loads, stores;
    volatile uint64_t operations, memory_bytes;
    unsigned rounding, saturation;
};
extern struct npu_core_state npu_core;

void npu_core_event(unsigned number);
void npu_core_put_cascade(const void *word);
void npu_core_get_cascade(void *word);

/* The linker writes a function for each kernel, which passes these on as its parameters. */
union npu_argument {
    int64_t integer;
    double real;
};
extern void (*const npu_kernels[])(char *memory, const union npu_argument *arguments);

#ifdef __cplusplus
}
#endif

#endif
