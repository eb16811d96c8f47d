#include "daemon/formats/rows.h"

#include "base/size.h"
#include "daemon/codecs/promote.h"
#include "daemon/codecs/varying.h"
#include "daemon/formats/grid.h"
#include "daemon/formats/table.h"

#include <stdlib.h>
#include <string.h>

/* ---- Stretches ---- */

size_t run_of_row(const uint64_t *first_rows, size_t step, size_t count, uint64_t row)
{
    size_t low = 0;
    size_t high = count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        const uint64_t *first = (const void *)((const char *)first_rows + middle * step);
        *(*first <= row ? &low : &high) = middle;
    }
    return low;
}

static const struct field *part_of(const struct field *field, uint64_t row)
{
    const struct field *parts = field->parts;
    return field->part_count
               ? &parts[run_of_row(&parts->first_row, sizeof *parts, field->part_count, row)]
               : field;
}

static struct stretch stretch_at(const struct field *field, uint64_t row, uint64_t end)
{
    const struct field *part = part_of(field, row);
    bool is_single = part->layout == LAYOUT_FILES || part->layout == LAYOUT_SAMPLES;
    return (struct stretch){part, row - part->first_row,
                            is_single ? 1 : MIN(end, part->first_row + part->rows) - row};
}

static struct extent sample_extent(const struct field *part, uint64_t row)
{
    return part->extents ? part->extents[row] : (struct extent){.file = FILE_ABSENT};
}

/* `index` counts only in a grid. */
static struct extent stretch_piece(const struct catalog *catalog, const struct stretch *stretch,
                                   uint64_t index)
{
    const struct field *part = stretch->part;
    switch (part->layout) {
    case LAYOUT_ROWS:
        return (struct extent){.file = part->file,
                               .offset = part->offset + stretch->first_row * part->stored_bytes,
                               .bytes = stretch->rows * part->stored_bytes};
    case LAYOUT_WHOLE:
        return (struct extent){part->file, .offset = part->offset, .bytes = part->stored_bytes};
    case LAYOUT_FILES:
        return (struct extent){.file = (uint32_t)stretch->first_row,
                               .bytes = catalog->files[stretch->first_row].size};
    case LAYOUT_SAMPLES:
        return sample_extent(part, stretch->first_row);
    case LAYOUT_GRID:
        return part->extents[index];
    default:
        return (struct extent){.file = FILE_ABSENT};
    }
}

/* ---- Pieces ---- */

static void enter_stretch(struct pieces *pieces)
{
    const struct stretch stretch = stretch_at(pieces->field, pieces->row, pieces->end);
    pieces->stretch = stretch;
    pieces->row += stretch.rows;
    pieces->count = 1;
    if (stretch.part->grid) {
        grid_span(stretch.part->grid, stretch.first_row, stretch.rows, &pieces->index,
                  &pieces->count);
    }
}

bool pieces_next(struct pieces *pieces, struct extent *extent)
{
    while (pieces->count || pieces->row < pieces->end) {
        if (!pieces->count) {
            enter_stretch(pieces);
            continue;
        }
        pieces->count--;
        *extent = stretch_piece(pieces->catalog, &pieces->stretch, pieces->index++);
        if (extent->file != FILE_ABSENT && extent->bytes) {
            return true;
        }
    }
    return false;
}

uint64_t pieces_bytes(struct pieces pieces)
{
    uint64_t bytes = 0;
    struct extent extent;
    while (pieces_next(&pieces, &extent)) {
        bytes = MIN(bytes + MIN(extent.bytes, SIZE_LIMIT), SIZE_LIMIT);
    }
    return bytes;
}

struct read extent_read(const struct catalog *catalog, const struct extent *extent,
                        const char *path)
{
    struct read read = {.offset = extent->offset, .bytes = extent->bytes};
    if (extent->file == FILE_STASH) {
        read.spool = catalog->stash.spool->descriptor;
        return read;
    }
    read.path = path;
    read.file_size = catalog->files[extent->file].size;
    read.file_stamp = catalog->files[extent->file].stamp;
    read.stamp_has_inode = catalog->stamps_have_inodes;
    return read;
}

static bool read_piece(const struct catalog *catalog, const struct extent *extent, uint8_t *target,
                       struct error *error)
{
    char *path = extent->file == FILE_STASH ? NULL : catalog_path(catalog, extent->file, error);
    if (!path && extent->file != FILE_STASH) {
        return false;
    }
    struct read read = extent_read(catalog, extent, path);
    read.target = target;
    read_blocking(&read, 1);
    free(path);
    return read_check(&read, error);
}

