/* Two CUDA kernels as PTX, so that a program needs cuda.h and no CUDA compiler.
 *
 *   step_all(x, rounds, a, serial)  x[i] = x[i] * a + serial + the number of threads, `rounds`
 * times await_flag(flag)                spins until *flag is not 0, as a collective waits for its
 * peers
 */
#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define MULTIPLIER 1664525u
#define CHECK(call)                                                                                \
    do {                                                                                           \
        CUresult status_ = (call);                                                                 \
        if (status_ != CUDA_SUCCESS) {                                                             \
            fprintf(stderr, "%s gave %d\n", #call, status_);                                       \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static const char PTX[] =
    ".version 7.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry step_all(.param .u64 x, .param .u32 rounds, .param .u32 a,\n"
    "                         .param .u32 serial) {\n"
    "  .reg .u32 %i, %size, %t, %c, %n, %a, %v;\n"
    "  .reg .u64 %at;\n"
    "  .reg .pred %more;\n"
    "  ld.param.u64 %at, [x];\n"
    "  ld.param.u32 %n, [rounds];\n"
    "  ld.param.u32 %a, [a];\n"
    "  ld.param.u32 %c, [serial];\n"
    "  mov.u32 %size, %ntid.x;\n"
    "  mov.u32 %t, %nctaid.x;\n"
    "  mad.lo.u32 %c, %t, %size, %c;\n"
    "  mov.u32 %i, %tid.x;\n"
    "  mov.u32 %t, %ctaid.x;\n"
    "  mad.lo.u32 %i, %t, %size, %i;\n"
    "  mad.wide.u32 %at, %i, 4, %at;\n"
    "  ld.u32 %v, [%at];\n"
    "again:\n"
    "  mad.lo.u32 %v, %v, %a, %c;\n"
    "  sub.u32 %n, %n, 1;\n"
    "  setp.ne.u32 %more, %n, 0;\n"
    "  @%more bra again;\n"
    "  st.u32 [%at], %v;\n"
    "  ret;\n"
    "}\n"
    ".visible .entry await_flag(.param .u64 flag) {\n"
    "  .reg .u32 %v;\n"
    "  .reg .u64 %at;\n"
    "  .reg .pred %unset;\n"
    "  ld.param.u64 %at, [flag];\n"
    "again:\n"
    "  ld.volatile.u32 %v, [%at];\n"
    "  setp.eq.u32 %unset, %v, 0;\n"
    "  @%unset bra again;\n"
    "  ret;\n"
    "}\n";

/* Whether x, which began as 0, 1, 2..., has had step_all with each serial below `launches`, in
 * order. Element i then holds scale * i + shift; one launch is v * power + series * c. */
static inline int is_correct(const uint32_t *x, size_t items, uint32_t rounds, uint32_t launches) {
    uint32_t power = 1, series = 0, scale = 1, shift = 0;
    for (uint32_t n = 0; n < rounds; n++) power *= MULTIPLIER, series = series * MULTIPLIER + 1;
    for (uint32_t serial = 0; serial < launches; serial++)
        scale *= power, shift = shift * power + series * (serial + (uint32_t)items);
    for (size_t i = 0; i < items; i++)
        if (x[i] != scale * (uint32_t)i + shift) return 0;
    return 1;
}
