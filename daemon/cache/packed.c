#include "daemon/cache/packed.h"

#include "daemon/codecs/varying.h"

#include <assert.h>
#include <string.h>

/* How far before a packed field they lie. */
enum {
    BYTES_FIELD = 2,
    ENDS_FIELD = 1,
};

static bool is_hidden_list(const struct field *field, enum dtype dtype)
{
    return field->is_hidden && shape_equal(&field->encoding.shape, &(struct shape){.dtype = dtype});
}

/* Of one step along the first axis; 0 if there are none, or too many. */
static uint64_t item_bytes(struct shape shape)
{
    uint64_t bytes = 0;
    shape.sizes[0] = 1;
    return shape_bytes(&shape, 1, &bytes) ? bytes : 0;
}

static bool describe_samples(struct encoding *encoding, Gpufeed__Field__Role role)
{
    const struct shape *shape = &encoding->shape;
    if (role == GPUFEED__FIELD__ROLE__PACKED) {
        return shape_is_padded(shape) && item_bytes(*shape);
    }
    encoding->mode = shape->sizes[2] == 1 ? IMAGE_GRAY : IMAGE_RGB;
    encoding->applies_exif = role == GPUFEED__FIELD__ROLE__ORIENTED_IMAGES;
    encoding_add(encoding, codec_image);
    const struct shape pixels = {
        DTYPE_UINT8, 3, {SIZE_VARIES, SIZE_VARIES, encoding->mode ? 1 : 3}};
    return (encoding->applies_exif || role == GPUFEED__FIELD__ROLE__IMAGES) &&
           shape_equal(shape, &pixels);
}

bool packed_set_role(struct catalog *catalog, Gpufeed__Field__Role role, struct error *error)
{
    struct field *field = &catalog->fields[catalog->field_count - 1];
    field->is_hidden = role == GPUFEED__FIELD__ROLE__HIDDEN;
    if (role == GPUFEED__FIELD__ROLE__PLAIN || field->is_hidden) {
        return true;
    }
    if (catalog->field_count <= BYTES_FIELD || !is_hidden_list(field - BYTES_FIELD, DTYPE_UINT8) ||
        !is_hidden_list(field - ENDS_FIELD, DTYPE_INT64) ||
        (field - ENDS_FIELD)->rows != field->rows || !describe_samples(&field->encoding, role)) {
        return fail(error, ERROR_INVALID, "field '%s' cannot be packed with the shape %s",
                    field->name, shape_text(&field->encoding.shape).text);
    }
    field->layout = LAYOUT_PACKED;
    field->stored_bytes = (field - BYTES_FIELD)->rows;
    field->expansion = 1;
    return true;
}

Gpufeed__Field__Role packed_role(const struct field *field)
{
    if (field->layout != LAYOUT_PACKED) {
        return field->is_hidden ? GPUFEED__FIELD__ROLE__HIDDEN : GPUFEED__FIELD__ROLE__PLAIN;
    }
    if (field->encoding.applies_exif) {
        return GPUFEED__FIELD__ROLE__ORIENTED_IMAGES;
    }
    return field->encoding.chain[0] ? GPUFEED__FIELD__ROLE__IMAGES : GPUFEED__FIELD__ROLE__PACKED;
}

static const void *original_of(const struct column *hidden)
{
    return hidden->replicas[hidden->devices->host->index].region->base;
}

bool packed_read(const struct column *column, uint64_t row, struct buffer *buffer,
                 struct error *error)
{
    const volatile uint64_t *ends = original_of(column - ENDS_FIELD);
    const uint64_t start = row ? ends[row - 1] : 0;
    const uint64_t end = ends[row];
    if (start > end || end > column->field->stored_bytes) {
        return fail(error, ERROR_DATA, "it was published with its end out of place");
    }
    if (!buffer_create(buffer, column->dataset->ledger, end - start, error)) {
        return false;
    }
    memcpy(buffer->data, (const uint8_t *)original_of(column - BYTES_FIELD) + start, end - start);
    return true;
}

bool packed_decode(const struct column *column, struct payload *payload, struct error *error)
{
    const struct encoding *encoding = &column->field->encoding;
    if (encoding->chain[0]) {
        return encoding_decode(encoding, payload, error);
    }
    struct shape sample = encoding->shape;
    const uint64_t item = item_bytes(sample);
    assert(item);
    sample.sizes[0] = (int64_t)(payload->buffer.size / item);
    return payload_check_size(payload, (uint64_t)sample.sizes[0] * item, error) &&
           picture_of_shape(&encoding->shape, &sample, &payload->picture, error);
}
