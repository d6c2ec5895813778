/* The three kinds of buffer. Each that can stall tells the next step in which it might, so that
 * the steps between are never visited. */
#ifndef BUFFERS_H
#define BUFFERS_H

#include "operand.h"

/* A reader stops counting here, so that no count of words or cycles overflows. */
#define MAX_READS (INT64_C(1) << 58)

/* The words that an input buffer reads from a DRAM that never keeps it waiting, or -1 if the host
 * ran out of memory. */
int64_t unhindered_reads(const struct operand *operand, int64_t buffer_words);

/* An input buffer with a limited bandwidth. DRAM's stream is cut into blocks, which form a ring.
 * The buffer holds a run of them, and moves it on whenever the array asks for something else. */
struct reader {
    const struct operand *operand;
    int64_t block_words, blocks;
    int64_t first_held, held, advance; /* in blocks */
    int64_t fetch_cycles, fetch_words, fetched_at;
    struct copy *copies; /* by position, for a convolution's input */
    int64_t fold, step;  /* where the search for the next miss goes on; `step` is the tile's own */
    int64_t next_step, words_read;
};

bool reader_open(struct reader *reader, const struct operand *operand, struct buffer buffer);
/* Serves `next_step` in that cycle, and returns how long the array must wait. */
int64_t reader_serve(struct reader *reader, int64_t cycle);
void reader_close(struct reader *reader);

/* Results leave the array skewed, a tile in each fold. */
struct results {
    int64_t breadth, lanes;         /* a strip of `lanes` columns takes `folds_in_strip` folds */
    int64_t tile_length, last_tile; /* the rows of each tile, and of the last one of a strip */
    int64_t folds_in_strip, fold_steps, first_step;
};

/* The output buffer. It packs results into lines of one cycle's bandwidth, and starts to drain half
 * of itself whenever it is more than half full. */
struct writer {
    const struct results *results;
    struct buffer buffer;
    int64_t stored, words_written, busy_until;
    int64_t packed, lines, lines_drained; /* a drain packs all that is stored */
    struct short_line *short_lines;       /* those that wait, from `first_short` to `end_short` */
    int64_t first_short, end_short, short_room;
    int64_t half_full_step, full_step;
    bool failed; /* the host ran out of memory */
};

void writer_open(struct writer *writer, const struct results *results, struct buffer buffer);
/* The next step that may start a drain or wait for one, after that many stall cycles. */
int64_t writer_next_step(const struct writer *writer, int64_t stall_cycles);
/* Stores the results up to a step, and returns how long the array must wait in that cycle. */
int64_t writer_serve(struct writer *writer, int64_t step, int64_t cycle);
/* Drains all that is left. */
void writer_close(struct writer *writer);

#endif
