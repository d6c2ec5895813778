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
uint64_t npu_core_cycles(void);
void npu_core_put_cascade(const void *word);
void npu_core_get_cascade(void *word);

/* Tells the user, once, that the hardware may not do as the simulator does. The message is a string
 * constant, worded to follow "the kernel NAME". */
__attribute__((nothrow)) void npu_core_warn(const char *message);

/* A number that is as aligned as `place` would be on the hardware. */
__attribute__((nothrow)) uintptr_t npu_core_address(const void *place);
__attribute__((nothrow)) void npu_core_check_alignment(const void *place, unsigned bytes,
                                                       const char *file, unsigned line);

/* Gives the object at that offset in the tiles' memory, as an argument of the call now beginning.
 */
void *npu_core_object(int64_t offset);

/* The linker writes a function for each kernel, which passes these on as its parameters. */
union npu_argument {
    int64_t integer;
    double real;
};
extern void (*const npu_kernels[])(const union npu_argument *arguments);

#ifdef __cplusplus
}
#endif

#endif
