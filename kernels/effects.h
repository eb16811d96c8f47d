/*
 * An image's pixels are read in one of several ways, tinted, and converted. Each job has its own
 * effects. Its axes give only the source's window and the output's size. An image of more than
 * three channels, which has no tints, is taken three at a time.
 */
#pragma once

#include "kernels/remap.h"
#include "kernels/tints.h"

enum reading {
    READ_PLAIN,
    READ_WARPED,
    READ_BLURRED_ACROSS, /* not rounded, as the next pass goes on with it */
    READ_BLURRED_DOWN,
    READ_SHARPENED,
};

enum {
    TINTS_MAX = 8,
    BLUR_RADIUS_MAX = 63,
    NO_SURVEY = -1,
};

/* Output pixel (x, y) lies at `across` . (x, y, 1) and `down` . (x, y, 1) in the source. */
struct warp {
    float across[3];
    float down[3];
    enum interpolation interpolation;
};

struct blur {
    int32_t radius;
    float weights[BLUR_RADIUS_MAX + 1]; /* from the middle out */
};

struct effects {
    enum reading reading;
    int32_t tint_count;
    int32_t surveyed; /* which of the tints, or NO_SURVEY */
    struct tint tints[TINTS_MAX];
    union {
        struct warp warp;
        struct blur blur;
        float sharpness;
    };
};

/* Three channels from `channel` on, at one pixel of the output. */
struct spot {
    int32_t x;
    int32_t y;
    int32_t channel;
};

/* ---- Reading ---- */

KERNEL_INLINE int32_t pixel_offset(const struct render_job *job, int32_t x, int32_t y)
{
    return (job->y.start + y) * job->row_stride + (job->x.start + x) * job->pixel_stride;
}

/* Past the last channel, that one repeats. */
KERNEL_INLINE int32_t channel_at(const struct render *render, struct spot spot, int32_t index)
{
    return lesser(spot.channel + index, render->source_channels - 1);
}

KERNEL_INLINE void add_pixel(const struct render *render, const struct render_job *job,
                             struct spot spot, int32_t x, int32_t y, float weight,
                             struct colour *sum)
{
    UNROLL
    for (int32_t index = 0; index < 3; index++) {
        int32_t offset = pixel_offset(job, x, y) + channel_at(render, spot, index);
        sum->channels[index] +=
            product(weight, load_float(render->source_type, job->source, offset));
    }
}

KERNEL_INLINE struct colour read_at(const struct render *render, const struct render_job *job,
                                    struct spot spot, int32_t offset)
{
    struct colour colour;
    UNROLL
    for (int32_t index = 0; index < 3; index++) {
        int32_t channel = channel_at(render, spot, index);
        colour.channels[index] =
            offset == PADDING ? (float)fill_of(render, channel)
                              : load_float(render->source_type, job->source, offset + channel);
    }
    return colour;
}

KERNEL_INLINE struct colour round_colour(const struct render *render, struct colour colour)
{
    if (!is_integer(render->pixel_type)) {
        return colour;
    }
    UNROLL
    for (int32_t index = 0; index < 3; index++) {
        colour.channels[index] = rintf(keep_in_range(render->pixel_type, colour.channels[index]));
    }
    return colour;
}

/* Held to a little past the source's ends, so that it fits an integer. */
KERNEL_INLINE float warp_along(const float row[3], const struct axis *axis, struct spot spot)
{
    float place = product(row[0], (float)spot.x) + product(row[1], (float)spot.y) + row[2];
    return float_within(place, -2, (float)axis->length + 2);
}

KERNEL_INLINE bool is_inside(const struct render_job *job, int32_t x, int32_t y)
{
    return x >= 0 && x < job->x.length && y >= 0 && y < job->y.length;
}

KERNEL_INLINE int32_t nearest_offset(const struct render_job *job, const struct warp *warp,
                                     struct spot spot)
{
    int32_t x = (int32_t)rintf(warp_along(warp->across, &job->x, spot));
    int32_t y = (int32_t)rintf(warp_along(warp->down, &job->y, spot));
    return is_inside(job, x, y) ? pixel_offset(job, x, y) : PADDING;
}

/* As torchvision does it: against black, and then against the fill if there is one. */
KERNEL_INLINE struct colour read_bilinear(const struct render *render, const struct render_job *job,
                                          struct spot spot, float across, float down)
{
    struct colour sum = {{0, 0, 0}};
    float covered = 0;
    UNROLL
    for (int32_t corner = 0; corner < 4; corner++) {
        int32_t x = (int32_t)floorf(across) + corner % 2;
        int32_t y = (int32_t)floorf(down) + corner / 2;
        float weight = product(1 - fabsf(across - (float)x), 1 - fabsf(down - (float)y));
        if (is_inside(job, x, y)) {
            add_pixel(render, job, spot, x, y, weight, &sum);
            covered += weight;
        }
    }
    if (!render->fill) {
        return sum;
    }
    UNROLL
    for (int32_t index = 0; index < 3; index++) {
        float fill = (float)render->fill[channel_at(render, spot, index)];
        sum.channels[index] = product(sum.channels[index] - fill, covered) + fill;
    }
    return sum;
}

