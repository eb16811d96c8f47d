/*
 * From samples to pixels. Chroma is interpolated and converted with the weights
 * and rounding that make the results equal to libjpeg-turbo's.
 */
#pragma once

#include "kernels/jpeg_index.h"

/* libjpeg-turbo does not interpolate the chroma of narrower images, so they are not indexed. */
enum {
    JPEG_WIDTH_MIN = 5
};

/*
 * A subsampled value is three parts its own sample and one part the nearer neighbour, along each
 * halved axis. The rounding alternates, so that it has no bias.
 */
KERNEL_INLINE int32_t chroma_near_row(int32_t y, int32_t last_row)
{
    return within(y / 2 + (y & 1 ? 1 : -1), 0, last_row);
}

/* Four times its value. Where the height is not halved, a sample is its own neighbour. */
KERNEL_INLINE int32_t chroma_down(int32_t own, int32_t near)
{
    return 3 * own + near;
}

KERNEL_INLINE int32_t chroma_at_full_width(int32_t column, int32_t y)
{
    return (column + 1 + (y & 1)) >> 2;
}

KERNEL_INLINE int32_t chroma_at_half_width(int32_t own, int32_t near, bool half_height, bool is_odd)
{
    int32_t even_rounding = half_height ? 8 : 4;
    int32_t odd_rounding = half_height ? 7 : 8;
    return (3 * own + near + (is_odd ? odd_rounding : even_rounding)) >> 4;
}

/* JFIF's conversion, in 16 fractional bits. */
KERNEL_INLINE uint32_t jpeg_pixel(int32_t luma, int32_t blue, int32_t red)
{
    const int32_t half = 1 << 15;
    blue -= 128;
    red -= 128;
    return pack_bytes(luma + ((91881 * red + half) >> 16),
                      luma + ((half - 22554 * blue - 46802 * red) >> 16),
                      luma + ((116130 * blue + half) >> 16), 0);
}
