#include "daemon/formats/shards/example.h"

#include "base/size.h"
#include "daemon/codecs/feature.h"
#include "daemon/formats/shards/strings.h"

#include <string.h>

/* Protobuf's numbers for the fields. */
enum {
    EXAMPLE_FEATURES = 1,
    EXAMPLE_FEATURE_LISTS = 2,
    MAP_ENTRY = 1,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
};

struct example {
    struct collector *collector;
    const uint8_t *start;
    struct extent place;
};

static bool reject(struct error *error)
{
    return fail(error, ERROR_DATA,
                "it is not a tf.Example or a tf.SequenceExample, which are all that gpufeed reads");
}

static struct extent locate(const struct example *example, struct wire part, uint64_t length)
{
    return (struct extent){
        .file = example->place.file,
        .length = (uint32_t)length,
        .offset = example->place.offset + (uint64_t)(part.next - example->start),
        .bytes = wire_size(part),
    };
}

/* Unlike an empty string, an empty list has no place. */
static const struct extent no_values = {0};

static struct series *find_series(struct collector *collector, const char *prefix, struct wire key,
                                  struct error *error)
{
    if (!*prefix) {
        return collector_find(collector, (const char *)key.next, wire_size(key), error);
    }
    /* A name that is too long stays so, for the collector to refuse. */
    char name[FIELD_NAME_MAX + 1];
    const size_t prefix_size = (size_t)(stpcpy(name, prefix) - name);
    const size_t key_size = MIN(wire_size(key), sizeof name - prefix_size);
    memcpy(name + prefix_size, key.next, key_size);
    return collector_find(collector, name, prefix_size + key_size, error);
}

static const char *find_problem(const struct series *series, const struct feature *feature,
                                bool is_list)
{
    if (series->kind && feature->kind && series->kind != (int)feature->kind) {
        return EXAMPLE_KINDS_DIFFER;
    }
    if (feature->kind == FEATURE_BYTES && is_list && feature->count != 1) {
        return "has steps that are not one byte string each";
    }
    /* Its second axis would have to vary, which no batch can hold. */
    const bool has_other_steps = is_list && feature->steps && series->has_shape &&
                                 series->shape.sizes[1] != (int64_t)feature->count;
    return feature->is_ragged || has_other_steps ? EXAMPLE_STEPS_DIFFER : NULL;
}

static bool put_string(const struct example *example, struct series *series, struct wire string,
                       struct error *error)
{
    const uint64_t size = wire_size(string);
    series->image_count += image_is_recognized(string.next, size);
    return collector_put(example->collector, series, locate(example, string, size), &shape_of_bytes,
                         NULL, error);
}

/* string_lists.h tells how the other records come to have lengths. */
static bool put_strings(const struct example *example, struct series *series, struct wire key,
                        struct wire message, uint64_t count, struct error *error)
{
    struct collector *collector = example->collector;
    if (!collector_put(collector, series, locate(example, message, strings_bytes(message, false)),
                       &shape_of_bytes, NULL, error)) {
        return false;
    }
    struct series *lengths = find_series(collector, EXAMPLE_LENGTHS_PREFIX, key, error);
    if (!lengths) {
        return false;
    }
    lengths->decode = codec_listed_lengths;
    const struct shape shape = {DTYPE_INT64, 1, {SIZE_VARIES}};
    return collector_put(collector, lengths, locate(example, message, count), &shape, NULL, error);
}

/* Both have the two axes of any list. Records with no steps have no lengths, which means none. */
static bool put_string_steps(const struct example *example, struct series *series, struct wire key,
                             struct wire message, uint64_t steps, struct error *error)
{
    struct collector *collector = example->collector;
    struct shape shape = {DTYPE_UINT8, 2, {SIZE_VARIES, 1}};
    series->decode = codec_step_strings;
    if (!collector_put(collector, series, locate(example, message, strings_bytes(message, true)),
                       &shape, NULL, error)) {
        return false;
    }
    struct series *lengths =
        find_series(collector, EXAMPLE_LENGTHS_PREFIX EXAMPLE_LISTS_PREFIX, key, error);
    if (!lengths) {
        return false;
    }
    lengths->decode = codec_step_lengths;
    shape.dtype = DTYPE_INT64;
    return collector_put(collector, lengths, locate(example, message, steps), &shape, NULL, error);
}

