#pragma once

#include "kernels/cuda/warp.cuh"
#include "kernels/moments.h"

/* A warp for each channel of each part. */
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) sum_parts(const launch launch)
{
    const render_job job = static_cast<const render_job *>(launch.jobs)[blockIdx.x];
    const int32_t channels = launch.render.source_channels;
    for (int32_t index = blockIdx.y * blockDim.y + threadIdx.y;
         index < parts_of(source_pixels(&job)) * channels; index += gridDim.y * blockDim.y) {
        const sums own = sum_part(&launch.render, &job, index / channels, index % channels,
                                  threadIdx.x, BLOCK_WIDTH);
        const sums all = {sum_lanes(own.count), sum_lanes(own.values), sum_lanes(own.squares)};
        if (threadIdx.x == 0) {
            job.sums[index] = all;
        }
    }
}

extern "C" __global__ void sum_moments(const launch launch)
{
    const render_job job = static_cast<const render_job *>(launch.jobs)[blockIdx.x];
    for (int32_t channel = blockIdx.y * blockDim.x + threadIdx.x; channel < launch.render.channels;
         channel += gridDim.y * blockDim.x) {
        finish_moments(&launch.render, &job, channel);
    }
}
