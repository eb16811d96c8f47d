#include "client/parcels.h"

#include "base/memory.h"
#include "base/size.h"
#include "client/array.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    PARCELS_OF_A_COLUMN_MAX = 4
};

static struct parcel *add_parcel(struct parcels *parcels, const gf_column *column,
                                 const char *suffix, struct error *error)
{
    struct parcel *parcel = &parcels->items[parcels->count];
    parcels->fields[parcels->count++] = &parcel->field;
    gpufeed__field__init(&parcel->field);
    parcel->name = format_text(error, "%s%s", wire_text(column->name), suffix);
    parcel->field.name = parcel->name;
    parcel->tensor.device = GF_HOST;
    return parcel->name ? parcel : NULL;
}

static void set_list(struct parcel *parcel, const char *dtype, const void *data, uint64_t rows)
{
    parcel->shape[0] = (int64_t)rows;
    parcel->tensor = (gf_tensor){(void *)data, GF_HOST, dtype, 1, .shape = parcel->shape};
    parcel->field.dtype = (char *)dtype;
}

static bool add_plain(struct parcels *parcels, const gf_column *column,
                      const gf_column_details *details, struct error *error)
{
    struct parcel *parcel = add_parcel(parcels, column, "", error);
    if (parcel) {
        parcel->tensor = column->tensor;
        parcel->maker = details->make_rows ? details : NULL;
        parcel->field.dtype = wire_text(column->tensor.dtype);
        parcel->field.n_shape = column->tensor.rank - 1;
        parcel->field.shape = (int64_t *)column->tensor.shape + 1;
        parcel->field.n_classes = details->class_count;
        parcel->field.classes = (char **)details->classes;
    }
    return parcel != NULL;
}

/* ---- Samples of many sizes ---- */

static bool check_packed(const gf_column *column, const gf_column_details *details,
                         uint64_t *item_bytes, struct error *error)
{
    const gf_tensor *tensor = &column->tensor;
    enum dtype dtype = DTYPE_UINT8;
    bool is_sound = tensor->device == GF_HOST && !tensor->strides &&
                    tensor->rank <= SAMPLE_RANK_MAX &&
                    dtype_from_name(wire_text(tensor->dtype), &dtype);
    *item_bytes = dtypes[dtype].size;
    for (size_t axis = 1; is_sound && axis < tensor->rank; axis++) {
        is_sound = size_scale(item_bytes, (uint64_t)tensor->shape[axis]);
    }
    for (size_t row = 0; is_sound && row < details->count; row++) {
        is_sound = details->ends[row] >= (row ? details->ends[row - 1] : 0) &&
                   details->ends[row] <= tensor->shape[0];
    }
    return is_sound ||
           fail(error, ERROR_INVALID,
                "field '%s' must be numbers on the host, with no strides, and with ends "
                "that rise within it",
                wire_text(column->name));
}

/* The ends in bytes, or with an `item_bytes` of 0, the lengths. */
static bool add_numbers(struct parcels *parcels, const gf_column *column,
                        const gf_column_details *details, uint64_t item_bytes, struct error *error)
{
    struct parcel *parcel = add_parcel(parcels, column, item_bytes ? " (ends)" : "_length", error);
    int64_t *numbers = parcel ? allocate(details->count, sizeof *numbers, error) : NULL;
    if (!numbers) {
        return false;
    }
    for (size_t row = 0; row < details->count; row++) {
        const int64_t end = details->ends[row];
        numbers[row] =
            item_bytes ? end * (int64_t)item_bytes : end - (row ? details->ends[row - 1] : 0);
    }
    parcel->numbers = numbers;
    set_list(parcel, "int64", numbers, details->count);
    parcel->field.role = item_bytes ? GPUFEED__FIELD__ROLE__HIDDEN : GPUFEED__FIELD__ROLE__PLAIN;
    return true;
}

