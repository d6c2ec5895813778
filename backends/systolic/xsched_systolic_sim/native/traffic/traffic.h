/* Stalls and DRAM traffic of one layer, as SCALE-Sim 3 counts them. Only _traffic.py calls it.
 *
 * A layer runs as a series of folds, each of which fills the array once. A "step" is a cycle of
 * that series, counted as if nothing stalled. Sizes are in words. */
#include <stdbool.h>
#include <stdint.h>

enum dataflow { OUTPUT_STATIONARY, WEIGHT_STATIONARY, INPUT_STATIONARY };

struct buffer {
    int64_t words;
    int64_t bandwidth; /* words a cycle to or from DRAM, or 0 for as many as it takes */
};

/* A row or a column of a convolution's unrolled input. A word's address is the sum of the offsets
 * of its pixel and its tap. It lies beyond the input if their `edges` have a bit in common. */
struct place {
    int32_t offset, edges;
};

struct layer {
    int64_t m, n, k;
    /* The rest is only for a convolution whose unrolled input is no plain matrix. */
    const struct place *pixels, *taps; /* m and k of them */
    int64_t addresses;                 /* the size of the input */
    int64_t words_beyond;              /* of the m x k, those that lie beyond the input */
    bool overlaps;                     /* whether its windows share words */
};

struct design {
    int64_t rows, cols;
    enum dataflow dataflow;
    struct buffer ifmap, filter, ofmap;
};

struct traffic {
    int64_t stall_cycles, ifmap_dram_reads, filter_dram_reads, ofmap_dram_writes;
};

enum outcome { COUNTED, OUT_OF_MEMORY, TOO_MANY_READS };

enum outcome traffic_count(const struct layer *layer, const struct design *design,
                           struct traffic *traffic);
