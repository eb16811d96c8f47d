#pragma once

#include "kernels/cuda/grid.h"
#include "kernels/jpeg_blocks.h"
#include "kernels/jpeg_colour.h"

static __device__ const uint8_t zigzag_order[64] = JPEG_ZIGZAG;

/* The last job whose first tile is not after `tile`. */
static __device__ const jpeg_job *job_of_tile(const launch &launch, uint32_t tile)
{
    const jpeg_job *jobs = static_cast<const jpeg_job *>(launch.jobs);
    uint32_t low = 0;
    uint32_t high = launch.job_count;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        if (jobs[middle].first_tile <= tile) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return jobs + low;
}

template <typename Thing> static __device__ void copy_together(Thing *target, const void *source)
{
    for (uint32_t word = threadIdx.x; word < sizeof(Thing) / 4; word += blockDim.x) {
        reinterpret_cast<uint32_t *>(target)[word] = static_cast<const uint32_t *>(source)[word];
    }
    __syncthreads();
}

/* A block for each tile, and a thread for each run. */
extern "C" __global__ void __launch_bounds__(JPEG_TILE_RUNS) jpeg_blocks(const launch launch)
{
    __shared__ jpeg_job job;
    __shared__ jpeg_decoder decoder;
    /* A column for each thread, so that threads at the same coefficient use different banks. */
    __shared__ int16_t coefficients[64][JPEG_TILE_RUNS];

    copy_together(&job, job_of_tile(launch, blockIdx.x));
    copy_together(&decoder.tables, job.tables);
    jpeg_lookup_fill(&decoder.lookup, &decoder.tables, threadIdx.x, JPEG_TILE_RUNS);
    if (threadIdx.x < 64) {
        decoder.zigzag[threadIdx.x] = zigzag_order[threadIdx.x];
    }
    for (int index = 0; index < 64; index++) {
        coefficients[index][threadIdx.x] = 0;
    }
    __syncthreads();

    int32_t run = (blockIdx.x - job.first_tile) * JPEG_TILE_RUNS + threadIdx.x;
    if (run < job.runs.width * job.runs.height) {
        jpeg_decode_run(&job, &decoder, run, &coefficients[0][threadIdx.x], JPEG_TILE_RUNS);
    }
}

/* The blocks of one image take its groups of four pixels in turn. */
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) jpeg_colour(const launch launch)
{
    const jpeg_job job = static_cast<const jpeg_job *>(launch.jobs)[blockIdx.x];
    uint32_t across = job.area.width / 4;
    uint32_t count = across * job.area.height;
    for (uint32_t index = blockIdx.y * blockDim.x + threadIdx.x; index < count;
         index += gridDim.y * blockDim.x) {
        uint32_t pixels[4];
        jpeg_four_pixels(&job, index % across * 4, index / across, pixels);
        reinterpret_cast<uint4 *>(job.pixels)[index] = {pixels[0], pixels[1], pixels[2], pixels[3]};
    }
}