static void describe_packed(struct parcel *parcel, const gf_tensor *tensor,
                            const gf_column_details *details)
{
    Gpufeed__Field *field = &parcel->field;
    field->shape = parcel->shape;
    field->dtype = wire_text(tensor->dtype);
    if (details->packing == GF_PACKED_ROWS) {
        field->role = GPUFEED__FIELD__ROLE__PACKED;
        field->n_shape = tensor->rank;
        memcpy(field->shape, tensor->shape, tensor->rank * sizeof *field->shape);
    } else {
        field->role = details->applies_exif ? GPUFEED__FIELD__ROLE__ORIENTED_IMAGES
                                            : GPUFEED__FIELD__ROLE__IMAGES;
        field->n_shape = 3;
        field->shape[1] = SIZE_VARIES;
        field->shape[2] = details->packing == GF_PACKED_GRAY ? 1 : 3;
    }
    field->shape[0] = SIZE_VARIES;
    field->n_classes = details->class_count;
    field->classes = (char **)details->classes;
}

static bool add_packed(struct parcels *parcels, const gf_column *column,
                       const gf_column_details *details, struct error *error)
{
    uint64_t item_bytes = 0;
    struct parcel *bytes = check_packed(column, details, &item_bytes, error)
                               ? add_parcel(parcels, column, " (bytes)", error)
                               : NULL;
    if (!bytes) {
        return false;
    }
    /* No field may be empty. */
    const uint64_t size = (uint64_t)column->tensor.shape[0] * item_bytes;
    set_list(bytes, "uint8", size ? column->tensor.data : "", MAX(size, 1));
    bytes->field.role = GPUFEED__FIELD__ROLE__HIDDEN;
    bytes->field.rows = MAX(size, 1);

    struct parcel *packed = add_numbers(parcels, column, details, MAX(item_bytes, 1), error)
                                ? add_parcel(parcels, column, "", error)
                                : NULL;
    if (!packed) {
        return false;
    }
    describe_packed(packed, &column->tensor, details);
    return details->packing != GF_PACKED_ROWS || add_numbers(parcels, column, details, 0, error);
}

/* ---- All columns ---- */

/* The daemon checks the rest. */
static bool check_column(struct parcels *parcels, const gf_column *column, const gf_column *first,
                         const gf_column_details *details, struct error *error)
{
    const gf_tensor *tensor = &column->tensor;
    const char *name = wire_text(column->name);
    if (!tensor->rank) {
        return fail(error, ERROR_INVALID, "field '%s' is a scalar, and has no axis of samples",
                    name);
    }
    const uint64_t length = details->ends ? details->count : (uint64_t)tensor->shape[0];
    if (column != first && length != parcels->length) {
        return fail(error, ERROR_DATA,
                    "field '%s' has %" PRIu64 " samples, but field '%s' has %" PRIu64, name, length,
                    wire_text(first->name), parcels->length);
    }
    parcels->length = length;
    if (details->make_rows) {
        return (tensor->device == GF_HOST && !details->ends) ||
               fail(error, ERROR_INVALID,
                    "field '%s' has make_rows, so it must be on the host, with no ends", name);
    }
    return tensor->data || !tensor_elements(tensor) ||
           fail(error, ERROR_INVALID, "field '%s' has no data", name);
}

bool parcels_initialize(struct parcels *parcels, const gf_column *columns,
                        const gf_column_details *details, size_t count, struct error *error)
{
    *parcels = (struct parcels){
        .items = allocate(count, PARCELS_OF_A_COLUMN_MAX * sizeof(struct parcel), error),
        .fields = allocate(count, PARCELS_OF_A_COLUMN_MAX * sizeof(Gpufeed__Field *), error),
    };
    bool is_sound = parcels->items && parcels->fields;
    for (size_t index = 0; is_sound && index < count; index++) {
        const gf_column_details *own = details ? &details[index] : &(gf_column_details){0};
        is_sound = check_column(parcels, &columns[index], columns, own, error) &&
                   (own->ends ? add_packed : add_plain)(parcels, &columns[index], own, error);
    }
    return is_sound;
}

void parcels_finalize(struct parcels *parcels)
{
    for (size_t index = 0; index < parcels->count; index++) {
        free(parcels->items[index].name);
        free(parcels->items[index].numbers);
    }
    free(parcels->items);
    free((void *)parcels->fields);
}
