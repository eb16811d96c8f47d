#pragma once

#include "kernels/cuda/remap.cuh"
#include "kernels/mixing.h"

constexpr uint32_t SAMPLES_AT_ONCE = 8;

/* Takes one element through all the samples, carrying each one's value to the next. */
template <typename Load, typename Store>
static __device__ __forceinline__ void pass_along(const mix_job &job, Load load, Store store)
{
    auto earlier = load(job.samples - 1);
    for (uint32_t first = 0; first < job.samples; first += SAMPLES_AT_ONCE) {
        decltype(earlier) held[SAMPLES_AT_ONCE];
        UNROLL
        for (uint32_t index = 0; index < SAMPLES_AT_ONCE; index++) {
            held[index] = load(min(first + index, job.samples - 1));
        }
        UNROLL
        for (uint32_t index = 0; index < SAMPLES_AT_ONCE; index++) {
            if (first + index < job.samples) {
                store(first + index, held[index], earlier);
            }
            earlier = held[index];
        }
    }
}

template <typename Element> static __device__ void replace_along(const mix_job &job, int32_t offset)
{
    auto place = [&](uint32_t sample) {
        return reinterpret_cast<Element *>(mixed_sample(&job, sample)) + offset;
    };
    pass_along(
        job, [&](uint32_t sample) { return *place(sample); },
        [&](uint32_t sample, Element own, Element earlier) { *place(sample) = earlier; });
}

static __device__ __forceinline__ void blend_along(const mix_job &job, dtype type, int32_t offset)
{
    pass_along(
        job, [&](uint32_t sample) { return load_float(type, mixed_sample(&job, sample), offset); },
        [&](uint32_t sample, float own, float earlier) {
            store_float(type, mixed_sample(&job, sample), offset,
                        mix_values(own, earlier, job.weight));
        });
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) mix_batch(const launch launch)
{
    const mix_job job = static_cast<const mix_job *>(launch.jobs)[blockIdx.x];
    for (uint32_t index = blockIdx.y * BLOCK_THREADS + threadIdx.x; index < mixed_elements(&job);
         index += gridDim.y * BLOCK_THREADS) {
        const int32_t offset = mixed_offset(&job, index);
        if (job.blends) {
            with_type<DTYPE_FLOAT16, DTYPE_BFLOAT16, DTYPE_FLOAT32>(
                job.type, [&](dtype type) { blend_along(job, type, offset); });
        } else if (job.type == DTYPE_UINT8) {
            replace_along<uint8_t>(job, offset);
        } else if (job.type == DTYPE_UINT16) {
            replace_along<uint16_t>(job, offset);
        } else {
            replace_along<uint32_t>(job, offset);
        }
    }
}
