#include "daemon/codecs/filters.h"

#include <limits.h>
#include <lz4.h>
#include <string.h>

bool filter_lz4(const struct filter *filter, struct filtered *chunk, struct error *error)
{
    uint32_t size = 0;
    if (chunk->size <= sizeof size || chunk->size > INT_MAX) {
        filter_report_damage("LZ4", error);
        return false;
    }
    memcpy(&size, chunk->data, sizeof size);
    if (size > filtered_limit(chunk) || size > LZ4_MAX_INPUT_SIZE) {
        filter_report_excess("LZ4", chunk, error);
        return false;
    }
    struct buffer plain;
    if (!buffer_create(&plain, chunk->ledger, size, error)) {
        return false;
    }
    if (LZ4_decompress_safe((const char *)chunk->data + sizeof size, (char *)plain.data,
                            (int)(chunk->size - sizeof size), (int)size) != (int)size) {
        buffer_destroy(&plain);
        filter_report_damage("LZ4", error);
        return false;
    }
    filtered_replace(chunk, &plain);
    return true;
}
