#include "daemon/formats/shards/string_steps.h"

#include "daemon/codecs/feature.h"

#include <string.h>

/* FeatureList's only field. */
enum {
    LIST_STEP = 1
};

/* Gives the bytes that it writes to `target`, or would if that is NULL. */
static uint64_t copy_steps(struct wire message, bool wants_lengths, uint8_t *target)
{
    uint64_t bytes = 0;
    struct wire_field field;
    struct feature step;
    while (wire_read_field(&message, &field)) {
        if (field.number != LIST_STEP || !feature_read(field.value, &step, NULL)) {
            continue;
        }
        const uint64_t length = wire_size(step.string);
        const uint64_t size = wants_lengths ? sizeof length : length;
        if (target) {
            memcpy(target + bytes, wants_lengths ? (const void *)&length : step.string.next, size);
        }
        bytes += size;
    }
    return bytes;
}

uint64_t string_steps_bytes(struct wire message)
{
    return copy_steps(message, false, NULL);
}

static bool decode(struct buffer *stored, bool wants_lengths, struct error *error)
{
    const struct wire message = {stored->data, stored->data + stored->size};
    struct buffer decoded;
    if (!buffer_create(&decoded, stored->ledger, copy_steps(message, wants_lengths, NULL), error)) {
        return false;
    }
    copy_steps(message, wants_lengths, decoded.data);
    buffer_replace(stored, &decoded);
    return true;
}

bool codec_step_strings(const struct encoding *encoding, struct payload *payload,
                        struct error *error)
{
    return decode(&payload->buffer, false, error);
}

bool codec_step_lengths(const struct encoding *encoding, struct payload *payload,
                        struct error *error)
{
    return decode(&payload->buffer, true, error);
}
