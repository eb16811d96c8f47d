/* The arithmetic of resampling, and what all render_jobs end with: conversion, then layout. */
#pragma once

#include "kernels/element.h"
#include "kernels/launch.h"

struct colour {
    float channels[3];
};

KERNEL_INLINE bool axis_shows(const struct axis *axis, int32_t output)
{
    return output >= axis->visible_begin && output < axis->visible_end;
}

/* For an axis that is not stretched. */
KERNEL_INLINE int32_t axis_source(const struct axis *axis, int32_t output)
{
    return axis->start + axis->first + axis->step * output;
}

/* The pixel of so many that a place past their ends repeats. */
KERNEL_INLINE int32_t fold(enum border border, int32_t place, int32_t length)
{
    if (place >= 0 && place < length) {
        return place;
    }
    if (border == BORDER_EDGE || length == 1) {
        return within(place, 0, length - 1);
    }
    uint32_t last = (uint32_t)length - 1;
    uint32_t period = 2 * last + (border == BORDER_SYMMETRIC ? 2 : 0);
    uint32_t phase =
        (uint32_t)(place >= 0 ? place : -place - (border == BORDER_SYMMETRIC)) % period;
    return (int32_t)(phase <= last ? phase : period - phase - (border == BORDER_SYMMETRIC));
}

/*
 * The source pixels under one output pixel, counted from the axis's start. The filter widens
 * with the reduction and is cut off at the crop's edges, as Pillow's does.
 */
struct taps {
    int32_t begin;
    int32_t end;
    float centre;
    float slope;
};

KERNEL_INLINE struct taps axis_taps(const struct axis *axis, int32_t output)
{
    float reduction = (float)axis->length / (float)axis->scaled;
    float width = axis->interpolation == INTERPOLATE_ALIASED ? 1 : fmaxf(reduction, 1);
    float radius = axis->interpolation == INTERPOLATE_BICUBIC ? 2 * width : width;
    float centre = ((float)(axis->first + axis->step * output) + 0.5F) * reduction - 0.5F;

    struct taps taps;
    taps.centre = centre;
    taps.slope = 1 / width;
    taps.begin = greater((int32_t)floorf(centre - radius) + 1, 0);
    taps.end = axis_shows(axis, output) ? lesser((int32_t)ceilf(centre + radius), axis->length) : 0;
    return taps;
}

/* Source pixels, counted as taps are. */
struct reach {
    int32_t begin;
    int32_t end;
};

/* Those under some outputs, or under the nearest that is not padding. There is always one. */
KERNEL_INLINE struct reach axis_outputs_reach(const struct axis *axis, int32_t first, int32_t count)
{
    struct reach reach = {0, 1};
    int32_t last_shown = axis->visible_end - 1;
    if (axis->visible_begin <= last_shown) {
        const struct taps one = axis_taps(axis, within(first, axis->visible_begin, last_shown));
        const struct taps other =
            axis_taps(axis, within(first + count - 1, axis->visible_begin, last_shown));
        reach.begin = lesser(one.begin, other.begin);
        reach.end = greater(one.end, other.end);
    }
    return reach;
}

/* Bilinear. Weights are not normalised; divide by their sum. */
KERNEL_INLINE float tap_weight(const struct taps *taps, float position)
{
    return 1 - fabsf(position - taps->centre) * taps->slope;
}

/* Keys's, for a distance of up to 2. `slope` is the curve's at 1. */
KERNEL_INLINE float cubic_weight(float distance, float slope)
{
    return distance < 1 ? ((slope + 2) * distance - (slope + 3)) * distance * distance + 1
                        : (((distance - 5) * distance + 8) * distance - 4) * slope;
}

KERNEL_INLINE float tap_weight_by(enum interpolation interpolation, const struct taps *taps,
                                  float position)
{
    return interpolation == INTERPOLATE_BICUBIC
               ? cubic_weight(fabsf(position - taps->centre) * taps->slope, -0.5F)
               : tap_weight(taps, position);
}

/* What undoes the sum of the weights. Padding has no taps, and gets 0. */
KERNEL_INLINE float taps_normaliser(enum interpolation interpolation, const struct taps *taps)
{
    float sum = 0;
    ROLLED
    for (int32_t tap = taps->begin; tap < taps->end; tap++) {
        sum += tap_weight_by(interpolation, taps, (float)tap);
    }
    return sum > 0 ? 1 / sum : 0;
}

KERNEL_INLINE int32_t target_index(const struct render *render, const struct render_job *job,
                                   int32_t pixel, int32_t channel)
{
    return render->channels_first ? channel * job->x.size * job->y.size + pixel
                                  : pixel * render->channels + channel;
}

/* For a type of up to 16 bits. A bicubic filter overshoots. */
KERNEL_INLINE float keep_in_range(enum dtype type, float value)
{
    switch (type) {
    case DTYPE_UINT8:
        return float_within(value, 0, UINT8_MAX);
    case DTYPE_UINT16:
        return float_within(value, 0, UINT16_MAX);
    case DTYPE_INT8:
        return float_within(value, INT8_MIN, INT8_MAX);
    case DTYPE_INT16:
        return float_within(value, INT16_MIN, INT16_MAX);
    default:
        return value;
    }
}

/* Resizing keeps the type, so an integer image is rounded before anything else is done to it. */
KERNEL_INLINE float round_resampled(const struct render *render, float value)
{
    return is_integer(render->source_type) ? floorf(value + 0.5F) : value;
}

KERNEL_INLINE float apply_affine(const struct render *render, int32_t channel, float value)
{
    const struct affine *affine = render->affine;
    return affine ? (value - affine[channel].narrow_shift) * affine[channel].narrow_scale : value;
}

/* Writes one element of the output, given the resampled value that belongs there. */
KERNEL_INLINE void finish_resampled(const struct render *render, void *target, int32_t element,
                                    int32_t channel, float value)
{
    value = apply_affine(render, channel, round_resampled(render, value));
    store_float(render->target_type, target, element, value);
}
