/* Comes before the source of a program's twin, which is not changed. twin.c ends that with one
 * XSCHED_TWIN for each kernel. Every name is ours, since the program's macros apply here too. */

/* Shows whether the language has variables that two builds would not share, and whether the driver
 * reports them. */
#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_program_scope_global_variables)
__global int xsched_variable;
__kernel void xsched_probe(__global int *xsched_p) { *xsched_p = xsched_variable++; }
#endif

/* Whether this work-group is to run now. It is not if it lies past `limit` parts in XSCHED_WHOLE of the
 * range, or if its slice has been stopped. Otherwise the first slice to reach it claims it, whichever
 * that is. So a slice never passes over a group that has yet to run, for which a later one may wait.
 *
 * A ticket is the launch's number above the slice's. `stop` holds that of the last slice to be stopped,
 * and is NULL on a device that might not see it change. */
__attribute__((always_inline)) int xsched_claim(volatile __global const unsigned long *xsched_stop,
                                                __global int *xsched_claims,
                                                unsigned long xsched_ticket,
                                                unsigned long xsched_limit) {
    unsigned long xsched_row = get_num_groups(0), xsched_plane = xsched_row * get_num_groups(1);
    unsigned long xsched_me =
        get_group_id(0) + xsched_row * get_group_id(1) + xsched_plane * get_group_id(2);
    int xsched_launch = (int)(xsched_ticket >> 32);
    if (xsched_me >= XSCHED_MAX_CLAIMS) return !(int)xsched_ticket;
    if (xsched_claims[xsched_me] == xsched_launch) return 0;
    if (xsched_stop && !(*xsched_stop - xsched_ticket >> 31)) return 0;
    if (XSCHED_WHOLE * xsched_me >= xsched_limit * xsched_plane * get_num_groups(2)) return 0;
    return atomic_xchg(xsched_claims + xsched_me, xsched_launch) != xsched_launch;
}

__attribute__((always_inline)) int xsched_leads(void) {
    return !(get_local_id(0) | get_local_id(1) | get_local_id(2));
}

__attribute__((always_inline)) void xsched_meet(void) { barrier(CLK_LOCAL_MEM_FENCE); }

/* The same for every work-item, but a compiler can't tell. */
__attribute__((always_inline)) int xsched_obscure(int xsched_runs) {
    return (unsigned long)xsched_runs << 32 > get_local_id(0);
}

/* The rest of a twin, after the kernel's own parameters. Without the second barrier, PoCL 7 gets
 * some kernels with barriers of their own wrong. PoCL 3 adds barriers to the loops of any kernel that
 * has one, some in the wrong place, unless it can't see that all work-items get there. So there we
 * hide that, for a kernel that has no local memory and so most likely no barrier. */
#define XSCHED_TWIN(xsched_hides, xsched_call)                                                     \
    __global const unsigned long *xsched_stop, __global int *xsched_claims,                        \
    unsigned long xsched_ticket, unsigned long xsched_limit) {                                     \
        __local int xsched_runs;                                                                   \
        if (xsched_leads())                                                                        \
            xsched_runs = xsched_claim(xsched_stop, xsched_claims, xsched_ticket, xsched_limit);   \
        xsched_meet();                                                                             \
        if (xsched_hides ? xsched_obscure(xsched_runs) : xsched_runs) {                            \
            if (!xsched_hides) xsched_meet();                                                      \
            xsched_call;                                                                           \
        }                                                                                          \
    }
