#include "base/size.h"
#include "daemon/codecs/filters.h"

#include <isa-l/crc.h>
#include <string.h>

static uint32_t checksum_of(uint8_t *data, uint64_t size)
{
    /* The library takes its length as an int. */
    uint32_t state = UINT32_MAX;
    for (uint64_t done = 0; done < size; done += GIB) {
        state = crc32_iscsi(data + done, (int)MIN(size - done, GIB), state);
    }
    return ~state;
}

bool filter_crc32c(const struct filter *filter, struct filtered *chunk, struct error *error)
{
    uint32_t stored = 0;
    if (chunk->size < sizeof stored) {
        return fail(error, ERROR_DATA, "the data is cut off before its CRC-32C; replace the file");
    }
    chunk->size -= sizeof stored;
    memcpy(&stored, chunk->data + chunk->size, sizeof stored);
    if (checksum_of(chunk->data, chunk->size) != stored) {
        return fail(error, ERROR_DATA, "the data does not match its CRC-32C; replace the file");
    }
    return true;
}
