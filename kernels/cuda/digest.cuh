#pragma once

#include "kernels/digest.h"

extern "C" __global__ void digest(const launch launch)
{
    unsigned long long sum = 0;
    for (uint64_t index = blockIdx.x * blockDim.x + threadIdx.x;
         index < digest_term_count(&launch.digest); index += gridDim.x * blockDim.x) {
        sum += digest_term(&launch.digest, index);
    }
    for (int distance = warpSize / 2; distance > 0; distance /= 2) {
        sum += __shfl_down_sync(~0U, sum, distance);
    }
    if (threadIdx.x % warpSize == 0) {
        atomicAdd(reinterpret_cast<unsigned long long *>(launch.digest.sum), sum);
    }
}
