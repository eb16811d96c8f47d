#include "daemon/codecs/framing.h"

#include "base/memory.h"
#include "base/size.h"

#include <lz4.h>
#include <zstd.h>

enum {
    /* Longer frames compress a little better, but a batch of them leaves much of a GPU idle. */
    LZ4_FRAME_BYTES = 4096,
    ZSTD_FRAME_BYTES = 16384,
    STREAM_BYTES_MAX = ZSTD_COMPRESSBOUND(ZSTD_FRAME_BYTES),
    STREAM_ALIGNMENT = 4,
    ZSTD_LEVEL = 1,
    /* Each set of filters is tried on so many of a chunk's frames. */
    TRIALS = 3,
};

struct framer {
    const struct framing *framing;
    const uint8_t *rows;
    uint32_t row_bytes;
    uint32_t frame_count;
    ZSTD_CCtx *zstd;
    uint8_t filtered[ZSTD_FRAME_BYTES];
    uint8_t stream[STREAM_BYTES_MAX];
};

struct framing framing_for(enum compressor compressor, uint64_t row_bytes, uint32_t element_bytes)
{
    uint64_t longest = compressor == COMPRESSOR_LZ4 ? LZ4_FRAME_BYTES : ZSTD_FRAME_BYTES;
    uint64_t even = divide_up(row_bytes, divide_up(row_bytes, longest));
    return (struct framing){compressor, (uint32_t)round_up(even, 16),
                            MIN(element_bytes, (uint32_t)sizeof(uint64_t))};
}

/* For each width, so that the compiler can use vectors of that type. */
#define DEFINE_FILTER(name, type)                                                           \
    static void name(uint8_t *restrict target, const uint8_t *restrict plain, size_t bytes, \
                     uint32_t filters)                                                      \
    {                                                                                       \
        const type *elements = (const type *)plain;                                         \
        const size_t count = bytes / sizeof(type);                                          \
        type steps[ZSTD_FRAME_BYTES / sizeof(type)];                                        \
        if (filters & FRAME_DELTA) {                                                        \
            steps[0] = elements[0];                                                         \
            for (size_t index = 1; index < count; index++) {                                \
                steps[index] = (type)(elements[index] - elements[index - 1]);               \
            }                                                                               \
            elements = steps;                                                               \
        }                                                                                   \
        for (size_t byte = 0; byte < sizeof(type); byte++) {                                \
            for (size_t index = 0; index < count; index++) {                                \
                target[byte * count + index] = (uint8_t)(elements[index] >> 8 * byte);      \
            }                                                                               \
        }                                                                                   \
    }

DEFINE_FILTER(filter_bytes, uint8_t)
DEFINE_FILTER(filter_halves, uint16_t)
DEFINE_FILTER(filter_words, uint32_t)
DEFINE_FILTER(filter_doubles, uint64_t)

/* Leaves a frame's stream in the framer, and returns its size, or 0 for want of memory. */
static size_t compress_frame(struct framer *framer, uint32_t index, uint32_t filters)
{
    const struct framing *framing = framer->framing;
    const uint32_t in_row = frames_in(framing, framer->row_bytes);
    const uint32_t bytes = frame_plain_bytes(framing, framer->row_bytes, index % in_row);
    const uint8_t *source = framer->rows + (size_t)(index / in_row) * framer->row_bytes +
                            (size_t)(index % in_row) * framing->frame_bytes;
    if (filters) {
        static void (*const by_width[])(uint8_t *, const uint8_t *, size_t, uint32_t) = {
            [1] = filter_bytes, [2] = filter_halves, [4] = filter_words, [8] = filter_doubles};
        by_width[framing->element_bytes](framer->filtered, source, bytes, filters);
        source = framer->filtered;
    }
    if (framing->compressor == COMPRESSOR_LZ4) {
        return (size_t)LZ4_compress_default((const char *)source, (char *)framer->stream,
                                            (int)bytes, STREAM_BYTES_MAX);
    }
    size_t size = ZSTD_compressCCtx(framer->zstd, framer->stream, STREAM_BYTES_MAX, source, bytes,
                                    ZSTD_LEVEL);
    return ZSTD_isError(size) ? 0 : size;
}

static uint16_t choose_filters(struct framer *framer)
{
    static const uint16_t choices[] = {0, FRAME_SHUFFLE, FRAME_SHUFFLE | FRAME_DELTA};
    uint16_t best = 0;
    size_t least = SIZE_MAX;
    for (size_t choice = 0; choice < COUNT_OF(choices); choice++) {
        size_t bytes = 0;
        for (uint32_t trial = 0; trial < TRIALS; trial++) {
            uint32_t index = framer->frame_count * (2 * trial + 1) / (2 * TRIALS);
            bytes += compress_frame(framer, index, choices[choice]);
        }
        best = bytes < least ? choices[choice] : best;
        least = MIN(least, bytes);
    }
    return best;
}

/* `framed` is as large as the rows. False if they do not compress enough. */
static bool write_frames(struct framer *framer, struct buffer *framed)
{
    const uint16_t filters = choose_filters(framer);
    struct frame *frames = (struct frame *)framed->data;
    uint64_t used = framer->frame_count * sizeof *frames;
    for (uint32_t index = 0; index < framer->frame_count; index++) {
        const size_t bytes = compress_frame(framer, index, filters);
        const uint64_t padded = round_up(bytes, STREAM_ALIGNMENT);
        if (!bytes || !framing_is_worthwhile(used + padded, framed->size)) {
            return false;
        }
        frames[index] =
            (struct frame){(uint32_t)(used - index * sizeof *frames), (uint16_t)bytes, filters};
        memcpy(framed->data + used, framer->stream, bytes);
        memset(framed->data + used + bytes, 0, padded - bytes);
        used += padded;
    }
    framed->size = used;
    return true;
}

bool framing_compress(const struct framing *framing, const struct buffer *rows, uint32_t row_bytes,
                      struct buffer *framed, struct error *error)
{
    struct framer framer = {
        .framing = framing,
        .rows = rows->data,
        .row_bytes = row_bytes,
        .frame_count = (uint32_t)(rows->size / row_bytes) * frames_in(framing, row_bytes),
        .zstd = framing->compressor == COMPRESSOR_ZSTD ? ZSTD_createCCtx() : NULL,
    };
    bool has_memory = (framer.zstd || framing->compressor != COMPRESSOR_ZSTD ||
                       fail(error, ERROR_MEMORY, "out of memory")) &&
                      buffer_create(framed, rows->ledger, rows->size, error);
    if (has_memory && !write_frames(&framer, framed)) {
        buffer_destroy(framed);
    }
    ZSTD_freeCCtx(framer.zstd);
    return has_memory;
}
