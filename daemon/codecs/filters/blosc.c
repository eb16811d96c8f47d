#include "daemon/codecs/filters.h"

#include <blosc.h>

bool filter_blosc(const struct filter *filter, struct filtered *chunk, struct error *error)
{
    size_t size = 0;
    if (blosc_cbuffer_validate(chunk->data, chunk->size, &size) < 0 || size == 0) {
        filter_report_damage("Blosc", error);
        return false;
    }
    if (size > filtered_limit(chunk)) {
        filter_report_excess("Blosc", chunk, error);
        return false;
    }
    struct buffer plain;
    if (!buffer_create(&plain, chunk->ledger, size, error)) {
        return false;
    }
    /* One thread, since many chunks are decoded at once. */
    if (blosc_decompress_ctx(chunk->data, plain.data, size, 1) != (int)size) {
        buffer_destroy(&plain);
        filter_report_damage("Blosc", error);
        return false;
    }
    filtered_replace(chunk, &plain);
    return true;
}
