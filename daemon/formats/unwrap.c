#include "daemon/formats/unwrap.h"

#include "daemon/codecs/inflate.h"
#include "daemon/formats/rows.h"

#include <errno.h>
#include <unistd.h>

struct unwrapping {
    const struct source *source;
    struct extent stored; /* what is left of it */
    uint64_t stash_offset;
};

static bool read_stored(void *context, uint8_t *target, size_t *size, struct error *error)
{
    struct unwrapping *unwrapping = context;
    struct extent *stored = &unwrapping->stored;
    ssize_t count = pread(unwrapping->source->descriptor, target, MIN(*size, stored->bytes),
                          (off_t)stored->offset);
    if (count < 0) {
        return fail_system(error, errno, "cannot read it");
    }
    *size = (size_t)count;
    stored->offset += *size;
    stored->bytes -= *size;
    return catalog_check_wanted(unwrapping->source->listing, error);
}

static bool write_to_stash(void *context, const uint8_t *data, size_t size, struct error *error)
{
    struct unwrapping *unwrapping = context;
    uint64_t offset = unwrapping->stash_offset;
    unwrapping->stash_offset += size;
    return source_fill_stash(unwrapping->source, offset, data, size, error);
}

static void move_field(struct field *field, const struct extent *extent)
{
    field->file = extent->file;
    field->offset = extent->offset;
    field->stored_bytes = extent->bytes;
    field->encoding.packing = PACKING_NONE;
}

/* The members of an array of records are one stream. */
struct last_stream {
    uint64_t offset;
    struct extent plain;
};

static bool inflate_field(struct field *field, const struct source *source,
                          struct last_stream *last, struct error *error)
{
    if (last->plain.file != FILE_STASH || last->offset != field->offset) {
        last->offset = field->offset;
        if (!source_stash(source, NULL, field->encoding.kept_bytes, &last->plain, error)) {
            return false;
        }
        struct unwrapping unwrapping = {
            source, {.offset = field->offset, .bytes = field->stored_bytes}, last->plain.offset};
        const struct inflate_ends ends = {read_stored, write_to_stash, &unwrapping};
        if (!inflate_stream(&field->encoding, &ends, error)) {
            return false;
        }
    }
    move_field(field, &last->plain);
    return true;
}

static bool transpose_field(struct field *field, const struct source *source, struct error *error)
{
    const struct catalog *listing = source->listing;
    struct payload payload = {.rows = field->rows};
    struct extent rows = {0};
    bool is_done = pieces_read((struct pieces){listing, field, .end = field->rows},
                               listing->watch->ledger, &payload.buffer, error) &&
                   encoding_decode(&field->encoding, &payload, error) &&
                   source_stash(source, payload.buffer.data, payload.buffer.size, &rows, error);
    buffer_destroy(&payload.buffer);
    move_field(field, &rows);
    field->encoding = (struct encoding){.shape = field->encoding.shape};
    return is_done;
}

bool unwrap_fields(struct catalog *catalog, const struct source *source, struct error *error)
{
    struct last_stream last = {0};
    for (size_t index = 0; index < catalog->field_count; index++) {
        struct field *field = &catalog->fields[index];
        if (field->layout != LAYOUT_WHOLE) {
            continue;
        }
        if ((field->encoding.packing && !inflate_field(field, source, &last, error)) ||
            (encoding_has(&field->encoding, codec_transpose) &&
             !transpose_field(field, source, error))) {
            return fail_within(error, "field '%s'", field->name);
        }
        field->layout = LAYOUT_ROWS;
        field->stored_bytes /= field->rows;
    }
    return true;
}
