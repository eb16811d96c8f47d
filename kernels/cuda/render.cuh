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

static __device__ float weighted_sum(const render &render, const render_job &job,
                                     const taps &across, const taps &down, int32_t channel)
{
    float sum = 0;
    for (int32_t y = down.begin; y < down.end; y++) {
        float row_weight = tap_weight(&down, y);
        int32_t row = (job.y.start + y) * job.row_stride + job.x.start * job.pixel_stride + channel;
        float position = across.begin;
        ROLLED
        for (int32_t x = across.begin; x < across.end; x++) {
            sum += row_weight * tap_weight(&across, position++) *
                   load_float(render.source_type, job.source, row + x * job.pixel_stride);
        }
    }
    return sum;
}

/* A thread keeps to one column, so that it works out the taps across only once. */
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) resample(const launch launch)
{
    const render_job job = static_cast<const render_job *>(launch.jobs)[blockIdx.x];
    const render &render = launch.render;
    for (int32_t x = blockIdx.y * BLOCK_WIDTH + threadIdx.x; x < job.x.size;
         x += gridDim.y * BLOCK_WIDTH) {
        const taps across = axis_taps(&job.x, x);
        float normaliser_across = taps_normaliser(&across);
        for (int32_t y = blockIdx.z * BLOCK_HEIGHT + threadIdx.y; y < job.y.size;
             y += gridDim.z * BLOCK_HEIGHT) {
            const taps down = axis_taps(&job.y, y);
            float normaliser = normaliser_across * taps_normaliser(&down);
            for (int32_t channel = 0; channel < render.channels; channel++) {
                finish_resampled(&render, job.target,
                                 target_index(&render, &job, y * job.x.size + x, channel), channel,
                                 weighted_sum(render, job, across, down, channel) * normaliser);
            }
        }
    }
}
