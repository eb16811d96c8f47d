/* Turns big-endian elements little-endian. */
#include "daemon/codecs/codec.h"

#include <byteswap.h>

static void swap_16(uint16_t *words, uint64_t count)
{
    for (uint64_t index = 0; index < count; index++) {
        words[index] = bswap_16(words[index]);
    }
}

static void swap_32(uint32_t *words, uint64_t count)
{
    for (uint64_t index = 0; index < count; index++) {
        words[index] = bswap_32(words[index]);
    }
}

static void swap_64(uint64_t *words, uint64_t count)
{
    for (uint64_t index = 0; index < count; index++) {
        words[index] = bswap_64(words[index]);
    }
}

bool codec_byte_swap(const struct encoding *encoding, struct payload *payload, struct error *error)
{
    (void)error;
    /* A complex number is two floats, and the real one stays first. */
    const struct dtype_traits *type = &dtypes[encoding_stored_type(encoding)];
    uint32_t word_bytes = type->kind == KIND_COMPLEX ? type->size / 2 : type->size;

    void *words = payload->buffer.data;
    uint64_t count = payload->buffer.size / word_bytes;
    if (word_bytes == 2) {
        swap_16(words, count);
    } else if (word_bytes == 4) {
        swap_32(words, count);
    } else if (word_bytes == 8) {
        swap_64(words, count);
    }
    return true;
}
