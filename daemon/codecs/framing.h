/* Compresses rows into the form that kernels/frames.h describes. */
#pragma once

#include "daemon/core/buffer.h"
#include "kernels/frames.h"

struct framing framing_for(enum compressor compressor, uint64_t row_bytes, uint32_t element_bytes);

/* For `rows` of less than 2 GiB. Leaves `framed` zeroed if it would save too little. */
MUST_CHECK bool framing_compress(const struct framing *framing, const struct buffer *rows,
                                 uint32_t row_bytes, struct buffer *framed, struct error *error);

/* Whether so few bytes in place of so many are worth decompressing for each batch. */
static inline bool framing_is_worthwhile(uint64_t framed_bytes, uint64_t plain_bytes)
{
    return framed_bytes <= plain_bytes - plain_bytes / 4;
}
