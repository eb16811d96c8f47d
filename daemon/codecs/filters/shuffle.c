/*
 * A shuffled chunk has the first bytes of all its elements, then all the second bytes, and so on.
 */
#include "daemon/codecs/filters.h"

#include <string.h>

static inline void interleave(uint8_t *restrict target, const uint8_t *restrict planes,
                              uint64_t count, uint32_t width)
{
    for (uint64_t element = 0; element < count; element++) {
        for (uint32_t plane = 0; plane < width; plane++) {
            target[element * width + plane] = planes[plane * count + element];
        }
    }
}

bool filter_shuffle(const struct filter *filter, struct filtered *chunk, struct error *error)
{
    const uint32_t width = filter->element_bytes;
    if (width <= 1) {
        return true;
    }
    struct buffer plain;
    if (!buffer_create(&plain, chunk->ledger, chunk->size, error)) {
        return false;
    }
    /* The compiler makes vector code only for a width that it knows. */
    const uint64_t count = chunk->size / width;
    if (width == 2) {
        interleave(plain.data, chunk->data, count, 2);
    } else if (width == 4) {
        interleave(plain.data, chunk->data, count, 4);
    } else if (width == 8) {
        interleave(plain.data, chunk->data, count, 8);
    } else {
        interleave(plain.data, chunk->data, count, width);
    }
    memcpy(plain.data + count * width, chunk->data + count * width, chunk->size % width);
    filtered_replace(chunk, &plain);
    return true;
}