/* As Pillow does it, since torchvision leaves this one to Pillow. */
KERNEL_INLINE struct colour read_bicubic(const struct render *render, const struct render_job *job,
                                         struct spot spot, float across, float down)
{
    if (!is_inside(job, (int32_t)floorf(across + 0.5F), (int32_t)floorf(down + 0.5F))) {
        return read_at(render, job, spot, PADDING);
    }
    struct colour sum = {{0, 0, 0}};
    ROLLED
    for (int32_t tap = 0; tap < 16; tap++) {
        int32_t x = (int32_t)floorf(across) - 1 + tap % 4;
        int32_t y = (int32_t)floorf(down) - 1 + tap / 4;
        float weight =
            cubic_weight(fabsf(across - (float)x), -1) * cubic_weight(fabsf(down - (float)y), -1);
        add_pixel(render, job, spot, within(x, 0, job->x.length - 1),
                  within(y, 0, job->y.length - 1), weight, &sum);
    }
    return sum;
}

KERNEL_INLINE struct colour read_warped(const struct render *render, const struct render_job *job,
                                        const struct warp *warp, struct spot spot)
{
    if (warp->interpolation >= INTERPOLATE_NEAREST) {
        return read_at(render, job, spot, nearest_offset(job, warp, spot));
    }
    float across = warp_along(warp->across, &job->x, spot);
    float down = warp_along(warp->down, &job->y, spot);
    return round_colour(render, warp->interpolation == INTERPOLATE_BICUBIC
                                    ? read_bicubic(render, job, spot, across, down)
                                    : read_bilinear(render, job, spot, across, down));
}

KERNEL_INLINE void add_blur_tap(const struct render *render, const struct render_job *job,
                                bool is_across, struct spot spot, int32_t tap, float weight,
                                struct colour *sum)
{
    int32_t x = is_across ? fold(BORDER_REFLECT, spot.x + tap, job->x.length) : spot.x;
    int32_t y = is_across ? spot.y : fold(BORDER_REFLECT, spot.y + tap, job->y.length);
    add_pixel(render, job, spot, x, y, weight, sum);
}

KERNEL_INLINE struct colour read_blurred(const struct render *render, const struct render_job *job,
                                         const struct blur *blur, bool is_across, struct spot spot)
{
    struct colour sum = {{0, 0, 0}};
    for (int32_t tap = -blur->radius; tap <= blur->radius; tap++) {
        add_blur_tap(render, job, is_across, spot, tap, blur->weights[greater(tap, -tap)], &sum);
    }
    return is_across ? sum : round_colour(render, sum);
}

/* Away from the image smoothed. Its outermost pixels stay. */
KERNEL_INLINE struct colour read_sharpened(const struct render *render,
                                           const struct render_job *job, float sharpness,
                                           struct spot spot)
{
    struct colour own = read_at(render, job, spot, pixel_offset(job, spot.x, spot.y));
    if (!is_inside(job, spot.x - 1, spot.y - 1) || !is_inside(job, spot.x + 1, spot.y + 1)) {
        return own;
    }
    struct colour smooth = {{0, 0, 0}};
    UNROLL
    for (int32_t tap = 0; tap < 9; tap++) {
        add_pixel(render, job, spot, spot.x - 1 + tap % 3, spot.y - 1 + tap / 3,
                  tap == 4 ? 5.0F / 13 : 1.0F / 13, &smooth);
    }
    smooth = round_colour(render, smooth);
    UNROLL
    for (int32_t index = 0; index < 3; index++) {
        float softening = product(smooth.channels[index] - own.channels[index], 1 - sharpness);
        own.channels[index] = settle(render, own.channels[index] + softening);
    }
    return own;
}

KERNEL_INLINE struct colour read_as(enum reading reading, const struct render *render,
                                    const struct render_job *job, struct spot spot)
{
    switch (reading) {
    case READ_WARPED:
        return read_warped(render, job, &job->effects->warp, spot);
    case READ_BLURRED_ACROSS:
    case READ_BLURRED_DOWN:
        return read_blurred(render, job, &job->effects->blur, reading == READ_BLURRED_ACROSS, spot);
    case READ_SHARPENED:
        return read_sharpened(render, job, job->effects->sharpness, spot);
    default:
        return read_at(render, job, spot, pixel_offset(job, spot.x, spot.y));
    }
}

/* ---- Writing ---- */

KERNEL_INLINE void write_colour(const struct render *render, const struct render_job *job,
                                struct spot spot, struct colour colour)
{
    UNROLL
    for (int32_t index = 0; index < 3; index++) {
        int32_t channel = spot.channel + index;
        if (channel < render->channels) {
            store_float(render->target_type, job->target,
                        target_index(render, job, spot.y * job->x.size + spot.x, channel),
                        apply_affine(render, channel, colour.channels[index]));
        }
    }
}

/* Whether a float holds every value. Other types, as masks have, are only warped to the nearest. */
KERNEL_INLINE bool fits_float(enum dtype type)
{
    return type != DTYPE_UINT32 && type != DTYPE_UINT64 && type != DTYPE_INT32 &&
           type != DTYPE_INT64 && type != DTYPE_FLOAT64;
}

KERNEL_INLINE void warp_exactly(const struct render *render, const struct render_job *job,
                                struct spot spot)
{
    int32_t offset = job->effects->reading == READ_WARPED
                         ? nearest_offset(job, &job->effects->warp, spot)
                         : pixel_offset(job, spot.x, spot.y);
    for (int32_t channel = 0; channel < render->channels; channel++) {
        convert_element(render, job, join_offsets(offset, channel),
                        target_index(render, job, spot.y * job->x.size + spot.x, channel), channel);
    }
}
