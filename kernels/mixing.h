/* MixUp and CutMix, in place. Each sample takes from the one before; the first, from the last. */
#pragma once

#include "kernels/element.h"
#include "kernels/launch.h"

KERNEL_INLINE uint32_t mixed_elements(const struct mix_job *job)
{
    return job->planes * job->rows * job->run;
}

/* Where one of those lies, in elements from the first. */
KERNEL_INLINE int32_t mixed_offset(const struct mix_job *job, uint32_t index)
{
    uint32_t row = index / job->run;
    return (int32_t)(row / job->rows * job->plane_stride + row % job->rows * job->row_stride +
                     index % job->run);
}

KERNEL_INLINE uint8_t *mixed_sample(const struct mix_job *job, uint32_t sample)
{
    return job->first + sample * job->sample_bytes;
}

KERNEL_INLINE float mix_values(float own, float earlier, float weight)
{
    return product(own, weight) + product(earlier, 1 - weight);
}
