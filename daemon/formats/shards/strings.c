#include "daemon/formats/shards/strings.h"

#include "daemon/codecs/feature.h"

#include <string.h>

/* How many messages lie around a string: a BytesList, a Feature and perhaps a FeatureList. */
enum {
    FEATURE_DEPTH = 2,
    STEPS_DEPTH = 3,
};

struct copy {
    bool wants_lengths;
    uint8_t *target; /* or NULL, to count the bytes */
    uint64_t bytes;
};

static void copy_strings(struct wire message, int depth, struct copy *copy)
{
    if (depth == 0) {
        const uint64_t length = wire_size(message);
        const uint64_t size = copy->wants_lengths ? sizeof length : length;
        if (copy->target) {
            memcpy(copy->target + copy->bytes,
                   copy->wants_lengths ? (const void *)&length : message.next, size);
        }
        copy->bytes += size;
        return;
    }
    /* The way to the strings has the same number in all three. */
    struct wire_field field;
    while (wire_read_field(&message, &field)) {
        if (field.number == FEATURE_BYTES) {
            copy_strings(field.value, depth - 1, copy);
        }
    }
}

uint64_t strings_bytes(struct wire message, bool has_steps)
{
    struct copy count = {0};
    copy_strings(message, has_steps ? STEPS_DEPTH : FEATURE_DEPTH, &count);
    return count.bytes;
}

static bool decode(struct buffer *stored, int depth, bool wants_lengths, struct error *error)
{
    const struct wire message = {stored->data, stored->data + stored->size};
    struct copy count = {.wants_lengths = wants_lengths};
    copy_strings(message, depth, &count);
    struct buffer decoded;
    if (!buffer_create(&decoded, stored->ledger, count.bytes, error)) {
        return false;
    }
    copy_strings(message, depth, &(struct copy){wants_lengths, .target = decoded.data});
    buffer_replace(stored, &decoded);
    return true;
}

bool codec_listed_strings(const struct encoding *encoding, struct payload *payload,
                          struct error *error)
{
    return decode(&payload->buffer, FEATURE_DEPTH, false, error);
}

bool codec_listed_lengths(const struct encoding *encoding, struct payload *payload,
                          struct error *error)
{
    return decode(&payload->buffer, FEATURE_DEPTH, true, error);
}

bool codec_step_strings(const struct encoding *encoding, struct payload *payload,
                        struct error *error)
{
    return decode(&payload->buffer, STEPS_DEPTH, false, error);
}

bool codec_step_lengths(const struct encoding *encoding, struct payload *payload,
                        struct error *error)
{
    return decode(&payload->buffer, STEPS_DEPTH, true, error);
}
