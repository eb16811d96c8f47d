/*
 * From a job's planes to pixels, four at a time. Chroma is interpolated and converted with the
 * weights and rounding that make the results equal to libjpeg-turbo's.
 */
#pragma once

#include "kernels/jpeg_index.h"

/* libjpeg-turbo does not interpolate the chroma of narrower images, so they are not indexed. */
enum {
    JPEG_WIDTH_MIN = 5
};

/* Sample (x, y) of a component, counted from the image's corner. */
KERNEL_INLINE const uint8_t *jpeg_sample(const struct jpeg_job *job, int32_t component, int32_t x,
                                         int32_t y)
{
    int32_t left = job->runs.x * JPEG_RUN_MCUS * 8 * (component ? 1 : job->picture.luma_across);
    int32_t top = job->runs.y * 8 * (component ? 1 : job->picture.luma_down);
    int32_t offset = (y - top) * jpeg_plane_pitch(job, component) + x - left;
    return job->planes + jpeg_plane_offset(job, component) + offset;
}

KERNEL_INLINE void jpeg_load_four(const uint8_t *samples, int32_t values[4])
{
    uint32_t word = *(const uint32_t *)samples;
    UNROLL
    for (int32_t index = 0; index < 4; index++) {
        values[index] = (int32_t)((word >> (8 * index)) & 255);
    }
}

/*
 * A subsampled value is three parts its own sample and one part the nearer neighbour, along each
 * halved axis. The rounding alternates, so that it has no bias.
 */
struct chroma_rows {
    const uint8_t *own;
    const uint8_t *near; /* the same, unless the height is halved */
};

/* Where the chroma of pixel (x, y) is. */
KERNEL_INLINE struct chroma_rows jpeg_chroma_rows(const struct jpeg_job *job, int32_t component,
                                                  int32_t x, int32_t y)
{
    const struct picture *picture = &job->picture;
    bool half_height = picture->luma_down == 2;
    int32_t own_row = half_height ? y / 2 : y;
    int32_t last_row = ((int32_t)picture->height - 1) / 2;
    int32_t near_row = half_height ? lesser(greater(own_row + (y & 1 ? 1 : -1), 0), last_row) : y;
    int32_t column = picture->luma_across == 2 ? x / 2 : x;

    struct chroma_rows rows;
    rows.own = jpeg_sample(job, component, column, own_row);
    rows.near = jpeg_sample(job, component, column, near_row);
    return rows;
}

/* Four times its value. */
KERNEL_INLINE int32_t chroma_column(struct chroma_rows rows, int32_t offset)
{
    return 3 * rows.own[offset] + rows.near[offset];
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

KERNEL_INLINE void jpeg_chroma(const struct jpeg_job *job, int32_t component, int32_t x, int32_t y,
                               int32_t chroma[4])
{
    const struct picture *picture = &job->picture;
    bool half_width = picture->luma_across == 2;
    bool half_height = picture->luma_down == 2;
    if (!half_width && !half_height) {
        jpeg_load_four(jpeg_sample(job, component, x, y), chroma);
        return;
    }
    const struct chroma_rows rows = jpeg_chroma_rows(job, component, x, y);
    if (!half_width) {
        UNROLL
        for (int32_t index = 0; index < 4; index++) {
            chroma[index] = chroma_at_full_width(chroma_column(rows, index), y);
        }
        return;
    }

    /* The two columns under these pixels and one on each side. */
    int32_t first = x / 2;
    int32_t last = ((int32_t)picture->width - 1) / 2;
    int32_t columns[4];
    UNROLL
    for (int32_t index = 0; index < 4; index++) {
        columns[index] = chroma_column(rows, lesser(greater(first + index - 1, 0), last) - first);
    }
    chroma[0] = chroma_at_half_width(columns[1], columns[0], half_height, false);
    chroma[1] = chroma_at_half_width(columns[1], columns[2], half_height, true);
    chroma[2] = chroma_at_half_width(columns[2], columns[1], half_height, false);
    chroma[3] = chroma_at_half_width(columns[2], columns[3], half_height, true);
}

/* JFIF's conversion, in 16 fractional bits. */
KERNEL_INLINE uint32_t jpeg_pixel(int32_t luma, int32_t blue, int32_t red)
{
    const int32_t half = 1 << 15;
    blue -= 128;
    red -= 128;
    return clamp_to_byte(luma + ((91881 * red + half) >> 16)) |
           clamp_to_byte(luma + ((half - 22554 * blue - 46802 * red) >> 16)) << 8 |
           clamp_to_byte(luma + ((116130 * blue + half) >> 16)) << 16;
}

/* The four pixels from (x, y) of the job's area. `x` is a multiple of 4. */
KERNEL_INLINE void jpeg_four_pixels(const struct jpeg_job *job, int32_t x, int32_t y,
                                    uint32_t pixels[4])
{
    int32_t luma[4];
    int32_t blue[4] = {128, 128, 128, 128};
    int32_t red[4] = {128, 128, 128, 128};
    x += job->area.x;
    y += job->area.y;
    jpeg_load_four(jpeg_sample(job, 0, x, y), luma);
    if (job->picture.components == 3) {
        jpeg_chroma(job, 1, x, y, blue);
        jpeg_chroma(job, 2, x, y, red);
    }
    UNROLL
    for (int32_t index = 0; index < 4; index++) {
        pixels[index] = jpeg_pixel(luma[index], blue[index], red[index]);
    }
}
