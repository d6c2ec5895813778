#include "buffers.h"

#include <stdlib.h>
#include <string.h>

/* A line that was packed before it was full. */
struct short_line {
    int64_t line, missing;
};

static int64_t strip_length(const struct results *results) {
    return (results->folds_in_strip - 1) * results->tile_length + results->last_tile;
}

static int64_t all_words(const struct results *results) {
    return strip_length(results) * results->breadth;
}

static int64_t strip_lanes(const struct results *results, int64_t strip) {
    return min(results->lanes, results->breadth - strip * results->lanes);
}

/* The size and the first step of one fold's results. */
static struct tile result_tile(const struct results *results, int64_t strip, int64_t index) {
    int64_t fold = strip * results->folds_in_strip + index;
    struct tile tile = {
        .length = index + 1 < results->folds_in_strip ? results->tile_length : results->last_tile,
        .lanes = strip_lanes(results, strip),
        .first_step = fold * results->fold_steps + results->first_step,
    };
    tile.first_step += results->tile_length - tile.length; /* its missing rows would come first */
    return tile;
}

static int64_t words_before_step(const struct results *results, int64_t step) {
    int64_t fold = step / results->fold_steps;
    int64_t strip = fold / results->folds_in_strip, index = fold % results->folds_in_strip;
    struct tile tile = result_tile(results, strip, index);
    if (tile.lanes <= 0) return all_words(results);
    return strip * results->lanes * strip_length(results) +
           index * results->tile_length * tile.lanes +
           skewed_words(step - tile.first_step, tile.lanes, tile.length);
}

/* The step in which a word leaves the array. The first word is number 0. */
static int64_t step_of_word(const struct results *results, int64_t word) {
    if (word >= all_words(results)) return NEVER;
    int64_t strip_words = results->lanes * strip_length(results), strip = word / strip_words;
    int64_t tile_words = results->tile_length * strip_lanes(results, strip);
    struct tile tile = result_tile(results, strip, word % strip_words / tile_words);
    word = word % strip_words % tile_words;
    /* The skew delays it by less than one step for each lane. */
    int64_t step = word / tile.lanes;
    for (int64_t later = step + tile.lanes; later - step > 1;) {
        int64_t middle = (step + later) / 2;
        if (skewed_words(middle, tile.lanes, tile.length) <= word)
            step = middle;
        else
            later = middle;
    }
    return tile.first_step + step;
}

static void plan(struct writer *writer) {
    int64_t written = writer->words_written;
    writer->half_full_step = step_of_word(writer->results, written + writer->buffer.words / 2);
    writer->full_step = step_of_word(writer->results, written + writer->buffer.words - 1);
}

static void remember(struct writer *writer, struct short_line line) {
    if (writer->end_short == writer->short_room) {
        int64_t count = writer->end_short - writer->first_short, room = 2 * count + 16;
        struct short_line *lines = malloc(room * sizeof *lines);
        if (!lines) {
            writer->failed = true;
            return;
        }
        if (count) memcpy(lines, writer->short_lines + writer->first_short, count * sizeof *lines);
        free(writer->short_lines);
        writer->short_lines = lines;
        writer->short_room = room;
        writer->first_short = 0;
        writer->end_short = count;
    }
    writer->short_lines[writer->end_short++] = line;
}

/* Returns the number of lines that it drained. SCALE-Sim counts each as full but for the last. */
static int64_t drain(struct writer *writer) {
    int64_t bandwidth = writer->buffer.bandwidth, loose = writer->stored - writer->packed;
    writer->packed = writer->stored;
    writer->lines += divide_up(loose, bandwidth);
    if (loose % bandwidth)
        remember(writer, (struct short_line){writer->lines, bandwidth - loose % bandwidth});

    int64_t lines =
        min(divide_up(writer->buffer.words / 2, bandwidth), writer->lines - writer->lines_drained);
    writer->lines_drained += lines;
    writer->words_written += lines * bandwidth;
    for (; writer->first_short < writer->end_short; writer->first_short++) {
        struct short_line oldest = writer->short_lines[writer->first_short];
        if (oldest.line > writer->lines_drained) break;
        if (oldest.line == writer->lines_drained) writer->words_written -= oldest.missing;
    }
    return lines;
}

void writer_open(struct writer *writer, const struct results *results, struct buffer buffer) {
    *writer = (struct writer){.results = results, .buffer = buffer};
    if (!buffer.bandwidth) writer->buffer.bandwidth = results->lanes;
    plan(writer);
}

int64_t writer_next_step(const struct writer *writer, int64_t stall_cycles) {
    if (writer->stored == all_words(writer->results)) return NEVER;
    int64_t idle_step = writer->busy_until - stall_cycles;
    int64_t step = max(writer->half_full_step, min(idle_step, writer->full_step));
    if (step == NEVER) return NEVER;
    /* Nothing happens in a step without results. */
    int64_t word = max(words_before_step(writer->results, step), writer->stored);
    return step_of_word(writer->results, word);
}

int64_t writer_serve(struct writer *writer, int64_t step, int64_t cycle) {
    int64_t now = cycle, end = words_before_step(writer->results, step + 1);
    for (writer->stored = words_before_step(writer->results, step); writer->stored < end;) {
        int64_t used = ++writer->stored - writer->words_written;
        if (now < writer->busy_until) {
            if (used >= writer->buffer.words) now = writer->busy_until;
        } else if (used > writer->buffer.words / 2) {
            writer->busy_until = now + drain(writer) - 1;
        }
    }
    plan(writer);
    return now - cycle;
}

void writer_close(struct writer *writer) {
    writer->stored = all_words(writer->results);
    while (drain(writer)) continue;
    free(writer->short_lines);
}
