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

/* Lists the reads of one round. Each gets the number of the latest earlier read of the same word,
 * which is negative if that is in the round before. `latest` has room for each address. */
static void list_reads(const struct operand *operand, int32_t *earlier, int32_t *addresses,
                       int32_t *latest) {
    for (int64_t address = 0; address < operand->addresses; address++) latest[address] = ~address;
    int32_t read = 0;
    for (int64_t fold = 0; fold < operand_round(operand); fold++) {
        struct tile tile = operand_tile(operand, fold);
        for (int64_t step = 0; step < tile.steps; step++) {
            int64_t count = tile_addresses(operand, &tile, step, addresses);
            for (int64_t i = 0; i < count; i++) {
                int32_t address = addresses[i];
                if (address == NO_ADDRESS) continue;
                earlier[read] = latest[address];
                latest[address] = read++;
            }
        }
    }
    /* A word's first read has noted its address, since the word's last read was not yet known. */
    for (int32_t i = 0; i < read; i++)
        if (earlier[i] < 0) earlier[i] = latest[~earlier[i]] - read;
}

/* A read misses if the word was last read before the buffer was emptied. */
static int64_t count_misses(const int32_t *earlier, int32_t reads, int64_t rounds, int64_t room) {
    int64_t fillings = 0, held = 0;
    int32_t emptied = 0;
    for (; rounds > 0 && emptied > -reads; rounds--, emptied -= reads) {
        for (int32_t read = 0; read < reads;) {
            /* The buffer cannot fill before `end`, so this loop needs no branch. */
            int32_t end = min(reads, read + room - held), misses = 0;
            for (; read < end; read++) misses += earlier[read] < emptied;
            held += misses;
            if (held == room) {
                fillings++;
                held = 0;
                emptied = read;
            }
        }
    }
    return fillings * room + held;
}

int64_t unhindered_reads(const struct operand *operand, int64_t buffer_words) {
    int64_t room = buffer_words / 100 * 50; /* SCALE-Sim counts in whole hundredths */
    if (!operand->overlaps) return matrix_reads(operand, room);
    int32_t *earlier = malloc(operand->real_words * sizeof *earlier);
    int32_t *addresses = malloc(operand->lanes * sizeof *addresses);
    int32_t *latest = malloc(operand->addresses * sizeof *latest);
    int64_t reads = -1, rounds = operand->folds / operand_round(operand);
    if (earlier && addresses && latest) {
        list_reads(operand, earlier, addresses, latest);
        reads = count_misses(earlier, operand->real_words, rounds, room);
    }
    free(earlier);
    free(addresses);
    free(latest);
    return reads;
}
