#include "daemon/formats/grid.h"

#include "base/memory.h"
#include "base/size.h"
#include "daemon/codecs/box.h"
#include "daemon/formats/array.h"
#include "daemon/formats/stores.h"

#include <inttypes.h>
#include <string.h>

uint64_t grid_chunks_along(const struct grid *grid, uint32_t axis)
{
    return divide_up(grid->sizes[axis], grid->chunk_sizes[axis]);
}

/* A band is the chunks that have the same rows. */
static uint64_t chunks_in_band(const struct grid *grid)
{
    uint64_t count = 1;
    for (uint32_t axis = 1; axis < grid->rank; axis++) {
        count *= grid_chunks_along(grid, axis);
    }
    return count;
}

void grid_span(const struct grid *grid, uint64_t first_row, uint64_t rows, uint64_t *first,
               uint64_t *count)
{
    *first = first_row / grid->chunk_sizes[0] * chunks_in_band(grid);
    *count = divide_up(first_row + rows, grid->chunk_sizes[0]) * chunks_in_band(grid) - *first;
}

/* ---- Cataloguing ---- */

static bool measure(const struct grid *grid, const uint64_t *sizes, uint64_t *bytes)
{
    struct axes axes = {.count = grid->rank};
    memcpy(axes.sizes, sizes, grid->rank * sizeof *sizes);
    *bytes = dtypes[grid->dtype].size;
    return axes_scale(&axes, bytes);
}

static const char *find_problem(const struct catalog *catalog, const struct grid *grid)
{
    _Static_assert(GRID_CHUNKS_MAX == 100000000 && GRID_CHUNK_BYTES_MAX / GIB == 4,
                   "messages below give the numbers");
    uint64_t bytes = 0;
    if (!grid->rank) {
        return PROBLEM_SCALAR;
    }
    if (grid->rank > GRID_RANK_MAX) {
        return PROBLEM_RANK;
    }
    if (!grid->sizes[0]) {
        return PROBLEM_EMPTY;
    }
    if (!measure(grid, grid->sizes, &bytes)) {
        return PROBLEM_SIZE;
    }
    if (!measure(grid, grid->chunk_sizes, &bytes) || !bytes || bytes > GRID_CHUNK_BYTES_MAX) {
        return "has chunks that are empty or over 4 GiB; rechunk it";
    }
    const uint64_t count = grid_chunks_along(grid, 0) * chunks_in_band(grid);
    if (count > GRID_CHUNKS_MAX) {
        return "has more than 100 million chunks; make them larger";
    }
    if (catalog_bytes(catalog) + count * sizeof(struct extent) >
        catalog->watch->ledger->budget / 2) {
        return "has more chunks than the host's budget can list; make them larger, or start the "
               "daemon with a larger --host-memory";
    }
    return NULL;
}

struct field *grid_add_field(struct catalog *catalog, const char *name, const struct grid *grid,
                             struct error *error)
{
    const char *problem = find_problem(catalog, grid);
    if (problem) {
        bool is_added = catalog_add_problem(catalog, name, problem, error);
        return is_added ? &catalog->fields[catalog->field_count - 1] : NULL;
    }
    struct field *field = catalog_add_field(catalog, name, error);
    if (!field) {
        return NULL;
    }
    const uint64_t count = grid_chunks_along(grid, 0) * chunks_in_band(grid);
    field->grid = allocate(1, sizeof *grid, error);
    field->extents = allocate(count, sizeof *field->extents, error);
    if (!field->grid || !field->extents) {
        return NULL;
    }
    *field->grid = *grid;
    field->layout = LAYOUT_GRID;
    field->rows = grid->sizes[0];
    for (; field->extent_count < count; field->extent_count++) {
        field->extents[field->extent_count].file = FILE_ABSENT;
    }
    struct shape *shape = &field->encoding.shape;
    shape->dtype = grid->dtype;
    for (; shape->rank + 1 < grid->rank; shape->rank++) {
        shape->sizes[shape->rank] = (int64_t)grid->sizes[shape->rank + 1];
    }
    if (grid->is_big_endian) {
        encoding_add(&field->encoding, codec_byte_swap);
    }
    return field;
}

/* ---- Decoding ---- */

struct assembly {
    const struct grid *grid;
    uint64_t first_row;
    uint64_t end_row;
    uint64_t chunk_strides[GRID_RANK_MAX];
    uint64_t chunk_bytes;
    uint64_t row_strides[GRID_RANK_MAX];
    uint64_t bytes;
    struct buffer rows;
};

static struct assembly begin_assembly(const struct grid *grid, uint64_t first_row, uint64_t rows)
{
    struct assembly assembly = {grid, first_row, first_row + rows, .rows = {0}};
    assembly.chunk_bytes = dtypes[grid->dtype].size;
    assembly.bytes = dtypes[grid->dtype].size;
    for (uint32_t axis = grid->rank; axis--;) {
        assembly.chunk_strides[grid->order[axis]] = assembly.chunk_bytes;
        assembly.chunk_bytes *= grid->chunk_sizes[grid->order[axis]];
        assembly.row_strides[axis] = assembly.bytes;
        assembly.bytes *= axis ? grid->sizes[axis] : rows;
    }
    return assembly;
}

