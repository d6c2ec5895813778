#include "operand.h"

static int64_t tiles_in_strip(const struct operand *operand) {
    return divide_up(operand->length, operand->tile_length);
}

int64_t operand_round(const struct operand *operand) {
    return operand_strips(operand) * tiles_in_strip(operand) * operand->repeats;
}

struct tile operand_tile(const struct operand *operand, int64_t fold) {
    int64_t index = fold % operand_round(operand) / operand->repeats;
    struct tile tile = {
        .strip = index / tiles_in_strip(operand),
        .first_row = index % tiles_in_strip(operand) * operand->tile_length,
        .first_step = fold * operand->fold_steps + operand->first_step,
    };
    tile.length = min(operand->tile_length, operand->length - tile.first_row);
    tile.lanes = min(operand->lanes, operand->breadth - tile.strip * operand->lanes);
    tile.steps = operand->streams ? tile.length + tile.lanes - 1 : tile.length;
    tile.first_step += operand->tile_length - tile.length; /* its missing rows would come first */
    return tile;
}

/* DRAM skews the strips as if they were one, so each strip's tail mingles with the next one's head.
 * This is the position of the word that a lane gets in a step of that long strip. */
static int64_t skewed_position(const struct operand *operand, int64_t step, int64_t lane) {
    int64_t whole = (operand_strips(operand) - 1) * operand->length;
    int64_t longer = whole + operand->length;
    int64_t long_lanes = (operand->breadth - 1) % operand->lanes + 1; /* those of the last strip */
    int64_t earlier = skewed_words(step, long_lanes, longer) +
                      skewed_words(step - long_lanes, operand->lanes - long_lanes, whole);
    int64_t long_before = min(lane, long_lanes) - max(step - longer + 1, 0);
    int64_t short_before = lane - max(step - whole + 1, long_lanes);
    return earlier + max(long_before, 0) + max(short_before, 0);
}

static struct span skewed_lanes(const struct tile *tile, int64_t step) {
    return (struct span){max(step - tile->length + 1, 0), min(step, tile->lanes - 1)};
}

static int64_t stationary_row(const struct tile *tile, int64_t step) {
    return tile->first_row + tile->length - 1 - step;
}

struct span tile_span(const struct operand *operand, const struct tile *tile, int64_t step) {
    if (operand->streams) {
        struct span lanes = skewed_lanes(tile, step);
        int64_t first = skewed_position(operand, tile->strip * tile->length + step, lanes.first);
        return (struct span){first, first + lanes.last - lanes.first};
    }
    int64_t first =
        tile->strip * operand->lanes * operand->length + stationary_row(tile, step) * tile->lanes;
    return (struct span){first, first + tile->lanes - 1};
}

int64_t tile_addresses(const struct operand *operand, const struct tile *tile, int64_t step,
                       int32_t *addresses) {
    const struct place *rows = operand->row_places;
    const struct place *columns = operand->column_places + tile->strip * operand->lanes;
    if (operand->streams) {
        struct span lanes = skewed_lanes(tile, step);
        for (int64_t lane = lanes.first; lane <= lanes.last; lane++)
            *addresses++ = place_address(rows[step - lane], columns[lane]);
        return lanes.last - lanes.first + 1;
    }
    struct place row = rows[stationary_row(tile, step)];
    for (int64_t lane = 0; lane < tile->lanes; lane++)
        addresses[lane] = place_address(row, columns[lane]);
    return tile->lanes;
}
