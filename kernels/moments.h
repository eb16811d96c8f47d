/*
 * The mean and the spread of a sample's channels, leaving out NaN. Parts of a fixed size are added
 * up, and then their sums in order, so the result does not depend on how the work was shared.
 */
#pragma once

#include "kernels/render.h"

enum {
    PART_PIXELS = 4096,
    MOMENT_COUNT = 3, /* in a `struct moments` */
    PIVOT_TRIES = 64,
    PIVOT_STEP = 1327217909, /* a prime above any count of pixels, so none is tried twice */
};

/* Of differences from a pivot, so that a large mean does not swamp a small spread. */
struct sums {
    double count;
    double values;
    double squares;
};

/* What KERNEL_MOMENTS writes to the target for each channel, unless the render standardizes. */
struct moments {
    double count;
    double mean;
    double variance;
};

KERNEL_INLINE int32_t parts_of(int32_t pixels)
{
    return (pixels + PART_PIXELS - 1) / PART_PIXELS;
}

KERNEL_INLINE int32_t source_pixels(const struct render_job *job)
{
    return job->x.length * job->y.length;
}

KERNEL_INLINE double value_at(const struct render *render, const struct render_job *job,
                              int32_t pixel, int32_t channel)
{
    int32_t y = job->y.length == 1 ? 0 : pixel / job->x.length;
    int32_t x = pixel - y * job->x.length;
    return load_double(render->source_type, job->source,
                       (job->y.start + y) * job->row_stride +
                           (job->x.start + x) * job->pixel_stride + channel);
}

/* Any finite value will do. NaN often fills whole regions, so the tries are scattered. */
KERNEL_INLINE double pivot_of(const struct render *render, const struct render_job *job,
                              int32_t channel)
{
    const int32_t pixels = source_pixels(job);
    uint32_t pixel = 0;
    ROLLED
    for (int32_t tried = 0; tried < lesser(pixels, PIVOT_TRIES); tried++) {
        double value = value_at(render, job, (int32_t)pixel, render->pools_channels ? 0 : channel);
        if (isfinite(value)) {
            return value;
        }
        pixel = (pixel + PIVOT_STEP) % (uint32_t)pixels;
    }
    return 0;
}

/* Takes every `stride`th pixel of a part, from its `first` on. */
KERNEL_INLINE struct sums sum_part(const struct render *render, const struct render_job *job,
                                   int32_t part, int32_t channel, int32_t first, int32_t stride)
{
    const double pivot = pivot_of(render, job, channel);
    const int32_t end = lesser((part + 1) * PART_PIXELS, source_pixels(job));
    struct sums sums = {0, 0, 0};
    for (int32_t pixel = part * PART_PIXELS + first; pixel < end; pixel += stride) {
        double difference = value_at(render, job, pixel, channel) - pivot;
        bool counts = !isnan(difference);
        difference = counts ? difference : 0;
        sums.count += counts;
        sums.values += difference;
        sums.squares += difference * difference;
    }
    return sums;
}

/* The job's sums are by part, and then by channel. */
KERNEL_INLINE void finish_moments(const struct render *render, const struct render_job *job,
                                  int32_t channel)
{
    const int32_t channels = render->source_channels;
    struct sums all = {0, 0, 0};
    for (int32_t index = render->pools_channels ? 0 : channel;
         index < parts_of(source_pixels(job)) * channels;
         index += render->pools_channels ? 1 : channels) {
        all.count += job->sums[index].count;
        all.values += job->sums[index].values;
        all.squares += job->sums[index].squares;
    }
    const double offset = all.values / fmax(all.count, 1.0);
    const double variance = fmax(all.squares / fmax(all.count, 1.0) - offset * offset, 0.0);
    const struct moments moments = {all.count, pivot_of(render, job, channel) + offset, variance};
    if (render->standardizes) {
        const double scale = variance > 0 ? 1 / sqrt(variance) : 1;
        const struct affine affine = {moments.mean, scale, (float)moments.mean, (float)scale};
        job->own_affine[channel] = affine;
    } else {
        ((struct moments *)job->target)[channel] = moments;
    }
}
