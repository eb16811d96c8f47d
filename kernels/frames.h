/*
 * The compressed form of rows in a GPU's cache. A GPU gets its speed from decoding thousands of
 * streams at once, and a shuffled batch wants single rows, so each row is cut into small frames
 * that are compressed apart. A chunk is a `struct frame` for each, row by row, and then their
 * streams.
 */
#pragma once

#include "kernels/portable.h"

enum compressor {
    COMPRESSOR_NONE,
    COMPRESSOR_LZ4,
    COMPRESSOR_ZSTD,
    COMPRESSOR_COUNT,
};

/* What was done to a frame's elements before it was compressed, in this order. */
enum {
    FRAME_DELTA = 1,   /* the bits of each, as an integer, less those of the one before */
    FRAME_SHUFFLE = 2, /* all their first bytes, then all their second bytes, and so on */
};

struct frame {
    uint32_t offset; /* of its stream, from this struct; a multiple of four */
    uint16_t bytes;
    uint16_t filters;
};

struct framing {
    enum compressor compressor;
    uint32_t frame_bytes; /* before compression, a multiple of 16; a row's last may have fewer */
    uint32_t element_bytes;
};

struct frames_job {
    const struct frame *frames;
    uint8_t *target; /* aligned as a gather_job's is */
    uint32_t bytes;
    uint32_t first_place; /* the frames of the jobs before this one */
};

/* What the jobs of one launch have in common. The arrays are scratch, with a place for each frame.
 */
struct expansion {
    struct framing framing;
    uint32_t frame_count;
    uint32_t largest_frame_count; /* of any job */
    uint8_t *filtered;

    /* As nvCOMP takes them. */
    const void **streams;
    size_t *stream_bytes;
    void **targets;
    size_t *target_bytes;
    size_t *made_bytes;
    int32_t *statuses;
    void *workspace;
    size_t workspace_bytes;
};

KERNEL_INLINE uint32_t frames_in(const struct framing *framing, uint32_t bytes)
{
    return (bytes + framing->frame_bytes - 1) / framing->frame_bytes;
}

KERNEL_INLINE uint32_t frame_plain_bytes(const struct framing *framing, uint32_t bytes,
                                         uint32_t frame)
{
    uint32_t left = bytes - frame * framing->frame_bytes;
    return left < framing->frame_bytes ? left : framing->frame_bytes;
}

KERNEL_INLINE void frame_list(const struct expansion *expansion, const struct frames_job *job,
                              uint32_t index)
{
    const struct frame *frame = &job->frames[index];
    size_t place = job->first_place + index;
    expansion->streams[place] = (const uint8_t *)frame + frame->offset;
    expansion->stream_bytes[place] = frame->bytes;
    expansion->targets[place] = expansion->filtered + place * expansion->framing.frame_bytes;
    expansion->target_bytes[place] = frame_plain_bytes(&expansion->framing, job->bytes, index);
}

/* We wrote the stream, so only damage to the GPU's memory can make this false. */
KERNEL_INLINE bool frame_is_whole(const struct expansion *expansion, size_t place)
{
    return !expansion->statuses[place] &&
           expansion->made_bytes[place] == expansion->target_bytes[place];
}

/* One of a decompressed frame's `count` elements, unshuffled. */
KERNEL_INLINE uint64_t frame_element(const uint8_t *filtered, uint32_t filters, uint32_t count,
                                     uint32_t width, uint32_t index)
{
    uint32_t first = filters & FRAME_SHUFFLE ? index : index * width;
    uint32_t stride = filters & FRAME_SHUFFLE ? count : 1;
    uint64_t element = 0;
    UNROLL
    for (uint32_t byte = 0; byte < width; byte++) {
        element |= (uint64_t)filtered[first + byte * stride] << 8 * byte;
    }
    return element;
}
