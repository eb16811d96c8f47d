#pragma once

#include "kernels/cuda/grid.h"

/* Threads across a block share a row; threads down it have a row each. */
template <typename Unit> static __device__ void gather(const launch &launch)
{
    uint32_t row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= launch.job_count) {
        return;
    }
    const gather_job job = static_cast<const gather_job *>(launch.jobs)[row];
    const Unit *source = reinterpret_cast<const Unit *>(job.source);
    Unit *target = reinterpret_cast<Unit *>(job.target);

    uint64_t units = launch.row_bytes / sizeof(Unit);
    uint64_t span = blockDim.x * GATHER_DEPTH;
    for (uint64_t first = blockIdx.y * span + threadIdx.x; first < units;
         first += gridDim.y * span) {
        Unit held[GATHER_DEPTH];
#pragma unroll
        for (uint32_t load = 0; load < GATHER_DEPTH; load++) {
            if (first + load * blockDim.x < units) {
                held[load] = __ldg(source + first + load * blockDim.x);
            }
        }
#pragma unroll
        for (uint32_t load = 0; load < GATHER_DEPTH; load++) {
            if (first + load * blockDim.x < units) {
                target[first + load * blockDim.x] = held[load];
            }
        }
    }
}

extern "C" __global__ void gather_1(const launch launch)
{
    gather<uint8_t>(launch);
}

extern "C" __global__ void gather_2(const launch launch)
{
    gather<uint16_t>(launch);
}

extern "C" __global__ void gather_4(const launch launch)
{
    gather<uint32_t>(launch);
}

extern "C" __global__ void gather_8(const launch launch)
{
    gather<uint2>(launch);
}

extern "C" __global__ void gather_16(const launch launch)
{
    gather<uint4>(launch);
}
