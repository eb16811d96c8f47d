#pragma once

#include "kernels/cuda/grid.h"
#include "kernels/render.h"

constexpr int32_t CHANNELS_AT_ONCE = 4;

/* Past the last channel, the sums stay 0. */
static __device__ void weigh(const render &render, const render_job &job, const taps &across,
                             const taps &down, int32_t channel, float sums[CHANNELS_AT_ONCE])
{
    for (int32_t y = down.begin; y < down.end; y++) {
        float row_weight = tap_weight_by(render.interpolation, &down, y);
        int32_t row = (job.y.start + y) * job.row_stride + job.x.start * job.pixel_stride + channel;
        float position = across.begin;
        ROLLED
        for (int32_t x = across.begin; x < across.end; x++) {
            float weight = row_weight * tap_weight_by(render.interpolation, &across, position++);
            UNROLL
            for (int32_t index = 0; index < CHANNELS_AT_ONCE; index++) {
                if (channel + index < render.channels) {
                    sums[index] += weight * load_float(render.source_type, job.source,
                                                       row + x * job.pixel_stride + index);
                }
            }
        }
    }
}

static __device__ void resample_pixel(const render &render, const render_job &job,
                                      const taps &across, const taps &down, float normaliser,
                                      int32_t pixel)
{
    for (int32_t first = 0; first < render.channels; first += CHANNELS_AT_ONCE) {
        float sums[CHANNELS_AT_ONCE] = {};
        weigh(render, job, across, down, first, sums);
        UNROLL
        for (int32_t index = 0; index < CHANNELS_AT_ONCE; index++) {
            int32_t channel = first + index;
            if (channel < render.channels) {
                finish_resampled(&render, job.target, target_index(&render, &job, pixel, channel),
                                 channel,
                                 keep_in_range(render.source_type, sums[index] * normaliser));
            }
        }
    }
}

/* A thread keeps to one column, so that it works out the taps across only once. */
static __device__ __forceinline__ void resample_as(render render, dtype source_type,
                                                   const render_job &job)
{
    render.source_type = source_type;
    for (int32_t x = blockIdx.y * BLOCK_WIDTH + threadIdx.x; x < job.x.size;
         x += gridDim.y * BLOCK_WIDTH) {
        const taps across = axis_taps(&job.x, x);
        float normaliser_across = taps_normaliser(render.interpolation, &across);
        for (int32_t y = blockIdx.z * BLOCK_HEIGHT + threadIdx.y; y < job.y.size;
             y += gridDim.z * BLOCK_HEIGHT) {
            const taps down = axis_taps(&job.y, y);
            float normaliser = normaliser_across * taps_normaliser(render.interpolation, &down);
            resample_pixel(render, job, across, down, normaliser, y * job.x.size + x);
        }
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) resample(const launch launch)
{
    const render_job job = static_cast<const render_job *>(launch.jobs)[blockIdx.x];
    if (launch.render.source_type == DTYPE_UINT8) {
        resample_as(launch.render, DTYPE_UINT8, job);
    } else {
        resample_as(launch.render, launch.render.source_type, job);
    }
}
