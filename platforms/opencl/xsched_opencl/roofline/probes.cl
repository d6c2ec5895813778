/* Each kernel stores only a result that never occurs, which the compiler cannot know. So nothing
 * is optimized away, and no store takes any of the time. */
#if WIDTH == 1
#define KEEP(value) if (value == -1.0f) *sink = value
#else
#define KEEP(value) if (any(value == -1.0f)) *sink = value
#endif

/* CHAINS independent runs of 2 * STEPS multiply-adds. The values soon become infinite, which is as
 * fast as any other. Falling towards zero would reach the slow subnormals. */
__kernel void multiply_add(__global T *sink, float seed) {
    T x[CHAINS], y[CHAINS], sum = 0;
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++) {
        x[chain] = seed + (float)chain + sink[0];
        y[chain] = (float)get_local_id(0) + 1.0f;
    }
#pragma unroll 8
    for (int step = 0; step < STEPS; step++) {
#pragma unroll
        for (int chain = 0; chain < CHAINS; chain++) {
            x[chain] = mad(x[chain], y[chain], y[chain]);
            y[chain] = mad(y[chain], x[chain], x[chain]);
        }
    }
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++) sum += y[chain];
    KEEP(sum);
}

/* Each work-group reads a block of its own. The blocks wrap round at mask + 1 elements. */
__kernel void gather(__global T *sink, __global const T *data, uint mask) {
    size_t group = get_local_size(0);
    __global const T *from = data + (get_group_id(0) * group * READS & mask) + get_local_id(0);
    T sum = 0;
#pragma unroll
    for (int read = 0; read < READS; read++) sum += from[read * group];
    KEEP(sum);
}
