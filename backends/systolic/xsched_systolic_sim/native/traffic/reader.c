#include "buffers.h"

#include <stdlib.h>

/* A word of a convolution's input is in the stream once for each window that covers it. */
struct copy {
    int32_t block;
    int32_t
        earlier; /* the position of the copy before, or of the last; NO_ADDRESS if none is read */
};

/* Stands for the last copy of an address until that is known. It is its own inverse. */
static int32_t placeholder(int32_t address) { return NO_ADDRESS - 1 - address; }

/* Links each copy to the one before. `latest` has room for each address. */
static void link_copies(const struct operand *operand, struct copy *copies, int32_t *addresses,
                        int32_t *latest) {
    for (int32_t address = 0; address < operand->addresses; address++)
        latest[address] = placeholder(address);
    for (int64_t fold = 0; fold < operand_round(operand); fold += operand->repeats) {
        struct tile tile = operand_tile(operand, fold);
        for (int64_t step = 0; step < tile.steps; step++) {
            int64_t position = tile_span(operand, &tile, step).first;
            int64_t count = tile_addresses(operand, &tile, step, addresses);
            for (int64_t i = 0; i < count; i++, position++) {
                int32_t address = addresses[i];
                copies[position].earlier = address == NO_ADDRESS ? NO_ADDRESS : latest[address];
                if (address != NO_ADDRESS) latest[address] = position;
            }
        }
    }
}

/* Closes each word's ring of copies, and cuts the stream into blocks. Words beyond the input take
 * no room in a block. */
static void close_rings(const struct reader *reader, const int32_t *latest) {
    struct copy *end = reader->copies + operand_words(reader->operand);
    int64_t block = 0, room = reader->block_words;
    for (struct copy *copy = reader->copies; copy < end; copy++) {
        copy->block = block;
        if (copy->earlier == NO_ADDRESS) continue;
        if (copy->earlier < 0) copy->earlier = latest[placeholder(copy->earlier)];
        if (--room) continue;
        room = reader->block_words;
        block++;
    }
}

static bool index_convolution(struct reader *reader) {
    const struct operand *operand = reader->operand;
    reader->copies = malloc(operand_words(operand) * sizeof *reader->copies);
    int32_t *addresses = malloc(operand->lanes * sizeof *addresses);
    int32_t *latest = malloc(operand->addresses * sizeof *latest);
    bool allocated = reader->copies && addresses && latest;
    if (allocated) {
        link_copies(operand, reader->copies, addresses, latest);
        close_rings(reader, latest);
    }
    free(addresses);
    free(latest);
    return allocated;
}

static int64_t block_at(const struct reader *reader, int64_t position) {
    return reader->copies ? reader->copies[position].block : position / reader->block_words;
}

/* How far round the ring a block lies from the first that is held. */
static int64_t distance(const struct reader *reader, int64_t block) {
    return block - reader->first_held + (block < reader->first_held ? reader->blocks : 0);
}

/* How many fetches it takes until some copy of a word is held. */
static int64_t fetches_until_held(const struct reader *reader, int64_t position) {
    int64_t nearest = distance(reader, block_at(reader, position));
    if (reader->copies) {
        int64_t other = reader->copies[position].earlier;
        if (other == NO_ADDRESS) return 0;
        for (; other != position && nearest >= reader->held; other = reader->copies[other].earlier)
            nearest = min(nearest, distance(reader, reader->copies[other].block));
    }
    return nearest < reader->held ? 0 : divide_up(nearest - reader->held + 1, reader->advance);
}

/* Whether the very positions that a tile reads in these steps are held. */
static bool holds_steps(const struct reader *reader, const struct tile *tile, int64_t first_step,
                        int64_t last_step) {
    struct span a = tile_span(reader->operand, tile, first_step);
    struct span b = first_step == last_step ? a : tile_span(reader->operand, tile, last_step);
    int64_t first = block_at(reader, min(a.first, b.first));
    return distance(reader, first) + block_at(reader, max(a.last, b.last)) - first < reader->held;
}

/* The tile's first step, from `step` on, with a position that is not held, or else `tile->steps`.
 */
