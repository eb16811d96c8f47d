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

    int32_t own_row = half_height ? y / 2 : y;
    int32_t last_row = ((int32_t)picture->height - 1) / 2;
    int32_t near_row = half_height ? lesser(greater(own_row + (y & 1 ? 1 : -1), 0), last_row) : y;
    int32_t column = half_width ? x / 2 : x;
    const uint8_t *own = jpeg_sample(job, component, column, own_row);
    const uint8_t *near = jpeg_sample(job, component, column, near_row);
    if (!half_width) {
        UNROLL
        for (int32_t index = 0; index < 4; index++) {
            chroma[index] = (3 * own[index] + near[index] + 1 + (y & 1)) >> 2;
        }
        return;
    }

    /* The two columns under these pixels and one on each side, each four times its value. */
    int32_t last_column = ((int32_t)picture->width - 1) / 2;
    int32_t columns[4];
    UNROLL
    for (int32_t index = 0; index < 4; index++) {
        int32_t offset = lesser(greater(column + index - 1, 0), last_column) - column;
        columns[index] = 3 * own[offset] + near[offset];
    }
    int32_t even_rounding = half_height ? 8 : 4;
    int32_t odd_rounding = half_height ? 7 : 8;
    chroma[0] = (3 * columns[1] + columns[0] + even_rounding) >> 4;
    chroma[1] = (3 * columns[1] + columns[2] + odd_rounding) >> 4;
    chroma[2] = (3 * columns[2] + columns[1] + even_rounding) >> 4;
    chroma[3] = (3 * columns[2] + columns[3] + odd_rounding) >> 4;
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
