/* Sums over the 32 threads that run together, in a fixed order. */
#pragma once

#include "kernels/cuda/grid.h"

constexpr uint32_t WHOLE_WARP = 0xffffffff;

/* Over this lane and those before it. */
template <typename Sum> static __device__ Sum sum_up_to_lane(Sum sum)
{
    UNROLL
    for (uint32_t distance = 1; distance < BLOCK_WIDTH; distance *= 2) {
        Sum earlier = __shfl_up_sync(WHOLE_WARP, sum, distance);
        sum += threadIdx.x >= distance ? earlier : 0;
    }
    return sum;
}

template <typename Value, typename Join> static __device__ Value join_lanes(Value value, Join join)
{
    UNROLL
    for (uint32_t distance = 1; distance < BLOCK_WIDTH; distance *= 2) {
        value = join(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    }
    return value;
}

static __device__ double sum_lanes(double value)
{
    return join_lanes(value, [](double one, double other) { return one + other; });
}