static int64_t skip_held_steps(const struct reader *reader, const struct tile *tile, int64_t step) {
    if (!holds_steps(reader, tile, step, step)) return step;
    int64_t held = step, lacking = tile->steps - 1;
    if (holds_steps(reader, tile, step, lacking)) return tile->steps;
    while (lacking - held > 1) {
        int64_t middle = (held + lacking) / 2;
        if (holds_steps(reader, tile, step, middle))
            held = middle;
        else
            lacking = middle;
    }
    return lacking;
}

static bool misses(const struct reader *reader, struct span span) {
    for (int64_t position = span.first; position <= span.last; position++)
        if (fetches_until_held(reader, position)) return true;
    return false;
}

static int64_t find_miss(struct reader *reader) {
    const struct operand *operand = reader->operand;
    int64_t last_fold = min(operand->folds - 1, reader->fold + operand_round(operand));
    for (; reader->fold <= last_fold; reader->fold++, reader->step = 0) {
        struct tile tile = operand_tile(operand, reader->fold);
        for (; reader->step < tile.steps; reader->step++) {
            reader->step = skip_held_steps(reader, &tile, reader->step);
            if (reader->step == tile.steps) break;
            if (misses(reader, tile_span(operand, &tile, reader->step)))
                return tile.first_step + reader->step;
        }
    }
    return NEVER; /* at the end, or after a whole round without a miss */
}

bool reader_open(struct reader *reader, const struct operand *operand, struct buffer buffer) {
    *reader = (struct reader){.operand = operand, .next_step = NEVER};
    if (!buffer.bandwidth) {
        reader->words_read = unhindered_reads(operand, buffer.words);
        return reader->words_read >= 0;
    }
    /* The first half is fetched before the layer starts. Lanes with nothing to carry count too. */
    int64_t half = buffer.words / 2, lines = divide_up(half, buffer.bandwidth);
    int64_t padded = operand_strips(operand) * operand->lanes * operand->length;
    reader->words_read = min(lines, divide_up(padded, buffer.bandwidth)) * buffer.bandwidth;
    reader->fetched_at = -1;
    reader->fetch_cycles = lines + 1; /* DRAM's latency is one cycle */
    reader->fetch_words = lines * buffer.bandwidth;

    reader->block_words = divide_up(buffer.words, 100);
    reader->held = divide_up(half, reader->block_words);
    reader->blocks = operand->real_words / reader->block_words + 1;
    reader->advance = min(reader->held, reader->blocks - reader->held);
    if (reader->advance <= 0) return true; /* it all fits */
    if (operand->row_places && !index_convolution(reader)) return false;
    reader->next_step = find_miss(reader);
    return true;
}

/* Makes that many fetches, and returns when a word that was due in the cycle `due` is delivered.
 * Fetches run back to back from the layer's start, and SCALE-Sim counts a wait for one twice. */
static int64_t fetch(struct reader *reader, int64_t fetches, int64_t due) {
    if (fetches > (MAX_READS - reader->words_read) / reader->fetch_words) {
        reader->words_read = MAX_READS;
        return due;
    }
    reader->first_held = (reader->first_held + fetches * reader->advance) % reader->blocks;
    reader->words_read += fetches * reader->fetch_words;
    for (int64_t made = 1; made <= fetches; made++) {
        reader->fetched_at += reader->fetch_cycles;
        due = reader->fetched_at + max(reader->fetched_at - due, 0);
        if (made == 2) { /* from here on, every two fetches add the same to both times */
            int64_t skipped = (fetches - made) / 2 * 2;
            made += skipped;
            reader->fetched_at += skipped * reader->fetch_cycles;
            due += skipped * reader->fetch_cycles;
        }
    }
    return due;
}

int64_t reader_serve(struct reader *reader, int64_t cycle) {
    struct tile tile = operand_tile(reader->operand, reader->fold);
    struct span span = tile_span(reader->operand, &tile, reader->step++);
    int64_t due = cycle + 1;
    for (int64_t position = span.first; position <= span.last; position++) {
        int64_t fetches = fetches_until_held(reader, position);
        if (fetches) due = fetch(reader, fetches, due);
    }
    reader->next_step = reader->words_read < MAX_READS ? find_miss(reader) : NEVER;
    return max(due - cycle - 1, 0);
}

void reader_close(struct reader *reader) { free(reader->copies); }
