#pragma once

#include "kernels/cuda/jpeg.cuh"
#include "kernels/patch.h"

/* On each multiprocessor, so that some filter while others wait for their pieces. */
constexpr int PATCHES_AT_ONCE = 4;

static __device__ __forceinline__ void make_patch(patch *patch, render render, dtype type)
{
    render.target_type = type;
    patch_column column = patch_column_at(patch, blockIdx.z * PATCH_WIDTH + threadIdx.x);
    for (box piece = piece_first(patch->source); piece.height;
         piece = piece_after(patch->source, piece)) {
        patch_load(patch, piece, threadIdx.x, PATCH_WIDTH);
        __syncthreads();
        patch_filter(patch, &render, piece, &column);
        __syncthreads();
    }
}

/* A block for each patch, and a thread for each of its columns. */
extern "C" __global__ void __launch_bounds__(PATCH_WIDTH, PATCHES_AT_ONCE)
    resample_rgb(const launch launch)
{
    __shared__ patch patch;
    copy_together(&patch.job, static_cast<const render_job *>(launch.jobs) + blockIdx.x);
    int32_t left = blockIdx.z * PATCH_WIDTH;
    int32_t top = blockIdx.y * PATCH_HEIGHT;
    if (left >= patch.job.x.size || top >= patch.job.y.size) {
        return;
    }
    patch_prepare(&patch, &launch.render, left, top, threadIdx.x);
    __syncthreads();

    /* Each usual type gets code of its own, so that no element has to ask. */
    switch (launch.render.target_type) {
    case DTYPE_UINT8:
        return make_patch(&patch, launch.render, DTYPE_UINT8);
    case DTYPE_FLOAT16:
        return make_patch(&patch, launch.render, DTYPE_FLOAT16);
    case DTYPE_BFLOAT16:
        return make_patch(&patch, launch.render, DTYPE_BFLOAT16);
    case DTYPE_FLOAT32:
        return make_patch(&patch, launch.render, DTYPE_FLOAT32);
    default:
        return make_patch(&patch, launch.render, launch.render.target_type);
    }
}
