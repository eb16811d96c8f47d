#include "daemon/formats/shards/example_fields.h"

#include "base/memory.h"
#include "base/size.h"
#include "daemon/codecs/varying.h"
#include "daemon/formats/shards/example.h"
#include "daemon/formats/shards/parts.h"
#include "daemon/formats/shards/string_lists.h"
#include "daemon/formats/shards/strings.h"

#include <stdlib.h>
#include <string.h>

#define WITH_STRINGS "goes with its strings"

enum {
    LEFT_OUT_LISTED_MAX = 6
};

/* Its file lacks the field, or has only empty lists, so its type and shape say nothing. */
static bool is_blank(const struct field *part)
{
    if (part->layout != LAYOUT_SAMPLES) {
        return false;
    }
    const struct shape *shape = &part->encoding.shape;
    for (uint64_t row = 0; row < part->extent_count; row++) {
        if (!shape_is_padded(shape) || part->extents[row].length) {
            return false;
        }
    }
    return true;
}

/* Concatenating has widened what must agree: bytes to numbers, and steps to any length. */
static const char *unite_parts(struct field *field)
{
    const struct shape *known = NULL;
    for (struct field *part = parts_begin(field); part < parts_end(field); part++) {
        const struct shape *shape = &part->encoding.shape;
        if (is_blank(part)) {
            continue;
        }
        if (known && known->dtype != shape->dtype) {
            return EXAMPLE_KINDS_DIFFER;
        }
        if (known && shape->rank == 2 && known->sizes[1] != shape->sizes[1]) {
            return EXAMPLE_STEPS_DIFFER;
        }
        known = shape;
    }
    struct shape *common = &field->encoding.shape;
    if (known && known->rank == 2) {
        common->sizes[1] = known->sizes[1];
    }
    for (struct field *part = parts_begin(field); part < parts_end(field); part++) {
        if (is_blank(part)) {
            part->encoding.shape = *common;
        }
    }
    return NULL;
}

/* As VarLenFeature has it, a record that lacks a list of varying length has an empty one. */
static void fill_gaps(struct field *part)
{
    if (part->layout != LAYOUT_SAMPLES) {
        return;
    }
    /* Rows of no bytes take no memory, however many a shard has. */
    if (!part->extents) {
        part->layout = LAYOUT_ROWS;
        part->encoding.shape.sizes[0] = 0;
        return;
    }
    for (uint64_t row = 0; row < part->extent_count; row++) {
        if (part->extents[row].file == FILE_ABSENT) {
            part->extents[row] = (struct extent){0};
            part->encoding.shape.sizes[0] = SIZE_VARIES;
        }
    }
}

/* Losses want labels of shape (batch,), not (batch, 1). */
static void squeeze(struct field *field)
{
    struct shape *common = &field->encoding.shape;
    const uint32_t rank = common->rank - 1;
    if (common->sizes[rank] != 1) {
        return;
    }
    common->rank = rank;
    for (struct field *part = parts_begin(field); part < parts_end(field); part++) {
        part->encoding.shape.rank = rank;
    }
}

/* The lengths of strings that are left out would be incomplete. */
static const char *check_strings(const struct catalog *catalog, const struct field *field)
{
    static const char prefix[] = EXAMPLE_LENGTHS_PREFIX EXAMPLE_LISTS_PREFIX;
    if (strncmp(field->name, prefix, strlen(prefix)) != 0) {
        return NULL;
    }
    const struct field *strings =
        catalog_find_field(catalog, field->name + strlen(EXAMPLE_LENGTHS_PREFIX));
    return strings && strings->problem ? WITH_STRINGS : NULL;
}

static bool is_of_listed_lengths(struct field *field)
{
    for (const struct field *part = parts_begin(field); part < parts_end(field); part++) {
        if (encoding_has(&part->encoding, codec_listed_lengths)) {
            return true;
        }
    }
    return false;
}

static bool refuse(struct field *field, const char *problem, struct error *error)
{
    if (!field->problem) {
        field->problem = duplicate(problem, error);
    }
    return field->problem != NULL;
}

static bool settle_string_lists(const struct catalog *catalog, struct field *lengths,
                                struct error *error)
{
    struct field *strings =
        catalog_find_field(catalog, lengths->name + strlen(EXAMPLE_LENGTHS_PREFIX));
    const char *problem = strings->problem ? strings->problem : unite_parts(strings);
    if (problem || lengths->problem) {
        return refuse(strings, problem ? problem : "goes with its lengths", error) &&
               refuse(lengths, WITH_STRINGS, error);
    }
    return string_lists_complete(strings, lengths, error);
}

static bool settle_field(const struct catalog *catalog, struct field *field, struct error *error)
{
    if (field->problem || field_is_images(field)) {
        return true;
    }
    const char *problem = check_strings(catalog, field);
    problem = problem ? problem : unite_parts(field);
    if (problem) {
        return refuse(field, problem, error);
    }
    const struct shape *shape = &field->encoding.shape;
    if (shape_is_padded(shape) && !shape_equal(shape, &shape_of_bytes)) {
        for (struct field *part = parts_begin(field); part < parts_end(field); part++) {
            fill_gaps(part);
        }
    }
    squeeze(field);
    return true;
}