/* The part of a chunk that lies in the rows. An absent chunk is one element, with no strides. */
static struct box_copy find_box(const struct assembly *assembly, uint64_t chunk, bool is_absent)
{
    const struct grid *grid = assembly->grid;
    struct box_copy box = {grid->rank, .item_bytes = dtypes[grid->dtype].size};
    struct box_axis *axes = box.axes;
    for (uint32_t axis = grid->rank; axis--;) {
        uint64_t corner = chunk % grid_chunks_along(grid, axis) * grid->chunk_sizes[axis];
        chunk /= grid_chunks_along(grid, axis);
        uint64_t origin = axis ? 0 : assembly->first_row;
        uint64_t begin = MAX(corner, origin);
        uint64_t end =
            MIN(corner + grid->chunk_sizes[axis], axis ? grid->sizes[axis] : assembly->end_row);
        axes[axis] = (struct box_axis){end - begin, is_absent ? 0 : assembly->chunk_strides[axis],
                                       assembly->row_strides[axis]};
        box.source_offset += (begin - corner) * axes[axis].source_stride;
        box.target_offset += (begin - origin) * axes[axis].target_stride;
    }
    box_simplify(&box);
    return box;
}

static bool unfilter(const struct grid *grid, uint32_t skipped, struct filtered *chunk,
                     struct error *error)
{
    for (uint32_t index = 0; index < grid->filter_count; index++) {
        const struct filter *filter = &grid->filters[index];
        if (!(skipped >> index & 1) && !filter->undo(filter, chunk, error)) {
            return false;
        }
    }
    return chunk->size == chunk->plain_bytes ||
           fail(error, ERROR_DATA,
                "it holds %" PRIu64 " bytes, and its shape needs %" PRIu64 "; replace the file",
                chunk->size, chunk->plain_bytes);
}

static bool place_chunk(struct assembly *assembly, uint64_t index, const struct extent *extent,
                        struct filtered *chunk, struct error *error)
{
    const bool is_absent = extent->file == FILE_ABSENT;
    if (!is_absent && !unfilter(assembly->grid, extent->skipped_filters, chunk, error)) {
        return false;
    }
    const struct box_copy box = find_box(assembly, index, is_absent);
    bool is_all = box.item_bytes == assembly->bytes && box.item_bytes == chunk->size;
    if (is_all && chunk->data == chunk->owned.data) {
        buffer_replace(&assembly->rows, &chunk->owned);
        assembly->rows.size = assembly->bytes;
        return true;
    }
    if (!assembly->rows.data &&
        !buffer_create(&assembly->rows, chunk->ledger, assembly->bytes, error)) {
        return false;
    }
    box_copy(&box, assembly->rows.data, is_absent ? assembly->grid->fill : chunk->data);
    return true;
}

static bool blame_chunk(const struct catalog *catalog, const struct field *field,
                        const struct extent *extent, struct error *error)
{
    if (extent->file >= catalog->file_count) {
        return false;
    }
    const char *name = catalog_name(catalog, extent->file);
    name += catalog->store_ends ? stores_find(catalog, field->source).prefix : 0;
    if (extent->bytes == catalog->files[extent->file].size) {
        return fail_within(error, "the chunk '%s'", name);
    }
    bool is_named = *name && *name != '/';
    return fail_within(error, "the chunk at byte %" PRIu64 "%s%s%s", extent->offset,
                       is_named ? " of '" : "", is_named ? name : "", is_named ? "'" : "");
}

bool grid_decode(const struct catalog *catalog, const struct field *field, uint64_t first_row,
                 struct payload *payload, struct error *error)
{
    struct assembly assembly = begin_assembly(field->grid, first_row, payload->rows);
    uint8_t *stored = payload->buffer.data;
    uint64_t first = 0;
    uint64_t count = 0;
    grid_span(field->grid, first_row, payload->rows, &first, &count);
    for (uint64_t index = first; index < first + count; index++) {
        const struct extent *extent = &field->extents[index];
        struct filtered chunk = {
            .data = stored,
            .size = extent->file == FILE_ABSENT ? 0 : extent->bytes,
            .plain_bytes = assembly.chunk_bytes,
            .ledger = payload->buffer.ledger,
        };
        stored += chunk.size;
        bool is_placed = place_chunk(&assembly, index, extent, &chunk, error);
        buffer_destroy(&chunk.owned);
        if (!is_placed) {
            buffer_destroy(&assembly.rows);
            return blame_chunk(catalog, field, extent, error);
        }
    }
    if (count) {
        buffer_replace(&payload->buffer, &assembly.rows);
    }
    return true;
}