bool pieces_read(struct pieces pieces, struct ledger *ledger, struct buffer *buffer,
                 struct error *error)
{
    bool is_sound = buffer_create(buffer, ledger, pieces_bytes(pieces), error);
    struct extent extent;
    for (uint64_t done = 0; is_sound && pieces_next(&pieces, &extent); done += extent.bytes) {
        is_sound = read_piece(pieces.catalog, &extent, buffer->data + done, error);
    }
    return is_sound;
}

/* ---- Decoding ---- */

static bool copy_bytes(struct buffer *copy, struct ledger *ledger, const uint8_t *data,
                       uint64_t bytes, struct error *error)
{
    if (!buffer_create(copy, ledger, bytes, error)) {
        return false;
    }
    memcpy(copy->data, data, bytes);
    return true;
}

static bool take_values(const struct stretch *stretch, struct buffer *buffer, struct error *error)
{
    uint64_t row_bytes = 0;
    struct buffer values;
    shape_bytes(&stretch->part->encoding.shape, 1, &row_bytes);
    if (!copy_bytes(&values, buffer->ledger,
                    (const uint8_t *)stretch->part->values + stretch->first_row * row_bytes,
                    stretch->rows * row_bytes, error)) {
        return false;
    }
    buffer_replace(buffer, &values);
    return true;
}

static bool decode_stored(const struct catalog *catalog, const struct stretch *stretch,
                          struct payload *payload, struct error *error)
{
    const struct field *part = stretch->part;
    if (part->layout == LAYOUT_VALUES) {
        return take_values(stretch, &payload->buffer, error);
    }
    if (part->layout == LAYOUT_SAMPLES &&
        sample_extent(part, stretch->first_row).file == FILE_ABSENT) {
        return fail(error, ERROR_DATA, "the sample lacks it; leave it out with fields=[...]");
    }
    return (!part->grid || grid_decode(catalog, part, stretch->first_row, payload, error)) &&
           encoding_decode(&part->encoding, payload, error);
}

/* Whatever the codecs have made, the kernels will rely on its having the size of its shape. */
static bool settle_shape(const struct field *field, const struct stretch *stretch,
                         struct payload *payload, struct error *error)
{
    const struct shape *stored = &stretch->part->encoding.shape;
    const struct shape *common = &field->encoding.shape;
    if (payload->picture.form != PICTURE_PIXELS) {
        return true;
    }
    struct shape sample = shape_of_picture(stored, &payload->picture);
    if (shape_is_padded(stored)) {
        sample.sizes[0] = sample_extent(stretch->part, stretch->first_row).length;
    }
    uint64_t bytes = SIZE_LIMIT;
    shape_bytes(&sample, payload->rows, &bytes);
    return payload_check_size(payload, bytes, error) &&
           (!shape_varies(common) || picture_of_shape(common, &sample, &payload->picture, error)) &&
           (stored->dtype == common->dtype ||
            buffer_promote(&payload->buffer, stored->dtype, common->dtype, error));
}

static bool decode_stretch(const struct catalog *catalog, const struct field *field,
                           const struct stretch *stretch, struct payload *payload,
                           struct error *error)
{
    return decode_stored(catalog, stretch, payload, error) &&
           settle_shape(field, stretch, payload, error);
}

/* The rows are dense, and each stretch goes to its place in `target`. */
static bool decode_stretches(struct pieces all, struct payload *whole, uint8_t *target,
                             struct error *error)
{
    const struct buffer *stored = &whole->buffer;
    const uint8_t *source = stored->data;
    bool is_sound = true;
    while (is_sound && all.row < all.end) {
        const struct stretch stretch = stretch_at(all.field, all.row, all.end);
        const uint64_t bytes = pieces_bytes(
            (struct pieces){all.catalog, all.field, all.row, .end = all.row + stretch.rows});
        struct payload payload = {.rows = stretch.rows};
        is_sound = copy_bytes(&payload.buffer, stored->ledger, source, bytes, error) &&
                   decode_stretch(all.catalog, all.field, &stretch, &payload, error);
        if (is_sound) {
            target = mempcpy(target, payload.buffer.data, payload.buffer.size);
            whole->sound_rows += stretch.rows;
        }
        buffer_destroy(&payload.buffer);
        source += bytes;
        all.row += stretch.rows;
    }
    return is_sound;
}

