#include "daemon/formats/shards/collector.h"

#include "base/memory.h"
#include "base/size.h"
#include "daemon/codecs/promote.h"
#include "daemon/codecs/varying.h"

#include <stdlib.h>
#include <string.h>

const struct shape shape_of_bytes = {DTYPE_UINT8, 1, {SIZE_VARIES}};

bool collector_begin_sample(struct collector *collector, struct error *error)
{
    if (collector->rows == SAMPLES_MAX) {
        return fail(error, ERROR_DATA, "there are more than %d samples", SAMPLES_MAX);
    }
    collector->rows++;
    return true;
}

static int compare_name(const struct series *series, const char *name, size_t size)
{
    if (series->name_size != size) {
        return series->name_size < size ? -1 : 1;
    }
    return memcmp(series->name, name, size);
}

static bool check_name(const struct collector *collector, const char *name, size_t size,
                       struct error *error)
{
    if (collector->count == FIELDS_MAX) {
        return fail(error, ERROR_DATA, "there are more than %d fields", FIELDS_MAX);
    }
    if (size == 0 || size > FIELD_NAME_MAX || memchr(name, '\0', size)) {
        return fail(error, ERROR_DATA, "a field's name must have 1 to %d bytes, none of them zero",
                    FIELD_NAME_MAX);
    }
    return true;
}

static struct series *insert(struct collector *collector, size_t place, const char *name,
                             size_t size, struct error *error)
{
    const size_t count = collector->count;
    if (!check_name(collector, name, size, error) ||
        !reserve_items(&collector->series, &collector->capacity, count + 1,
                       sizeof *collector->series, error) ||
        !reserve_items(&collector->by_name, &collector->by_name_capacity, count + 1,
                       sizeof *collector->by_name, error)) {
        return NULL;
    }
    char *copy = format_text(error, "%.*s", (int)size, name);
    if (!copy) {
        return NULL;
    }
    uint16_t *entry = &collector->by_name[place];
    memmove(entry + 1, entry, (count - place) * sizeof *entry);
    *entry = (uint16_t)count;
    collector->series[count] = (struct series){.name = copy, .name_size = size};
    return &collector->series[collector->count++];
}

