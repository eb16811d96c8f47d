/*
 * Turns Fortran order, where the first axis varies fastest, into C order.
 *
 * The leading axes lie together in the source, and the trailing ones in the target. Taken as the
 * two sides of a matrix, they are moved in tiles, so that each cache line of either is visited
 * once.
 */
#include "daemon/codecs/codec.h"

#include "base/size.h"

#include <string.h>

enum {
    TILE_SIDE = 64,
    STAGED_ITEM_BYTES_MAX = 8,
    RANK_MAX = SAMPLE_RANK_MAX + 1,
};

/* Goes through some axes in the order of one array, and tells where that is in the other. */
struct side {
    uint32_t rank;
    uint64_t sizes[RANK_MAX]; /* fastest first */
    uint64_t strides[RANK_MAX];
    uint64_t items;

    uint64_t index[RANK_MAX];
    uint64_t offset;
};

/* An item is an element, or a record's member, and moves whole. */
struct matrix {
    uint32_t rank;
    uint64_t sizes[RANK_MAX];
    uint64_t items;
    uint64_t item_bytes;
};

/* The source has `across` runs of `down` items, and the target `down` runs of `across`. */
struct tile {
    uint64_t down;
    uint64_t across;
    const uint8_t *sources[TILE_SIDE];
    uint8_t *targets[TILE_SIDE];
};

static void add_axis(struct matrix *matrix, uint64_t size)
{
    if (size != 1) {
        matrix->sizes[matrix->rank++] = size;
        matrix->items *= size;
    }
}

static struct matrix matrix_for(const struct encoding *encoding, uint64_t rows)
{
    const struct shape *shape = &encoding->shape;
    /* The axes within a member are in C order, whatever the order of the records. */
    const uint32_t moved_axes = encoding->record_bytes ? encoding->record_axes : shape->rank;
    struct matrix matrix = {.items = 1, .item_bytes = dtypes[encoding_stored_type(encoding)].size};
    add_axis(&matrix, rows);
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        if (axis < moved_axes) {
            add_axis(&matrix, (uint64_t)shape->sizes[axis]);
        } else {
            matrix.item_bytes *= (uint64_t)shape->sizes[axis];
        }
    }
    return matrix;
}

/* `stride` is what is left of the other array's bytes. */
static void side_add(struct side *side, uint64_t size, uint64_t *stride)
{
    *stride /= size;
    side->sizes[side->rank] = size;
    side->strides[side->rank++] = *stride;
    side->items *= size;
}

/* The shorter side takes the next axis from its end, so that both fill tiles if they can. */
static void split(const struct matrix *matrix, struct side *leading, struct side *trailing)
{
    *leading = (struct side){.items = 1};
    *trailing = (struct side){.items = 1};
    uint64_t target_stride = matrix->items * matrix->item_bytes;
    uint64_t source_stride = target_stride;
    while (leading->rank + trailing->rank < matrix->rank) {
        if (leading->items <= trailing->items) {
            side_add(leading, matrix->sizes[leading->rank], &target_stride);
        } else {
            side_add(trailing, matrix->sizes[matrix->rank - 1 - trailing->rank], &source_stride);
        }
    }
}

/* After the last, it starts again. */
static uint64_t side_next(struct side *side)
{
    const uint64_t offset = side->offset;
    for (uint32_t axis = 0; axis < side->rank; axis++) {
        if (++side->index[axis] < side->sizes[axis]) {
            side->offset += side->strides[axis];
            break;
        }
        side->index[axis] = 0;
        side->offset -= (side->sizes[axis] - 1) * side->strides[axis];
    }
    return offset;
}

/* Runs that are a power of two apart would push each other out of the cache; copies do not. */
__attribute__((always_inline)) static inline void move_staged(const struct tile *tile,
                                                              uint64_t item_bytes)
{
    uint8_t staged[TILE_SIDE * TILE_SIDE * STAGED_ITEM_BYTES_MAX];
    const uint64_t pitch = TILE_SIDE * item_bytes;
    const uint64_t across = tile->across;
    for (uint64_t run = 0; run < across; run++) {
        memcpy(staged + run * pitch, tile->sources[run], tile->down * item_bytes);
    }
    for (uint64_t run = 0; run < tile->down; run++) {
        uint8_t *target = tile->targets[run];
        for (uint64_t item = 0; item < across; item++) {
            memcpy(target + item * item_bytes, staged + item * pitch + run * item_bytes,
                   item_bytes);
        }
    }
}

static void move_directly(const struct tile *tile, uint64_t item_bytes)
{
    for (uint64_t run = 0; run < tile->down; run++) {
        for (uint64_t item = 0; item < tile->across; item++) {
            memcpy(tile->targets[run] + item * item_bytes, tile->sources[item] + run * item_bytes,
                   item_bytes);
        }
    }
}

/* With a constant size, each memcpy becomes one move. */
static void move(const struct tile *tile, uint64_t item_bytes)
{
    switch (item_bytes) {
    case 1:
        move_staged(tile, 1);
        break;
    case 2:
        move_staged(tile, 2);
        break;
    case 3:
        move_staged(tile, 3);
        break;
    case 4:
        move_staged(tile, 4);
        break;
    case 8:
        move_staged(tile, 8);
        break;
    default:
        move_directly(tile, item_bytes);
    }
}

static void transpose(const struct matrix *matrix, uint8_t *target, const uint8_t *source)
{
    struct side leading;
    struct side trailing;
    split(matrix, &leading, &trailing);
    struct tile tile;
    for (uint64_t top = 0; top < leading.items; top += TILE_SIDE) {
        tile.down = MIN(TILE_SIDE, leading.items - top);
        for (uint64_t run = 0; run < tile.down; run++) {
            tile.targets[run] = target + side_next(&leading);
        }
        for (uint64_t left = 0; left < trailing.items; left += TILE_SIDE) {
            tile.across = MIN(TILE_SIDE, trailing.items - left);
            for (uint64_t run = 0; run < tile.across; run++) {
                tile.sources[run] = source + top * matrix->item_bytes + side_next(&trailing);
            }
            move(&tile, matrix->item_bytes);
            for (uint64_t run = 0; run < tile.down; run++) {
                tile.targets[run] += tile.across * matrix->item_bytes;
            }
        }
    }
}

bool codec_transpose(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    const struct matrix matrix = matrix_for(encoding, payload->rows);
    if (!payload_check_size(payload, matrix.items * matrix.item_bytes, error)) {
        return false;
    }
    /* With one long axis or none, the two orders are the same bytes. */
    if (matrix.rank < 2 || payload->buffer.size == 0) {
        return true;
    }
    struct buffer result;
    if (!buffer_create(&result, payload->buffer.ledger, payload->buffer.size, error)) {
        return false;
    }
    transpose(&matrix, result.data, payload->buffer.data);
    buffer_replace(&payload->buffer, &result);
    return true;
}
