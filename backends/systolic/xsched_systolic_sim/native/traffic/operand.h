/* The order in which the array reads an operand, and the order in which DRAM delivers it. */
#ifndef OPERAND_H
#define OPERAND_H

#include "traffic.h"

#define NEVER INT64_MAX
#define NO_ADDRESS (-1)

static inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/* The words that have passed in `steps` steps, where each of `lanes` lanes carries `length` words
 * and starts one step after the lane before. */
static inline int64_t skewed_words(int64_t steps, int64_t lanes, int64_t length) {
    int64_t begun = min(max(steps, 0), lanes), ended = min(max(steps - length, 0), lanes);
    return ended * length + (begun - ended) * (2 * steps - begun - ended + 1) / 2;
}

/* A matrix of `length` x `breadth` words, cut into strips of `lanes` columns, one for each lane of
 * the array's edge. DRAM delivers the strips end to end, and a word's "position" is its place in
 * that stream. The array reads a "tile" in each fold. */
struct operand {
    int64_t length, breadth, lanes;
    /* A streaming tile is a whole strip, and each lane runs a step behind the one before. A
     * stationary tile is `tile_length` rows of a strip, which enter the array last row first. */
    bool streams;
    int64_t tile_length;
    int64_t repeats; /* folds in a row that read the same tile; the tiles then go round again */
    int64_t folds, fold_steps, first_step;
    /* For a convolution's input: the places of the rows and the columns. Otherwise NULL. */
    const struct place *row_places, *column_places;
    int64_t addresses;
    int64_t real_words; /* without those beyond the input */
    bool overlaps;
};

struct tile {
    int64_t strip, first_row, length, lanes;
    int64_t first_step, steps; /* those in which it is read, counted from the layer's start */
};

/* The positions from `first` to `last`. */
struct span {
    int64_t first, last;
};

static inline int64_t operand_words(const struct operand *operand) {
    return operand->length * operand->breadth;
}

static inline int64_t operand_strips(const struct operand *operand) {
    return divide_up(operand->breadth, operand->lanes);
}

static inline int32_t place_address(struct place row, struct place column) {
    return row.edges & column.edges ? NO_ADDRESS : row.offset + column.offset;
}

/* How many folds it takes to read every tile. */
int64_t operand_round(const struct operand *operand);
struct tile operand_tile(const struct operand *operand, int64_t fold);
/* What a tile reads in one of its steps, counted from 0. */
struct span tile_span(const struct operand *operand, const struct tile *tile, int64_t step);
/* Writes the addresses that a convolution's tile reads in one step, and returns their number. */
int64_t tile_addresses(const struct operand *operand, const struct tile *tile, int64_t step,
                       int32_t *addresses);

#endif