bool rows_decode(const struct catalog *catalog, const struct field *field, uint64_t first_row,
                 struct payload *payload, struct error *error)
{
    const struct pieces all = {catalog, field, first_row, .end = first_row + payload->rows};
    const struct stretch first = stretch_at(field, all.row, all.end);
    if (first.rows == payload->rows) {
        return decode_stretch(catalog, field, &first, payload, error);
    }
    uint64_t bytes = 0;
    struct buffer rows;
    shape_bytes(&field->encoding.shape, payload->rows, &bytes);
    if (!buffer_create(&rows, payload->buffer.ledger, bytes, error)) {
        return false;
    }
    bool is_decoded = decode_stretches(all, payload, rows.data, error);
    buffer_replace(&payload->buffer, &rows);
    return is_decoded;
}

/* ---- Facts ---- */

static bool has_samples_that_may_fail(const struct field *part)
{
    bool may_fail = part->encoding.chain[0] != NULL;
    for (uint64_t row = 0; !may_fail && row < part->rows; row++) {
        may_fail = sample_extent(part, row).file == FILE_ABSENT;
    }
    return may_fail;
}

uint64_t rows_granule(const struct field *field)
{
    if (field->grid) {
        return MIN(field->grid->chunk_sizes[0], field->rows);
    }
    uint64_t rows = field->layout == LAYOUT_SAMPLES && has_samples_that_may_fail(field);
    for (size_t index = 0; index < field->part_count; index++) {
        uint64_t granule = rows_granule(&field->parts[index]);
        rows = MAX(rows, granule);
    }
    return rows;
}

bool rows_are_plain(const struct field *field, uint64_t first_row, uint64_t rows)
{
    uint64_t row_bytes = 0;
    bool is_plain = shape_bytes(&field->encoding.shape, 1, &row_bytes);
    for (uint64_t row = first_row; is_plain && row < first_row + rows;) {
        const struct field *part = part_of(field, row);
        is_plain = part->layout == LAYOUT_ROWS && part->stored_bytes == row_bytes &&
                   !part->encoding.chain[0] &&
                   part->encoding.shape.dtype == field->encoding.shape.dtype;
        row = part->first_row + part->rows;
    }
    return is_plain;
}

uint64_t row_length(const struct field *field, uint64_t row)
{
    const struct field *part = part_of(field, row);
    int64_t size = part->encoding.shape.sizes[0];
    return size == SIZE_VARIES ? sample_extent(part, row - part->first_row).length : (uint64_t)size;
}

uint64_t rows_stored_bytes(const struct catalog *catalog, const struct field *field)
{
    return field->layout == LAYOUT_PACKED
               ? field->stored_bytes
               : pieces_bytes((struct pieces){catalog, field, .end = field->rows});
}

void rows_blame(const struct catalog *catalog, const struct field *field, uint64_t row,
                const char *dataset, struct error *error)
{
    struct error ignored;
    const struct field *part = part_of(field, row);
    const bool is_file = field->layout == LAYOUT_FILES;
    char *path = is_file || part != field
                     ? catalog_path(catalog, is_file ? row : part->source, &ignored)
                     : NULL;
    const char *source = path ? path : dataset;
    const char *key = row < catalog->key_count ? catalog_key(catalog, row) : NULL;
    if (is_file || (key && !strcmp(key, source))) {
        error_prefix(error, "%s", source);
    } else if (key) {
        error_prefix(error, "%s: sample '%s': field '%s'", source, key, field->name);
    } else if (part->layout == LAYOUT_SAMPLES || part->layout == LAYOUT_PACKED) {
        error_prefix(error, "%s%srecord %ju: field '%s'", source, *source ? ": " : "",
                     (uintmax_t)(row - part->first_row), field->name);
    } else {
        error_prefix(error, "%s%sfield '%s'", source, *source ? ": " : "", field->name);
    }
    free(path);
}

void piece_blame(const struct catalog *catalog, const struct extent *extent, struct error *error)
{
    if (catalog->folder_format && catalog->folder_format->markers &&
        extent->file < catalog->file_count) {
        error_prefix(error, "the chunk '%s'", catalog_name(catalog, extent->file));
    }
}
