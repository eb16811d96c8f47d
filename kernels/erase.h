/* Fills a box of a finished image, where it lies: what the job's axes have as visible. */
#pragma once

#include "kernels/mix.h"
#include "kernels/remap.h"

KERNEL_INLINE int32_t visible_length(const struct axis *axis)
{
    return axis->visible_end - axis->visible_begin;
}

KERNEL_INLINE int32_t erased_elements(const struct render *render, const struct render_job *job)
{
    return visible_length(&job->x) * visible_length(&job->y) * render->channels;
}

/* By Box and Muller's method. */
KERNEL_INLINE float normal_from_bits(uint64_t bits)
{
    float radius = sqrtf(-2 * logf((float)((uint32_t)(bits >> 40) + 1) * 0x1p-24F));
    return radius * cosf((float)(uint32_t)(bits & 0xffffff) * (0x1p-24F * 6.2831853F));
}

KERNEL_INLINE void erase_element(const struct render *render, const struct render_job *job,
                                 int32_t index)
{
    int32_t width = visible_length(&job->x);
    int32_t channel = index % render->channels;
    int32_t x = job->x.visible_begin + index / render->channels % width;
    int32_t y = job->y.visible_begin + index / render->channels / width;
    double value = render->is_noise
                       ? (double)normal_from_bits(mix_in(job->noise_key, (uint64_t)index))
                       : fill_of(render, channel);
    store_double(render->target_type, job->target,
                 target_index(render, job, y * job->x.size + x, channel), value);
}
