#pragma once

#include "kernels/cuda/grid.h"
#include "kernels/jpeg_run.h"

/* On each multiprocessor. More would spill the transform's registers. */
constexpr int TILES_AT_ONCE = 5;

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
extern "C" __global__ void __launch_bounds__(JPEG_TILE_RUNS, TILES_AT_ONCE)
    jpeg_blocks(const launch launch)
{
    __shared__ jpeg_job job;
    __shared__ alignas(16) jpeg_decoder decoder;
    __shared__ int16_t coefficients[64][JPEG_TILE_RUNS];

    copy_together(&job, job_of_tile(launch, blockIdx.x));
    copy_together(&decoder.codebook.tables, job.tables);
    jpeg_decoder_fill(&decoder, threadIdx.x, JPEG_TILE_RUNS);

    /* A column for each thread. Two share a bank, so those two are of different warps. */
    int16_t *column = &coefficients[0][threadIdx.x % (JPEG_TILE_RUNS / 2) * 2 +
                                       threadIdx.x / (JPEG_TILE_RUNS / 2)];
    for (int place = 0; place < 64; place++) {
        column[place * JPEG_TILE_RUNS] = 0;
    }
    __syncthreads();

    int32_t run = (blockIdx.x - job.first_tile) * JPEG_TILE_RUNS + threadIdx.x;
    if (run < job.runs.width * job.runs.height) {
        jpeg_decode_run(&job, &decoder, run, column, JPEG_TILE_RUNS);
    }
}

/* The blocks of one image take its groups of eight pixels in turn. */
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) jpeg_colour(const launch launch)
{
    const jpeg_job job = static_cast<const jpeg_job *>(launch.jobs)[blockIdx.x];
    const jpeg_planes planes = jpeg_planes_of(&job);
    for (int32_t index = 8 * (blockIdx.y * blockDim.x + threadIdx.x);
         index < job.area.width * job.area.height; index += 8 * gridDim.y * blockDim.x) {
        uint32_t pixels[8];
        jpeg_eight_pixels(&planes, index % job.area.width, index / job.area.width, pixels);
        store_four_words(job.pixels + index, pixels);
        store_four_words(job.pixels + index + 4, pixels + 4);
    }
}
