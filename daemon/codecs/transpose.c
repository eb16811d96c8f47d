/* Turns Fortran order, where the first axis varies fastest, into C order. */
#include "daemon/codecs/codec.h"

#include "base/size.h"

#include <string.h>

/* So many rows are filled side by side, so that each cache line of the source is fetched once. */
enum {
    BAND_ROWS = 64
};

/* A sample's axes in the source. An item is an element, or a record's member, and moves whole. */
struct grid {
    uint32_t rank;
    uint64_t sizes[SAMPLE_RANK_MAX];
    uint64_t strides[SAMPLE_RANK_MAX];
    uint64_t item_bytes;
    uint64_t row_bytes;
};

static struct grid grid_for(const struct encoding *encoding, uint64_t rows)
{
    const struct shape *shape = &encoding->shape;
    struct grid grid = {
        /* The axes within a member are in C order, whatever the order of the records. */
        .rank = encoding->record_bytes ? encoding->record_axes : shape->rank,
        .item_bytes = dtypes[shape->dtype].size,
    };
    for (uint32_t axis = grid.rank; axis < shape->rank; axis++) {
        grid.item_bytes *= (uint64_t)shape->sizes[axis];
    }
    grid.row_bytes = grid.item_bytes;
    for (uint32_t axis = 0; axis < grid.rank; axis++) {
        grid.sizes[axis] = (uint64_t)shape->sizes[axis];
        grid.strides[axis] = rows * grid.row_bytes;
        grid.row_bytes *= grid.sizes[axis];
    }
    return grid;
}

/* Moves `index` on in C order, and returns where in the source that is, given where it was. */
static uint64_t advance(const struct grid *grid, uint64_t *index, uint64_t offset)
{
    for (uint32_t axis = grid->rank; axis-- > 0;) {
        if (++index[axis] < grid->sizes[axis]) {
            return offset + grid->strides[axis];
        }
        index[axis] = 0;
        offset -= (grid->sizes[axis] - 1) * grid->strides[axis];
    }
    return offset;
}

static inline void scatter_items(uint8_t *target, uint64_t stride, const uint8_t *source,
                                 uint64_t count, uint64_t item_bytes)
{
    for (uint64_t item = 0; item < count; item++) {
        memcpy(target + item * stride, source + item * item_bytes, item_bytes);
    }
}

/* With a constant size, each memcpy becomes one move. */
static void scatter(const struct grid *grid, uint8_t *target, const uint8_t *source, uint64_t rows)
{
    switch (grid->item_bytes) {
    case 1:
        scatter_items(target, grid->row_bytes, source, rows, 1);
        break;
    case 4:
        scatter_items(target, grid->row_bytes, source, rows, 4);
        break;
    case 8:
        scatter_items(target, grid->row_bytes, source, rows, 8);
        break;
    default:
        scatter_items(target, grid->row_bytes, source, rows, grid->item_bytes);
    }
}

static void fill_band(const struct grid *grid, uint8_t *target, const uint8_t *source,
                      uint64_t rows)
{
    uint64_t index[SAMPLE_RANK_MAX] = {0};
    uint64_t offset = 0;
    for (uint64_t filled = 0; filled < grid->row_bytes; filled += grid->item_bytes) {
        scatter(grid, target + filled, source + offset, rows);
        offset = advance(grid, index, offset);
    }
}

bool codec_transpose(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    const struct grid grid = grid_for(encoding, payload->rows);
    struct buffer result;
    if (!payload_check_size(payload, payload->rows * grid.row_bytes, error) ||
        !buffer_create(&result, payload->buffer.ledger, payload->buffer.size, error)) {
        return false;
    }
    for (uint64_t row = 0; row < payload->rows; row += BAND_ROWS) {
        fill_band(&grid, result.data + row * grid.row_bytes,
                  payload->buffer.data + row * grid.item_bytes,
                  MIN(BAND_ROWS, payload->rows - row));
    }
    buffer_replace(&payload->buffer, &result);
    return true;
}
