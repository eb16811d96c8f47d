/* Decodes a payload that is all in memory, inflating it first if it is packed. */
#pragma once

#include "base/size.h"
#include "daemon/codecs/inflate.h"

#include <string.h>

struct transfusion {
    const struct buffer *source;
    uint64_t taken;
    struct buffer target;
    uint64_t given;
};

/* In pieces of an odd size, so that members and headers straddle them. */
static inline bool take_stored(void *context, uint8_t *target, size_t *size, struct error *failure)
{
    struct transfusion *transfusion = context;
    *size = MIN(MIN(*size, 7), transfusion->source->size - transfusion->taken);
    memcpy(target, transfusion->source->data + transfusion->taken, *size);
    transfusion->taken += *size;
    return true;
}

static inline bool give_kept(void *context, const uint8_t *data, size_t size, struct error *failure)
{
    struct transfusion *transfusion = context;
    memcpy(transfusion->target.data + transfusion->given, data, size);
    transfusion->given += size;
    return true;
}

static inline bool decode_whole(const struct encoding *encoding, struct payload *whole,
                                struct error *failure)
{
    if (encoding->packing) {
        struct transfusion transfusion = {.source = &whole->buffer};
        const struct inflate_ends ends = {take_stored, give_kept, &transfusion};
        if (!buffer_create(&transfusion.target, whole->buffer.ledger, encoding->kept_bytes,
                           failure)) {
            return false;
        }
        bool inflated = inflate_stream(encoding, &ends, failure);
        buffer_replace(&whole->buffer, &transfusion.target);
        if (!inflated) {
            return false;
        }
    }
    return encoding_decode(encoding, whole, failure);
}