struct series *collector_find(struct collector *collector, const char *name, size_t name_size,
                              struct error *error)
{
    size_t low = 0;
    size_t high = collector->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        struct series *series = &collector->series[collector->by_name[middle]];
        const int order = compare_name(series, name, name_size);
        if (order == 0) {
            return series;
        }
        if (order < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return insert(collector, low, name, name_size, error);
}

static bool resize(void *array, uint64_t bytes, struct error *error)
{
    void *items = NULL;
    memcpy(&items, array, sizeof items);
    items = realloc(items, MAX(bytes, 1));
    if (!items) {
        return fail(error, ERROR_MEMORY, "out of memory");
    }
    memcpy(array, &items, sizeof items);
    return true;
}

/* A small file can name many fields and many samples, so their product goes through the ledger. */
static bool set_capacity(struct collector *collector, struct series *series, uint64_t capacity,
                         struct error *error)
{
    if (capacity > series->capacity) {
        const uint64_t bytes =
            (capacity - series->capacity) * (sizeof(struct extent) + series->value_bytes);
        if (!ledger_charge(collector->ledger, bytes, FOR_TRANSIT, error)) {
            return false;
        }
        collector->charged += bytes;
    }
    series->capacity = capacity;
    return resize(&series->extents, capacity * sizeof(struct extent), error) &&
           (series->is_irregular || resize(&series->values, capacity * series->value_bytes, error));
}

static void drop_values(struct series *series)
{
    free(series->values);
    series->values = NULL;
    series->value_bytes = 0;
    series->is_irregular = true;
}

static void mark_absent(struct series *series, uint64_t rows)
{
    while (series->rows < rows) {
        series->extents[series->rows++] = (struct extent){.file = FILE_ABSENT};
    }
}

bool series_refuse(struct series *series, const char *problem, struct error *error)
{
    if (!series->problem) {
        series->problem = duplicate(problem, error);
    }
    return series->problem != NULL;
}

static bool admit_shape(struct series *series, const struct shape *shape, struct error *error)
{
    const bool is_empty = shape_is_empty_list(shape);
    if (!series->has_shape) {
        series->shape = *shape;
    }
    series->has_empty_list |= is_empty;
    series->has_shape |= !is_empty;
    if (is_empty) {
        drop_values(series);
    }
    if (is_empty || shape_equal(&series->shape, shape)) {
        return true;
    }
    drop_values(series);
    if (!dtype_promote(&series->shape.dtype, shape->dtype)) {
        return series_refuse(
            series, "has types that no one type can hold; save all samples with the same", error);
    }
    return shape_widen(&series->shape, shape) ||
           series_refuse(
               series, "has shapes that differ in their number of axes, or past the fourth", error);
}

static bool measure_values(struct series *series, const struct shape *shape)
{
    return !series->is_irregular && shape_bytes(shape, 1, &series->value_bytes) &&
           series->value_bytes <= VALUE_BYTES_MAX;
}

bool collector_put(struct collector *collector, struct series *series, struct extent extent,
                   const struct shape *shape, const void *values, struct error *error)
{
    const uint64_t row = collector->rows - 1;
    if (shape && !admit_shape(series, shape, error)) {
        return false;
    }
    if (!shape || !values || series->rows < row || (row == 0 && !measure_values(series, shape))) {
        drop_values(series);
    }
    if (row >= series->capacity &&
        !set_capacity(collector, series, collector->rows + row / 2, error)) {
        return false;
    }
    mark_absent(series, collector->rows);
    series->members += series->extents[row].file == FILE_ABSENT;
    series->extents[row] = extent;
    if (values && !series->is_irregular) {
        memcpy(series->values + row * series->value_bytes, values, series->value_bytes);
    }
    return true;
}

/* One image may be damaged, and raw bytes may begin like an image by chance. */
static bool is_of_images(const struct series *series)
{
    uint64_t filled = 0;
    for (uint64_t row = 0; row < series->rows; row++) {
        filled += series->extents[row].bytes > 0;
    }
    return series->image_count > 0 && series->image_count * 2 >= filled;
}

static bool add_field(struct collector *collector, struct series *series, struct error *error)
{
    const bool has_good_member = series->has_shape || series->has_empty_list;
    if (series->problem || !has_good_member) {
        const char *problem = series->problem ? series->problem : series->complaint;
        return catalog_add_problem(collector->catalog, series->name,
                                   problem ? problem : "has no member that can be read", error);
    }
    if (series->rows < collector->rows) {
        drop_values(series);
    }
    if (!set_capacity(collector, series, collector->rows, error)) {
        return false;
    }
    mark_absent(series, collector->rows);
    struct field *field = catalog_add_field(collector->catalog, series->name, error);
    if (!field) {
        return false;
    }
    field->rows = collector->rows;
    field->encoding.shape = series->shape;
    if (series->has_empty_list && series->shape.rank > 0) {
        field->encoding.shape.sizes[0] = SIZE_VARIES;
    }
    if (!series->is_irregular) {
        field->layout = LAYOUT_VALUES;
        field->values = series->values;
        series->values = NULL;
        return true;
    }
    if (is_of_images(series)) {
        field_make_images(field);
    } else if (series->decode) {
        encoding_add(&field->encoding, series->decode);
    }
    field->layout = LAYOUT_SAMPLES;
    field->extents = series->extents;
    field->extent_count = collector->rows;
    series->extents = NULL;
    return true;
}

bool collector_add_fields(struct collector *collector, struct error *error)
{
    for (size_t index = 0; index < collector->count; index++) {
        if (!add_field(collector, &collector->series[index], error)) {
            return false;
        }
    }
    return true;
}

void collector_finalize(struct collector *collector)
{
    for (size_t index = 0; index < collector->count; index++) {
        struct series *series = &collector->series[index];
        free(series->name);
        free(series->extents);
        free(series->values);
        free(series->problem);
        free(series->complaint);
    }
    free(collector->series);
    free(collector->by_name);
    ledger_refund(collector->ledger, collector->charged, FOR_TRANSIT);
}