/* Real datasets have such fields, and few who open them want those. */
static bool leave_out_problems(struct catalog *catalog, struct error *error)
{
    struct error listing;
    error_set(&listing, ERROR_DATA, "some features cannot be served");
    size_t kept = 0;
    size_t left_out = 0;
    for (size_t index = 0; index < catalog->field_count; index++) {
        struct field *field = &catalog->fields[index];
        if (!field->problem) {
            catalog->fields[kept++] = *field;
            continue;
        }
        if (left_out++ < LEFT_OUT_LISTED_MAX) {
            error_append(&listing, "%s '%s' %s", left_out == 1 ? ":" : ";", field->name,
                         field->problem);
        }
        field_finalize(field);
    }
    catalog->field_count = kept;
    if (left_out > LEFT_OUT_LISTED_MAX) {
        error_append(&listing, "; and %zu more", left_out - LEFT_OUT_LISTED_MAX);
    }
    if (kept == 0 && left_out > 0) {
        *error = listing;
        return false;
    }
    return left_out == 0 || catalog_warn(catalog, error, "%s; they are left out", listing.message);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct field *)left)->name, ((const struct field *)right)->name);
}

bool example_fields_settle(struct catalog *catalog, struct error *error)
{
    /* Protobuf writes a map in any order. Strings come to lie before their lengths. */
    if (catalog->field_count) {
        qsort(catalog->fields, catalog->field_count, sizeof *catalog->fields, compare_names);
    }
    for (size_t index = 0; index < catalog->field_count; index++) {
        struct field *field = &catalog->fields[index];
        if (is_of_listed_lengths(field) && !settle_string_lists(catalog, field, error)) {
            return false;
        }
    }
    for (size_t index = 0; index < catalog->field_count; index++) {
        if (!settle_field(catalog, &catalog->fields[index], error)) {
            return false;
        }
    }
    return leave_out_problems(catalog, error);
}

static uint64_t flat_length(const struct field *part, uint64_t row)
{
    const struct shape *shape = &part->encoding.shape;
    if (shape_is_padded(shape)) {
        return part->extents[row].length;
    }
    return shape->rank ? (uint64_t)shape->sizes[0] : 1;
}

/* `unit` is how much of a flat list makes one step along the first axis. */
static bool part_fits(const struct field *part, int64_t first_size, uint64_t unit)
{
    const bool has_values = part->layout == LAYOUT_VALUES;
    for (uint64_t row = 0; row < (has_values ? 1 : part->extent_count); row++) {
        const uint64_t length = flat_length(part, row);
        const bool fits = length % unit == 0 &&
                          (first_size == SIZE_VARIES || length / unit == (uint64_t)first_size);
        if (!fits && (has_values || part->extents[row].file != FILE_ABSENT)) {
            return false;
        }
    }
    return true;
}

static void reshape_part(struct field *part, struct shape shape, uint64_t unit, bool is_raw)
{
    const struct shape *flat = &part->encoding.shape;
    if (shape_is_padded(&shape) && !shape_is_padded(flat)) {
        shape.sizes[0] = (int64_t)(flat_length(part, 0) / unit);
    }
    for (uint64_t row = 0; row < part->extent_count; row++) {
        part->extents[row].length = (uint32_t)(part->extents[row].length / unit);
    }
    /* Numbers are decoded as they are stored, and then converted to their field's type. */
    shape.dtype = is_raw ? shape.dtype : flat->dtype;
    part->encoding.shape = shape;
}

void example_field_reshape(struct field *field, const struct shape *shape, bool is_raw)
{
    const struct shape *flat = &field->encoding.shape;
    const enum dtype stored = is_raw                         ? DTYPE_UINT8
                              : dtype_is_float(shape->dtype) ? DTYPE_FLOAT32
                                                             : DTYPE_INT64;
    bool fits = field->part_count && flat->rank <= 1 && flat->dtype == stored &&
                dtypes[shape->dtype].kind != KIND_COMPLEX;
    uint64_t unit = is_raw ? dtypes[shape->dtype].size : 1;
    for (uint32_t axis = 1; axis < shape->rank; axis++) {
        fits = fits && shape->sizes[axis] > 0 && size_scale(&unit, (uint64_t)shape->sizes[axis]);
    }
    for (size_t index = 0; fits && index < field->part_count; index++) {
        fits = part_fits(&field->parts[index], shape->rank ? shape->sizes[0] : 1, unit);
    }
    if (!fits) {
        return;
    }
    for (size_t index = 0; index < field->part_count; index++) {
        reshape_part(&field->parts[index], *shape, unit, is_raw);
    }
    field->encoding.shape = *shape;
}
