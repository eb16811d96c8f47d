#pragma once

#include "kernels/cuda/grid.h"
#include "kernels/render.h"

/* The blocks of one sample take its elements in turn, in the order in which they are written. */
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) remap(const launch launch)
{
    const render_job job = static_cast<const render_job *>(launch.jobs)[blockIdx.x];
    const render &render = launch.render;
    uint32_t width = job.x.size;
    uint32_t channels = render.channels;
    uint32_t pixels = width * job.y.size;
    for (uint32_t index = blockIdx.y * blockDim.x + threadIdx.x; index < pixels * channels;
         index += gridDim.y * blockDim.x) {
        uint32_t pixel = render.channels_first ? index % pixels : index / channels;
        uint32_t channel = render.channels_first ? index / pixels : index % channels;
        remap_element(&render, &job, pixel % width, pixel / width, channel);
    }
}

/*
 * Converting an integer to a float runs at an eighth of the rate of arithmetic. Placing the byte
 * in the last bits of 2^23, and subtracting that, does not.
 */
static __device__ float float_from_byte(uint32_t word, uint32_t byte)
{
    return __uint_as_float(__byte_perm(word, __float_as_uint(0x1p23F), 0x7650 + byte)) - 0x1p23F;
}

static __device__ float weight_sum(const taps &taps)
{
    float sum = 0;
    for (int32_t tap = taps.begin; tap < taps.end; tap++) {
        sum += tap_weight(&taps, tap);
    }
    return sum;
}

/* Calls `add(index, weight)` for each source pixel under an output pixel. */
template <typename Add>
static __device__ __forceinline__ void for_each_tap(const render_job &job, const taps &across,
                                                    const taps &down, Add add)
{
    for (int32_t y = down.begin; y < down.end; y++) {
        float row_weight = tap_weight(&down, y);
        int32_t row = (job.y.start + y) * job.row_stride + job.x.start * job.pixel_stride;
        float position = across.begin;
#pragma unroll 1
        for (int32_t x = across.begin; x < across.end; x++) {
            add(row + x * job.pixel_stride, row_weight * tap_weight(&across, position));
            position += 1;
        }
    }
}

static __device__ void resample_pixel(const render &render, const render_job &job,
                                      const taps &across, const taps &down, float total_weight,
                                      int32_t pixel)
{
    /* Padding has no taps. */
    float normaliser = total_weight > 0 ? __frcp_rn(total_weight) : 0;
    if (has_packed_pixels(&render, &job)) {
        float sums[3] = {};
        for_each_tap(job, across, down, [&](int32_t index, float weight) {
            uint32_t word = __ldg(reinterpret_cast<const uint32_t *>(job.source + index));
#pragma unroll
            for (int32_t channel = 0; channel < 3; channel++) {
                sums[channel] += weight * float_from_byte(word, channel);
            }
        });
#pragma unroll
        for (int32_t channel = 0; channel < 3; channel++) {
            finish_resampled(&render, &job, pixel, channel, sums[channel] * normaliser);
        }
        return;
    }
    for (int32_t channel = 0; channel < render.channels; channel++) {
        float sum = 0;
        for_each_tap(job, across, down, [&](int32_t index, float weight) {
            sum += weight * load_float(render.source_type, job.source, index + channel);
        });
        finish_resampled(&render, &job, pixel, channel, sum * normaliser);
    }
}

/* A thread keeps to one column, so that it works out the taps across only once. */
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) resample(const launch launch)
{
    const render_job job = static_cast<const render_job *>(launch.jobs)[blockIdx.x];
    for (int32_t x = blockIdx.y * BLOCK_WIDTH + threadIdx.x; x < job.x.size;
         x += gridDim.y * BLOCK_WIDTH) {
        const taps across = axis_taps(&job.x, x);
        float weight_across = weight_sum(across);
        for (int32_t y = blockIdx.z * BLOCK_HEIGHT + threadIdx.y; y < job.y.size;
             y += gridDim.z * BLOCK_HEIGHT) {
            const taps down = axis_taps(&job.y, y);
            resample_pixel(launch.render, job, across, down, weight_across * weight_sum(down),
                           y * job.x.size + x);
        }
    }
}
