/* The arithmetic of the remap and resample kernels: geometry, then conversion, then layout. */
#pragma once

#include "kernels/element.h"
#include "kernels/launch.h"

KERNEL_INLINE bool axis_shows(const struct axis *axis, int32_t output)
{
    return output >= axis->visible_begin && output < axis->visible_end;
}

/* For an axis that is not stretched. */
KERNEL_INLINE int32_t axis_source(const struct axis *axis, int32_t output)
{
    return axis->start + axis->first + axis->step * output;
}

/*
 * The source pixels under one output pixel, counted from the axis's start. The filter is a
 * triangle that widens with the reduction and is cut off at the crop's edges, as Pillow's is.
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
    float radius = fmaxf(reduction, 1);
    float centre = ((float)(axis->first + axis->step * output) + 0.5F) * reduction - 0.5F;

    struct taps taps;
    taps.centre = centre;
    taps.slope = 1 / radius;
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

/* Weights are not normalised; divide by their sum. */
KERNEL_INLINE float tap_weight(const struct taps *taps, float position)
{
    return 1 - fabsf(position - taps->centre) * taps->slope;
}

/* What undoes the sum of the weights. Padding has no taps, and gets 0. */
KERNEL_INLINE float taps_normaliser(const struct taps *taps)
{
    float sum = 0;
    ROLLED
    for (int32_t tap = taps->begin; tap < taps->end; tap++) {
        sum += tap_weight(taps, (float)tap);
    }
    return sum > 0 ? 1 / sum : 0;
}

KERNEL_INLINE int32_t target_index(const struct render *render, const struct render_job *job,
                                   int32_t pixel, int32_t channel)
{
    return render->channels_first ? channel * job->x.size * job->y.size + pixel
                                  : pixel * render->channels + channel;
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

/* Whether float32 carries a value from source to target. */
KERNEL_INLINE bool converts_in_float(const struct render *render)
{
    return render->source_type != DTYPE_FLOAT64 && render->target_type != DTYPE_FLOAT64 &&
           (!is_integer(render->source_type) || !is_integer(render->target_type));
}

/* Writes one element of the output, given the resampled value that belongs there. */
KERNEL_INLINE void finish_resampled(const struct render *render, void *target, int32_t element,
                                    int32_t channel, float value)
{
    value = apply_affine(render, channel, round_resampled(render, value));
    store_float(render->target_type, target, element, value);
}

KERNEL_INLINE void remap_element(const struct render *render, const struct render_job *job,
                                 int32_t x, int32_t y, int32_t channel)
{
    bool shown = axis_shows(&job->x, x) && axis_shows(&job->y, y);
    int32_t from = shown ? axis_source(&job->y, y) * job->row_stride +
                               axis_source(&job->x, x) * job->pixel_stride + channel
                         : 0;
    int32_t to = target_index(render, job, y * job->x.size + x, channel);

    if (converts_in_float(render)) {
        float value = shown ? load_float(render->source_type, job->source, from) : 0;
        store_float(render->target_type, job->target, to, apply_affine(render, channel, value));
    } else if (is_integer(render->source_type) && is_integer(render->target_type)) {
        int64_t value = shown ? load_integer(render->source_type, job->source, from) : 0;
        store_integer(render->target_type, job->target, to, value);
    } else {
        double value = shown ? load_double(render->source_type, job->source, from) : 0;
        if (render->affine) {
            value = (value - render->affine[channel].shift) * render->affine[channel].scale;
        }
        store_double(render->target_type, job->target, to, value);
    }
}
