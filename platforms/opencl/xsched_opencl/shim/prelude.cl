/* Comes before a twin's source. A slice is always launched in three dimensions, and its global
 * offset is no offset: each of the three words is a payload above two bits of flag.
 *
 *   one dimension    the payloads are the first group, the number of groups, and the true offset
 *   two or three     each payload has those three as fields of XSCHED_BITS, for its dimension
 *
 * The first two flags count the dimensions past one, and the third is 0. twin.c writes all this.
 * The driver's built-ins are called with constants only: PoCL 7 cannot load other calls. */
#define XSCHED_FUNCTION __attribute__((always_inline))
#define XSCHED_PICK(f, d, otherwise) ((d) == 0 ? f(0) : (d) == 1 ? f(1) : (d) == 2 ? f(2) : otherwise)

/* PoCL tells its optimizer that a small launch has small offsets. Adding a zero that the
 * optimizer knows nothing about keeps it from dropping the upper bits. */
XSCHED_FUNCTION size_t xsched_word(uint xsched_d) {
    return XSCHED_PICK(get_global_offset, xsched_d, 0) +
           (get_global_offset(2) & 3) * (size_t)0x9e3779b97f4a7c15ul;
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
    return xsched_field(xsched_d, 0) + XSCHED_PICK(get_group_id, xsched_d, 0);
}

/* Drivers differ on dimensions that do not exist, so the driver is asked about those. */
XSCHED_FUNCTION size_t xsched_num_groups(uint xsched_d) {
    return xsched_d > 2 ? get_num_groups(3) : xsched_field(xsched_d, 1);
}

XSCHED_FUNCTION size_t xsched_global_size(uint xsched_d) {
    return xsched_d > 2 ? get_global_size(3)
                        : xsched_field(xsched_d, 1) * XSCHED_PICK(get_local_size, xsched_d, 1);
}

XSCHED_FUNCTION size_t xsched_global_offset(uint xsched_d) { return xsched_field(xsched_d, 2); }

XSCHED_FUNCTION size_t xsched_index(uint xsched_d) {
    return xsched_group_id(xsched_d) * XSCHED_PICK(get_local_size, xsched_d, 1) +
           XSCHED_PICK(get_local_id, xsched_d, 0);
}

XSCHED_FUNCTION size_t xsched_global_id(uint xsched_d) {
    return xsched_global_offset(xsched_d) + xsched_index(xsched_d);
}

XSCHED_FUNCTION size_t xsched_global_linear_id(void) {
    return (xsched_index(2) * xsched_global_size(1) + xsched_index(1)) * xsched_global_size(0) +
           xsched_index(0);
}

#undef get_work_dim
#undef get_group_id
#undef get_num_groups
#undef get_global_size
#undef get_global_offset
#undef get_global_id
#undef get_global_linear_id
#define get_work_dim xsched_work_dim
#define get_group_id xsched_group_id
#define get_num_groups xsched_num_groups
#define get_global_size xsched_global_size
#define get_global_offset xsched_global_offset
#define get_global_id xsched_global_id
#define get_global_linear_id xsched_global_linear_id
#line 1
