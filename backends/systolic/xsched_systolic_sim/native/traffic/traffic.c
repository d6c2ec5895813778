#include "buffers.h"

/* What moves through the array's three edges. */
struct flows {
    struct operand ifmap, filter;
    struct results ofmap;
};

/* The array's rows take `height` of the product, its columns take `width`, and `length` passes
 * through in time. The folds go down the height first. */
static struct flows map_to_array(const struct layer *layer, const struct design *design) {
    int64_t rows = design->rows, cols = design->cols;
    bool keeps_outputs = design->dataflow == OUTPUT_STATIONARY;
    bool keeps_inputs = design->dataflow == INPUT_STATIONARY;
    int64_t height = keeps_outputs ? layer->m : layer->k;
    int64_t width = keeps_inputs ? layer->m : layer->n;
    int64_t length = keeps_outputs ? layer->k : keeps_inputs ? layer->n : layer->m;
    int64_t folds_down = divide_up(height, rows), load_steps = keeps_outputs ? 0 : rows;

    struct operand left = {
        .length = length,
        .breadth = height,
        .real_words = length * height,
        .lanes = rows,
        .streams = true,
        .tile_length = length,
        .repeats = 1,
        .folds = folds_down * divide_up(width, cols),
        .fold_steps = load_steps + length + rows + cols - 2,
        .first_step = load_steps,
    };
    struct operand top = {
        .length = layer->k,
        .breadth = width,
        .real_words = layer->k * width,
        .lanes = cols,
        .streams = keeps_outputs,
        .tile_length = keeps_outputs ? length : rows,
        .repeats = keeps_outputs ? folds_down : 1,
        .folds = left.folds,
        .fold_steps = left.fold_steps,
    };
    struct results bottom = {
        .breadth = width,
        .lanes = cols,
        .tile_length = keeps_outputs ? rows : length,
        .last_tile = keeps_outputs ? (height - 1) % rows + 1 : length,
        .folds_in_strip = folds_down,
        .fold_steps = left.fold_steps,
        .first_step = (keeps_outputs ? length : 2 * rows) - 1,
    };
    struct flows flows = {keeps_inputs ? top : left, keeps_inputs ? left : top, bottom};
    bool lanes_are_taps = design->dataflow == WEIGHT_STATIONARY;
    flows.ifmap.row_places = lanes_are_taps ? layer->pixels : layer->taps;
    flows.ifmap.column_places = lanes_are_taps ? layer->taps : layer->pixels;
    flows.ifmap.addresses = layer->addresses;
    flows.ifmap.real_words -= layer->words_beyond;
    flows.ifmap.overlaps = layer->overlaps;
    return flows;
}

/* The whole array waits for the slowest buffer of each step. */
static int64_t count_stalls(struct reader *ifmap, struct reader *filter, struct writer *ofmap) {
    for (int64_t stall_cycles = 0;;) {
        int64_t writing_step = writer_next_step(ofmap, stall_cycles);
        int64_t step = min(writing_step, min(ifmap->next_step, filter->next_step));
        if (step == NEVER) return stall_cycles;
        int64_t cycle = step + stall_cycles, wait = 0;
        if (step == ifmap->next_step) wait = reader_serve(ifmap, cycle);
        if (step == filter->next_step) wait = max(wait, reader_serve(filter, cycle));
        if (step >= ofmap->half_full_step) wait = max(wait, writer_serve(ofmap, step, cycle));
        stall_cycles += wait;
    }
}

enum outcome traffic_count(const struct layer *layer, const struct design *design,
                           struct traffic *traffic) {
    struct flows flows = map_to_array(layer, design);
    struct reader ifmap = {0}, filter = {0};
    struct writer ofmap;
    writer_open(&ofmap, &flows.ofmap, design->ofmap);
    bool opened = reader_open(&ifmap, &flows.ifmap, design->ifmap) &&
                  reader_open(&filter, &flows.filter, design->filter);
    int64_t stall_cycles = opened ? count_stalls(&ifmap, &filter, &ofmap) : 0;
    reader_close(&ifmap);
    reader_close(&filter);
    writer_close(&ofmap);
    *traffic =
        (struct traffic){stall_cycles, ifmap.words_read, filter.words_read, ofmap.words_written};
    if (!opened || ofmap.failed) return OUT_OF_MEMORY;
    return max(ifmap.words_read, filter.words_read) < MAX_READS ? COUNTED : TOO_MANY_READS;
}
