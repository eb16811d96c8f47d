#include "kernels/mixing.h"
#include "kernels/host/kernels.h"

enum {
    STRETCH_MAX = 2048
};

KERNEL_INLINE void blend_as(enum dtype type, uint8_t *restrict own, const uint8_t *restrict earlier,
                            int32_t count, float weight)
{
    for (int32_t index = 0; index < count; index++) {
        store_float(
            type, own, index,
            mix_values(load_float(type, own, index), load_float(type, earlier, index), weight));
    }
}

VECTORIZED static void take(const struct mix_job *job, uint8_t *own, const uint8_t *earlier,
                            int32_t count)
{
    if (!job->blends) {
        memcpy(own, earlier, (size_t)count * dtypes[job->type].size);
    } else if (job->type == DTYPE_FLOAT32) {
        blend_as(DTYPE_FLOAT32, own, earlier, count, job->weight);
    } else if (job->type == DTYPE_BFLOAT16) {
        blend_as(DTYPE_BFLOAT16, own, earlier, count, job->weight);
    } else {
        blend_as(DTYPE_FLOAT16, own, earlier, count, job->weight);
    }
}

/* From the last sample to the first, so that only the last has to be saved. */
void host_mix(const struct mix_job *job)
{
    const size_t element = dtypes[job->type].size;
    alignas(float) uint8_t saved[STRETCH_MAX * sizeof(float)];
    int32_t count = 0;
    for (uint32_t index = 0; index < mixed_elements(job); index += (uint32_t)count) {
        const size_t offset = (size_t)mixed_offset(job, index) * element;
        count = lesser((int32_t)(job->run - index % job->run), STRETCH_MAX);
        memcpy(saved, mixed_sample(job, job->samples - 1) + offset, (size_t)count * element);
        for (uint32_t sample = job->samples; sample--;) {
            take(job, mixed_sample(job, sample) + offset,
                 sample ? mixed_sample(job, sample - 1) + offset : saved, count);
        }
    }
}
