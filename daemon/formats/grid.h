/* The chunk engine: an array stored as a grid of chunks, each through the same filters. */
#pragma once

#include "daemon/codecs/filter.h"
#include "daemon/formats/catalog.h"

enum {
    GRID_RANK_MAX = SAMPLE_RANK_MAX + 1,
    FILTERS_MAX = 8,
    GRID_CHUNKS_MAX = 100 * 1000 * 1000,
};

#define GRID_CHUNK_BYTES_MAX (4 * GIB)

struct grid {
    enum dtype dtype;
    bool is_big_endian;
    uint8_t fill[16]; /* the element that an absent chunk is full of, in that byte order */

    uint32_t rank;
    uint64_t sizes[GRID_RANK_MAX];
    uint64_t chunk_sizes[GRID_RANK_MAX]; /* a chunk at an edge is stored whole all the same */
    uint8_t order[GRID_RANK_MAX];        /* the axes as a chunk has them, slowest first */

    struct filter filters[FILTERS_MAX]; /* in the order that undoes them */
    uint32_t filter_count;
};

/* How many chunks there are along an axis. */
uint64_t grid_chunks_along(const struct grid *grid, uint32_t axis);

/*
 * Adds the array as a field, with a copy of the grid. The caller then fills in the field's
 * `extents`, one for each chunk in C order, which are all absent to begin with. An array that has
 * no axes or no rows, or is past a limit, makes a field with a problem and no extents.
 */
MUST_CHECK struct field *grid_add_field(struct catalog *catalog, const char *name,
                                        const struct grid *grid, struct error *error);

/* The chunks that hold some rows are consecutive: `*count` of them from `*first` on. */
void grid_span(const struct grid *grid, uint64_t first_row, uint64_t rows, uint64_t *first,
               uint64_t *count);

/* Turns those chunks, which lie end to end in the payload's buffer, into its rows. */
MUST_CHECK bool grid_decode(const struct catalog *catalog, const struct field *field,
                            uint64_t first_row, struct payload *payload, struct error *error);
