/*
 * How a GPU lays out and reads a job's planes. Each block's 64 samples lie together, so that the
 * thread that decodes it writes whole sectors; row by row, four times as much went to memory.
 */
#pragma once

#include "kernels/jpeg_colour.h"

KERNEL_INLINE int32_t jpeg_row_offset(int32_t pitch, int32_t y)
{
    return (y & ~7) * pitch + (y & 7) * 8;
}

KERNEL_INLINE int32_t jpeg_column_offset(int32_t x)
{
    return (x & ~7) * 8 + (x & 7);
}

/* What reading takes, worked out once. Places count from the corner of the job's runs. */
struct jpeg_planes {
    const uint8_t *samples[3];
    int32_t luma_pitch;
    int32_t chroma_pitch;
    int32_t left; /* of the area */
    int32_t top;
    int32_t last_column; /* of halved chroma */
    int32_t last_row;
    struct picture picture;
};

KERNEL_INLINE struct jpeg_planes jpeg_planes_of(const struct jpeg_job *job)
{
    const struct picture *picture = &job->picture;
    int32_t left = job->runs.x * JPEG_RUN_MCUS * 8 * picture->luma_across;
    int32_t top = job->runs.y * 8 * picture->luma_down;
    struct jpeg_planes planes;
    for (int32_t component = 0; component < 3; component++) {
        planes.samples[component] =
            job->planes + jpeg_plane_offset(job, lesser(component, picture->components));
    }
    planes.luma_pitch = jpeg_plane_pitch(job, 0);
    planes.chroma_pitch = jpeg_plane_pitch(job, 1);
    planes.left = job->area.x - left;
    planes.top = job->area.y - top;
    planes.last_column = ((int32_t)picture->width - 1 - left) / 2;
    planes.last_row = ((int32_t)picture->height - 1 - top) / 2;
    planes.picture = *picture;
    return planes;
}

/* Eight samples, or four, from a place that is a multiple of that. */
KERNEL_INLINE void jpeg_load_samples(const uint8_t *samples, int32_t count, int32_t *values)
{
    uint64_t bytes = count == 8 ? LOAD_CONSTANT((const uint64_t *)samples)
                                : LOAD_CONSTANT((const uint32_t *)samples);
    UNROLL
    for (int32_t index = 0; index < count; index++) {
        values[index] = byte_of((uint32_t)(bytes >> index / 4 * 32), index % 4);
    }
}

KERNEL_INLINE void jpeg_chroma_of_half_height(const uint8_t *own_row, const uint8_t *near_row,
                                              int32_t x, int32_t y, int32_t chroma[8])
{
    int32_t near[8];
    jpeg_load_samples(own_row + jpeg_column_offset(x), 8, chroma);
    jpeg_load_samples(near_row + jpeg_column_offset(x), 8, near);
    UNROLL
    for (int32_t index = 0; index < 8; index++) {
        chroma[index] = chroma_at_full_width(chroma_down(chroma[index], near[index]), y);
    }
}

KERNEL_INLINE void jpeg_chroma_of_half_width(const struct jpeg_planes *planes,
                                             const uint8_t *own_row, const uint8_t *near_row,
                                             int32_t x, int32_t chroma[8])
{
    /* The four columns under these pixels, and one on each side. */
    int32_t first = x / 2;
    int32_t left = jpeg_column_offset(greater(first - 1, 0));
    int32_t right = jpeg_column_offset(lesser(first + 4, planes->last_column));
    int32_t own[6] = {LOAD_CONSTANT(own_row + left), 0, 0, 0, 0, LOAD_CONSTANT(own_row + right)};
    int32_t near[6] = {LOAD_CONSTANT(near_row + left), 0, 0, 0, 0, LOAD_CONSTANT(near_row + right)};
    jpeg_load_samples(own_row + jpeg_column_offset(first), 4, own + 1);
    jpeg_load_samples(near_row + jpeg_column_offset(first), 4, near + 1);

    bool half_height = planes->picture.luma_down == 2;
    UNROLL
    for (int32_t index = 0; index < 4; index++) {
        int32_t before = chroma_down(own[index], near[index]);
        int32_t column = chroma_down(own[index + 1], near[index + 1]);
        int32_t after = chroma_down(own[index + 2], near[index + 2]);
        after = first + index < planes->last_column ? after : column;
        chroma[2 * index] = chroma_at_half_width(column, before, half_height, false);
        chroma[2 * index + 1] = chroma_at_half_width(column, after, half_height, true);
    }
}

KERNEL_INLINE void jpeg_make_pixels(const uint8_t *luma_samples, const int32_t blue[8],
                                    const int32_t red[8], uint32_t pixels[8])
{
    int32_t luma[8];
    jpeg_load_samples(luma_samples, 8, luma);
    UNROLL
    for (int32_t index = 0; index < 8; index++) {
        pixels[index] = jpeg_pixel(luma[index], blue[index], red[index]);
    }
}

/*
 * The eight pixels from (x, y) of the job's area, where `x` is a multiple of 8. Each branch has all
 * of its loads, so that they are in flight together.
 */
KERNEL_INLINE void jpeg_eight_pixels(const struct jpeg_planes *planes, int32_t x, int32_t y,
                                     uint32_t pixels[8])
{
    x += planes->left;
    y += planes->top;
    const struct picture *picture = &planes->picture;
    int32_t offset = jpeg_row_offset(planes->luma_pitch, y) + jpeg_column_offset(x);
    const uint8_t *luma = planes->samples[0] + offset;
    int32_t blue[8] = {128, 128, 128, 128, 128, 128, 128, 128};
    int32_t red[8] = {128, 128, 128, 128, 128, 128, 128, 128};
    if (picture->components == 1) {
        jpeg_make_pixels(luma, blue, red, pixels);
        return;
    }
    if (picture->luma_across == 1 && picture->luma_down == 1) {
        jpeg_load_samples(planes->samples[1] + offset, 8, blue);
        jpeg_load_samples(planes->samples[2] + offset, 8, red);
        jpeg_make_pixels(luma, blue, red, pixels);
        return;
    }

    bool half_height = picture->luma_down == 2;
    int32_t own = jpeg_row_offset(planes->chroma_pitch, half_height ? y / 2 : y);
    int32_t near = jpeg_row_offset(planes->chroma_pitch,
                                   half_height ? chroma_near_row(y, planes->last_row) : y);
    const uint8_t *blues = planes->samples[1];
    const uint8_t *reds = planes->samples[2];
    if (picture->luma_across == 1) {
        jpeg_chroma_of_half_height(blues + own, blues + near, x, y, blue);
        jpeg_chroma_of_half_height(reds + own, reds + near, x, y, red);
        jpeg_make_pixels(luma, blue, red, pixels);
        return;
    }
    jpeg_chroma_of_half_width(planes, blues + own, blues + near, x, blue);
    jpeg_chroma_of_half_width(planes, reds + own, reds + near, x, red);
    jpeg_make_pixels(luma, blue, red, pixels);
}
