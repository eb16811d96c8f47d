#include "daemon/codecs/feature.h"

#include <string.h>

/* The only field of each kind of list, and of FeatureList. */
enum {
    LIST_VALUE = 1
};

/* A number that stands alone has the same bytes as a packed run of one. */
static bool read_floats(const struct wire_field *field, struct feature *feature, uint8_t *numbers)
{
    const uint64_t bytes = wire_size(field->value);
    if ((field->type != WIRE_BYTES && field->type != WIRE_32_BITS) || bytes % sizeof(float)) {
        return false;
    }
    if (numbers) {
        memcpy(numbers + feature->count * sizeof(float), field->value.next, bytes);
    }
    feature->count += bytes / sizeof(float);
    return true;
}

static bool read_integers(const struct wire_field *field, struct feature *feature, uint8_t *numbers)
{
    if (field->type != WIRE_BYTES && field->type != WIRE_VARINT) {
        return false;
    }
    struct wire run = field->value;
    uint64_t count = feature->count;
    for (; run.next < run.end; count++) {
        uint64_t number = 0;
        if (!wire_read_varint(&run, &number)) {
            return false;
        }
        if (numbers) {
            memcpy(numbers + count * sizeof number, &number, sizeof number);
        }
    }
    feature->count = count;
    return true;
}

static bool read_value(const struct wire_field *field, struct feature *feature, uint8_t *numbers)
{
    if (feature->kind == FEATURE_FLOATS) {
        return read_floats(field, feature, numbers);
    }
    if (feature->kind == FEATURE_INTEGERS) {
        return read_integers(field, feature, numbers);
    }
    feature->string = field->value;
    feature->count++;
    return field->type == WIRE_BYTES;
}

static bool read_values(struct wire list, struct feature *feature, uint8_t *numbers)
{
    while (list.next < list.end) {
        struct wire_field field;
        if (!wire_read_field(&list, &field) ||
            (field.number == LIST_VALUE && !read_value(&field, feature, numbers))) {
            return false;
        }
    }
    return true;
}

bool feature_read(struct wire message, struct feature *feature, uint8_t *numbers)
{
    *feature = (struct feature){.string = {message.next, message.next}};
    while (message.next < message.end) {
        struct wire_field field;
        if (!wire_read_field(&message, &field)) {
            return false;
        }
        if (field.number > FEATURE_INTEGERS) {
            continue;
        }
        /* A second list goes on from the first, so it must be of its kind. */
        if (field.type != WIRE_BYTES || (feature->kind && feature->kind != field.number)) {
            return false;
        }
        feature->kind = (enum feature_kind)field.number;
        if (!read_values(field.value, feature, numbers)) {
            return false;
        }
    }
    return true;
}

bool feature_read_list(struct wire message, struct feature *feature, uint8_t *numbers)
{
    *feature = (struct feature){0};
    while (message.next < message.end) {
        struct wire_field field;
        struct feature step;
        if (!wire_read_field(&message, &field)) {
            return false;
        }
        if (field.number != LIST_VALUE) {
            continue;
        }
        if (field.type != WIRE_BYTES || !feature_read(field.value, &step, numbers)) {
            return false;
        }
        if (feature->steps++ == 0) {
            feature->kind = step.kind;
            feature->count = step.count;
        }
        feature->is_ragged |= step.kind != feature->kind || step.count != feature->count;
        if (numbers) {
            numbers += step.count * dtypes[feature_dtype(step.kind)].size;
        }
    }
    return true;
}

static bool decode(bool is_list, struct payload *payload, struct error *error)
{
    const struct wire message = {payload->buffer.data, payload->buffer.data + payload->buffer.size};
    bool (*read)(struct wire, struct feature *, uint8_t *) =
        is_list ? feature_read_list : feature_read;
    struct feature feature;
    if (!read(message, &feature, NULL) || feature.is_ragged ||
        (feature.kind == FEATURE_BYTES && feature.count)) {
        return fail(error, ERROR_DATA, "the record has changed since it was opened; open it again");
    }
    const uint64_t count = feature.count * (is_list ? feature.steps : 1);
    struct buffer numbers;
    if (!buffer_create(&numbers, payload->buffer.ledger,
                       count * dtypes[feature_dtype(feature.kind)].size, error)) {
        return false;
    }
    read(message, &feature, numbers.data);
    buffer_replace(&payload->buffer, &numbers);
    return true;
}

bool codec_feature(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    (void)encoding;
    return decode(false, payload, error);
}

bool codec_feature_list(const struct encoding *encoding, struct payload *payload,
                        struct error *error)
{
    (void)encoding;
    return decode(true, payload, error);
}
