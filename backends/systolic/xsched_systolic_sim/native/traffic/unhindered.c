/* An input buffer with all the bandwidth that it wants. It reads each word that it lacks, and
 * forgets them all once they fill half of it. */
#include "buffers.h"

#include <stdlib.h>

/* Where no word appears twice in the operand, the reads follow from the sizes of its tiles. */
static int64_t matrix_reads(const struct operand *operand, int64_t room) {
    int64_t words = operand->real_words;
    if (words < room) return words;
    if (operand->repeats == 1) return words * (operand->folds / operand_round(operand));
    int64_t reads = 0, held = 0;
    for (int64_t fold = 0; fold < operand->folds; fold += operand->repeats) {
        struct tile tile = operand_tile(operand, fold);
        int64_t size = tile.length * tile.lanes;
        if (size >= room) {
            reads += size * operand->repeats;
            held = (held + size * operand->repeats) % room;
        } else if (held + size >= room) {
            reads += size + room - held; /* the second fold reads the forgotten part again */
            held = size;
        } else {
            reads += size;
            held += size;
        }
    }
    return reads;
}

/* Overlapping windows are followed word by word. `fillings` has, for each address, the filling of
 * the buffer in which it was last read. */
static int64_t convolution_reads(const struct operand *operand, int64_t room, int32_t *addresses,
                                 uint32_t *fillings) {
    int64_t held = 0, round = operand_round(operand);
    uint32_t filling = 1;
    for (int64_t fold = 0; fold < operand->folds; fold++) {
        if (fold == round && filling == 1) break; /* it all fits */
        struct tile tile = operand_tile(operand, fold);
        for (int64_t step = 0; step < tile.steps; step++) {
            int64_t count = tile_addresses(operand, &tile, step, addresses);
            for (int64_t i = 0; i < count; i++) {
                int32_t address = addresses[i];
                if (address == NO_ADDRESS) continue;
                held += fillings[address] != filling;
                fillings[address] = filling;
                if (held == room) {
                    held = 0;
                    filling++;
                }
            }
        }
    }
    return (filling - 1) * room + held;
}

int64_t unhindered_reads(const struct operand *operand, int64_t buffer_words) {
    int64_t room = buffer_words / 100 * 50; /* SCALE-Sim counts in whole hundredths */
    if (!operand->overlaps) return matrix_reads(operand, room);
    int32_t *addresses = calloc(operand->lanes, sizeof *addresses);
    uint32_t *fillings = calloc(operand->addresses, sizeof *fillings);
    int64_t reads = -1;
    if (addresses && fillings) reads = convolution_reads(operand, room, addresses, fillings);
    free(addresses);
    free(fillings);
    return reads;
}
