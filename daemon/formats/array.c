#include "daemon/formats/array.h"

#include "base/memory.h"
#include "base/size.h"

#include <inttypes.h>

bool axes_scale(const struct axes *axes, uint64_t *size)
{
    /* An empty axis does not excuse the others: each product of sizes must be safe to take. */
    bool is_empty = *size == 0;
    uint64_t bound = MAX(*size, 1);
    for (uint32_t axis = 0; axis < axes->count; axis++) {
        is_empty |= axes->sizes[axis] == 0;
        if (!size_scale(&bound, MAX(axes->sizes[axis], 1))) {
            return false;
        }
    }
    *size = is_empty ? 0 : bound;
    return true;
}

static bool measure(const struct array *array, uint64_t *bytes, struct error *error)
{
    *bytes = array->item_bytes;
    if (!axes_scale(&array->axes, bytes)) {
        return fail(error, ERROR_DATA, "the header promises an array of more than %s",
                    size_text(SIZE_LIMIT).text);
    }
    return true;
}

bool array_check(struct catalog *catalog, const struct stream *stream, const struct array *array,
                 struct error *error)
{
    uint64_t bytes = 0;
    if (!measure(array, &bytes, error) || !stream_check_room(stream, bytes, error)) {
        return false;
    }
    /* Saving twice to one open file does this, and NumPy too would load only the first array. */
    uint64_t end = stream->position + bytes;
    if (!stream->packing && end < stream->size) {
        return catalog_warn(catalog, error, "the %" PRIu64 " bytes after the array are ignored",
                            stream->size - end);
    }
    return true;
}

static const char *find_problem(const struct array *array, const struct member *member)
{
    _Static_assert(SAMPLE_RANK_MAX + 1 == 16, "a message below gives the number");
    if (member->problem) {
        return member->problem;
    }
    if (array->axes.count == 0) {
        return PROBLEM_SCALAR;
    }
    if (array->axes.sizes[0] == 0) {
        return PROBLEM_EMPTY;
    }
    if (array->axes.count + member->axes.count > SAMPLE_RANK_MAX + 1) {
        return PROBLEM_RANK;
    }
    return NULL;
}

static struct shape sample_shape(const struct array *array, const struct member *member)
{
    struct shape shape = {.dtype = member->dtype};
    for (uint32_t axis = 1; axis < array->axes.count; axis++) {
        shape.sizes[shape.rank++] = (int64_t)array->axes.sizes[axis];
    }
    for (uint32_t axis = 0; axis < member->axes.count; axis++) {
        shape.sizes[shape.rank++] = (int64_t)member->axes.sizes[axis];
    }
    return shape;
}

/* With one long axis or none, the two orders are the same bytes. */
static bool is_transposed(const struct array *array)
{
    uint32_t long_axes = 0;
    for (uint32_t axis = 0; axis < array->axes.count; axis++) {
        long_axes += array->axes.sizes[axis] > 1;
    }
    return array->is_fortran && long_axes > 1;
}

/* Says where the field's rows lie among the array's `bytes`, and how to decode them. */
static void place(struct field *field, const struct stream *stream, const struct array *array,
                  const struct member *member, uint64_t bytes)
{
    struct encoding *encoding = &field->encoding;
    const bool needs_transposing = bytes > 0 && is_transposed(array);

    field->file = stream->file;
    if (stream->packing) {
        field->layout = LAYOUT_WHOLE;
        field->offset = stream->offset;
        field->stored_bytes = stream->stored_bytes;
        encoding->skipped_bytes = stream->position;
        encoding->kept_bytes = bytes;
        encoding->checksum = stream->checksum;
        encoding->packing = stream->packing;
    } else {
        field->layout = needs_transposing ? LAYOUT_WHOLE : LAYOUT_ROWS;
        field->offset = stream->offset + stream->position;
        field->stored_bytes = needs_transposing ? bytes : bytes / field->rows;
    }

    if (array->has_records) {
        encoding->record_bytes = array->item_bytes;
        encoding->member_offset = member->offset;
        encoding->record_axes = array->axes.count - 1;
    }
    if (member->bytes < array->item_bytes) {
        encoding_add(encoding, codec_member);
    }
    if (member->is_big_endian && dtypes[member->dtype].size > 1) {
        encoding_add(encoding, codec_byte_swap);
    }
    if (needs_transposing) {
        encoding_add(encoding, codec_transpose);
    }
}

bool array_add_field(struct catalog *catalog, const char *name, const struct stream *stream,
                     const struct array *array, const struct member *member, struct error *error)
{
    const char *problem = find_problem(array, member);
    if (problem) {
        return catalog_add_problem(catalog, name, problem, error);
    }
    /* The array and the member are each in range, but an empty one could hide the other. */
    const struct shape shape = sample_shape(array, member);
    uint64_t bytes = 0;
    if (!shape_bytes(&shape, array->axes.sizes[0], &bytes)) {
        return catalog_add_problem(catalog, name, PROBLEM_SIZE, error);
    }
    if (!measure(array, &bytes, error)) {
        return false;
    }
    struct field *field = catalog_add_field(catalog, name, error);
    if (!field) {
        return false;
    }
    field->rows = array->axes.sizes[0];
    field->encoding.shape = shape;
    place(field, stream, array, member, bytes);
    return true;
}
