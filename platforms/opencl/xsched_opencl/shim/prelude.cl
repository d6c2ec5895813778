/* Comes before a twin's source. A slice is always launched in three dimensions, and its global
 * offset is no offset: each of the three words is a payload above two bits of flag.
 *
 *   one dimension    the payloads are the first group, the number of groups, and the true offset
 *   two or three     each payload has those three as fields of XSCHED_BITS, for its dimension
 *
 * The first two flags count the dimensions past one, and the third is 0. twin.c writes all this. */
#define XSCHED_FUNCTION __attribute__((always_inline))

/* PoCL 7 miscompiles a kernel, or cannot load it, once its optimizer has merged two calls of a
 * built-in into one. */
#ifdef __has_attribute
#if __has_attribute(nomerge)
#define XSCHED_UNMERGED __attribute__((nomerge))
#endif
#endif
#ifndef XSCHED_UNMERGED
#define XSCHED_UNMERGED
#endif

/* Defines a function that gives what the driver says of this slice, or 0 past its dimensions. */
#define XSCHED_OF_SLICE(name, builtin)                                                             \
    XSCHED_FUNCTION size_t name(uint xsched_d) {                                                   \
        XSCHED_UNMERGED return (builtin(0) & -(size_t)(xsched_d == 0)) |                           \
                               (builtin(1) & -(size_t)(xsched_d == 1)) |                           \
                               (builtin(2) & -(size_t)(xsched_d == 2));                            \
    }
XSCHED_OF_SLICE(xsched_slice_offset, get_global_offset)
XSCHED_OF_SLICE(xsched_slice_group, get_group_id)
XSCHED_OF_SLICE(xsched_local_size, get_local_size)
XSCHED_OF_SLICE(xsched_local_id, get_local_id)

/* PoCL tells its optimizer that a small launch has small offsets. So we add a zero of which, for
 * all that the optimizer knows, any bit may be set. A multiple of a constant would not do: the
 * optimizer trims the constant, finds the sum small again, and drops a field's mask. */
XSCHED_FUNCTION size_t xsched_word(uint xsched_d) {
    return xsched_slice_offset(xsched_d) + ((xsched_slice_offset(2) & 3) << xsched_slice_offset(1));
}

XSCHED_FUNCTION size_t xsched_field(uint xsched_d, uint xsched_which) {
    if (xsched_d > 2) return xsched_which == 1;
    if (!(xsched_word(0) & 1))
        return xsched_d == 0 ? xsched_word(xsched_which) >> 2 : xsched_which == 1;
    return xsched_word(xsched_d) >> 2 >> xsched_which * XSCHED_BITS & ((1u << XSCHED_BITS) - 1);
}

XSCHED_FUNCTION uint xsched_work_dim(void) {
    return 1 + (uint)(xsched_word(0) & 1) + (uint)(xsched_word(1) & 1);
}

XSCHED_FUNCTION size_t xsched_group_id(uint xsched_d) {
    return xsched_field(xsched_d, 0) + xsched_slice_group(xsched_d);
}

/* Drivers differ on dimensions that do not exist, so the program's own question is passed on.
 * Rusticl aborts if it is asked with a constant 3. */
XSCHED_FUNCTION size_t xsched_num_groups(uint xsched_d) {
    return xsched_d > 2 ? get_num_groups(xsched_d) : xsched_field(xsched_d, 1);
}

XSCHED_FUNCTION size_t xsched_global_size(uint xsched_d) {
    return xsched_d > 2 ? get_global_size(xsched_d)
                        : xsched_field(xsched_d, 1) * xsched_local_size(xsched_d);
}

XSCHED_FUNCTION size_t xsched_global_offset(uint xsched_d) { return xsched_field(xsched_d, 2); }

XSCHED_FUNCTION size_t xsched_index(uint xsched_d) {
    return xsched_group_id(xsched_d) * xsched_local_size(xsched_d) + xsched_local_id(xsched_d);
}

XSCHED_FUNCTION size_t xsched_global_id(uint xsched_d) {
    return xsched_global_offset(xsched_d) + xsched_index(xsched_d);
}

XSCHED_FUNCTION size_t xsched_global_linear_id(void) {
    return (xsched_index(2) * xsched_global_size(1) + xsched_index(1)) * xsched_global_size(0) +
           xsched_index(0);
}

/* Slices do not change these two. They are here so that the program's own calls are not merged. */
XSCHED_FUNCTION size_t xsched_own_local_id(uint xsched_d) {
    XSCHED_UNMERGED return get_local_id(xsched_d);
}

XSCHED_FUNCTION size_t xsched_own_local_size(uint xsched_d) {
    XSCHED_UNMERGED return get_local_size(xsched_d);
}

#undef get_local_id
#undef get_local_size
#undef get_work_dim
#undef get_group_id
#undef get_num_groups
#undef get_global_size
#undef get_global_offset
#undef get_global_id
#undef get_global_linear_id
#define get_local_id xsched_own_local_id
#define get_local_size xsched_own_local_size
#define get_work_dim xsched_work_dim
#define get_group_id xsched_group_id
#define get_num_groups xsched_num_groups
#define get_global_size xsched_global_size
#define get_global_offset xsched_global_offset
#define get_global_id xsched_global_id
#define get_global_linear_id xsched_global_linear_id

/* Assembly can ask for a work-group's number behind our back. Libraries keep theirs in a branch for
 * one vendor, so the compiler is left to tell: the twin fails to build if any is really there. */
#undef asm
#undef __asm
#undef __asm__
#define asm @
#define __asm @
#define __asm__ @
#line 1
