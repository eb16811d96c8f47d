/*
 * The plain size in 8 bytes and a block's in 4, and then each block after its stored size in 4, all
 * big-endian. A block that would not shrink is stored as it is.
 */
#include "base/size.h"
#include "daemon/codecs/hdf5_filters.h"

#include <lz4.h>
#include <string.h>

struct cursor {
    const uint8_t *next;
    uint64_t left;
};

static bool take_number(struct cursor *cursor, uint32_t bytes, uint64_t *number)
{
    if (cursor->left < bytes) {
        return false;
    }
    cursor->left -= bytes;
    *number = 0;
    for (uint32_t index = 0; index < bytes; index++) {
        *number = *number << 8 | *cursor->next++;
    }
    return true;
}

static bool take_block(struct cursor *cursor, uint8_t *target, uint64_t size)
{
    uint64_t stored = 0;
    if (!take_number(cursor, 4, &stored) || stored > cursor->left ||
        MAX(stored, size) > LZ4_MAX_INPUT_SIZE) {
        return false;
    }
    const char *block = (const char *)cursor->next;
    cursor->next += stored;
    cursor->left -= stored;
    if (stored == size) {
        memcpy(target, block, size);
        return true;
    }
    return LZ4_decompress_safe(block, (char *)target, (int)stored, (int)size) == (int)size;
}

bool filter_lz4_blocks(const struct filter *filter, struct filtered *chunk, struct error *error)
{
    struct cursor cursor = {chunk->data, chunk->size};
    uint64_t size = 0;
    uint64_t block_size = 0;
    if (!take_number(&cursor, 8, &size) || !take_number(&cursor, 4, &block_size) || !block_size) {
        filter_report_damage("LZ4", error);
        return false;
    }
    if (size > filtered_limit(chunk)) {
        filter_report_excess("LZ4", chunk, error);
        return false;
    }
    struct buffer plain;
    if (!buffer_create(&plain, chunk->ledger, size, error)) {
        return false;
    }
    for (uint64_t done = 0; done < size; done += block_size) {
        if (!take_block(&cursor, plain.data + done, MIN(block_size, size - done))) {
            buffer_destroy(&plain);
            filter_report_damage("LZ4", error);
            return false;
        }
    }
    filtered_replace(chunk, &plain);
    return true;
}