static bool put_numbers(const struct example *example, struct series *series, struct wire message,
                        const struct feature *feature, bool is_list, struct error *error)
{
    const uint64_t length = is_list ? feature->steps : feature->count;
    const struct shape shape = {
        .dtype = feature_dtype(feature->kind ? feature->kind : (enum feature_kind)series->kind),
        .rank = is_list ? 2 : 1,
        .sizes = {(int64_t)length, is_list ? (int64_t)feature->count : 0},
    };
    if (feature->kind) {
        series->decode = is_list ? codec_feature_list : codec_feature;
    }

    uint8_t values[VALUE_BYTES_MAX];
    uint64_t bytes = 0;
    struct feature again;
    const bool has_values = !series->is_irregular && shape_bytes(&shape, 1, &bytes) &&
                            bytes <= sizeof values &&
                            (is_list ? feature_read_list : feature_read)(message, &again, values);
    struct extent extent = feature->count ? locate(example, message, length) : no_values;
    extent.length = (uint32_t)length;
    return collector_put(example->collector, series, extent, &shape, has_values ? values : NULL,
                         error);
}

static bool add_feature(const struct example *example, struct wire key, struct wire message,
                        bool is_list, struct error *error)
{
    struct feature feature;
    if (!(is_list ? feature_read_list : feature_read)(message, &feature, NULL)) {
        return reject(error);
    }
    struct series *series =
        find_series(example->collector, is_list ? EXAMPLE_LISTS_PREFIX : "", key, error);
    if (!series) {
        return false;
    }
    const char *problem =
        series->problem ? series->problem : find_problem(series, &feature, is_list);
    if (problem) {
        return series_refuse(series, problem, error);
    }
    if (feature.kind) {
        series->kind = (int)feature.kind;
    }
    if (feature.kind != FEATURE_BYTES) {
        return put_numbers(example, series, message, &feature, is_list, error);
    }
    if (is_list) {
        return put_string_steps(example, series, key, message, feature.steps, error);
    }
    if (feature.count == 0) {
        return collector_put(example->collector, series, no_values, &shape_of_bytes, NULL, error);
    }
    return feature.count == 1 ? put_string(example, series, feature.string, error)
                              : put_strings(example, series, key, message, feature.count, error);
}

static bool add_entry(const struct example *example, struct wire entry, bool is_list,
                      struct error *error)
{
    struct wire key = {entry.next, entry.next};
    struct wire value = key;
    while (entry.next < entry.end) {
        struct wire_field field;
        if (!wire_read_field(&entry, &field) ||
            (field.number <= ENTRY_VALUE && field.type != WIRE_BYTES)) {
            return reject(error);
        }
        if (field.number == ENTRY_KEY) {
            key = field.value;
        } else if (field.number == ENTRY_VALUE) {
            /* Protobuf would merge two, and no writer makes them. */
            if (wire_size(value)) {
                return reject(error);
            }
            value = field.value;
        }
    }
    return add_feature(example, key, value, is_list, error);
}

static bool add_map(const struct example *example, struct wire map, bool is_list,
                    struct error *error)
{
    while (map.next < map.end) {
        struct wire_field field;
        if (!wire_read_field(&map, &field) ||
            (field.number == MAP_ENTRY && field.type != WIRE_BYTES)) {
            return reject(error);
        }
        if (field.number == MAP_ENTRY && !add_entry(example, field.value, is_list, error)) {
            return false;
        }
    }
    return true;
}

bool example_collect(struct collector *collector, struct wire record, struct extent place,
                     struct error *error)
{
    const struct example example = {collector, record.next, place};
    if (!collector_begin_sample(collector, error)) {
        return false;
    }
    while (record.next < record.end) {
        struct wire_field field;
        if (!wire_read_field(&record, &field)) {
            return reject(error);
        }
        if (field.number != EXAMPLE_FEATURES && field.number != EXAMPLE_FEATURE_LISTS) {
            continue;
        }
        if (field.type != WIRE_BYTES) {
            return reject(error);
        }
        if (!add_map(&example, field.value, field.number == EXAMPLE_FEATURE_LISTS, error)) {
            return false;
        }
    }
    return true;
}
