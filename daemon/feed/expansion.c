#include "daemon/feed/expansion.h"

#include "base/size.h"

enum {
    ARRAYS = 6,
    ZSTD_WORKSPACE_TIMES = 4, /* what it makes */
};

static uint64_t array_bytes(const struct expansion *expansion)
{
    return round_up(expansion->frame_count * sizeof(size_t), 16);
}

static uint64_t filtered_bytes(const struct expansion *expansion)
{
    return (uint64_t)expansion->frame_count * expansion->framing.frame_bytes;
}

uint64_t expansion_likely_bytes(const struct expansion *expansion)
{
    uint64_t times = expansion->framing.compressor == COMPRESSOR_ZSTD ? ZSTD_WORKSPACE_TIMES : 0;
    return ARRAYS * array_bytes(expansion) + (1 + times) * filtered_bytes(expansion);
}

uint64_t expansion_bytes(const struct expansion *expansion)
{
    return ARRAYS * array_bytes(expansion) + filtered_bytes(expansion) +
           round_up(expansion->workspace_bytes, 16);
}

void expansion_place(struct expansion *expansion, uint8_t *scratch)
{
    const uint64_t step = array_bytes(expansion);
    expansion->streams = (const void **)scratch;
    expansion->stream_bytes = (size_t *)(scratch + step);
    expansion->targets = (void **)(scratch + 2 * step);
    expansion->target_bytes = (size_t *)(scratch + 3 * step);
    expansion->made_bytes = (size_t *)(scratch + 4 * step);
    expansion->statuses = (int32_t *)(scratch + 5 * step);
    expansion->filtered = scratch + ARRAYS * step;
    expansion->workspace = expansion->filtered + filtered_bytes(expansion);
}
