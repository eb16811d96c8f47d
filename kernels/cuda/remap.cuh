#pragma once

#include "kernels/cuda/warp.cuh"
#include "kernels/remap.h"

/* The blocks of one sample take its elements in turn, in the order in which they are written. */
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) remap(const launch launch)
{
    const render_job job = static_cast<const render_job *>(launch.jobs)[blockIdx.x];
    const render render = render_for(launch.render, &job);
    uint32_t width = job.x.size;
    uint32_t channels = render.channels;
    uint32_t pixels = width * remap_rows(&job);
    for (uint32_t index = blockIdx.y * blockDim.x + threadIdx.x; index < pixels * channels;
         index += gridDim.y * blockDim.x) {
        uint32_t pixel = render.channels_first ? index % pixels : index / channels;
        uint32_t channel = render.channels_first ? index / pixels : index % channels;
        int32_t from = join_offsets(remap_row_offset(&job, pixel / width),
                                    remap_column_offset(&render, &job, pixel % width, channel));
        convert_element(&render, &job, from, index, channel);
    }
}

/* What a thread makes at once, with all its loads in flight: one column of a band's rows. */
struct strip {
    int32_t rows[REMAP_BAND_ROWS];
    int32_t count;
    int32_t column;
    int32_t channel;
    int32_t to;
    int32_t step; /* in the target */
};

template <typename Element>
static __device__ __forceinline__ void move_strip(const render_job &job, const strip &strip)
{
    const Element *source = reinterpret_cast<const Element *>(job.source) + strip.column;
    Element *target = reinterpret_cast<Element *>(job.target) + strip.to;
    Element held[REMAP_BAND_ROWS];
    UNROLL
    for (int32_t row = 0; row < REMAP_BAND_ROWS; row++) {
        held[row] = (strip.rows[row] | strip.column) < 0 ? 0 : __ldg(source + strip.rows[row]);
    }
    UNROLL
    for (int32_t row = 0; row < REMAP_BAND_ROWS; row++) {
        if (row < strip.count) {
            target[row * strip.step] = held[row];
        }
    }
}

/* Calls `work` with the type as a constant if it is one of those, so that no element has to ask. */
template <dtype... Usual, typename Work>
static __device__ __forceinline__ void with_type(dtype type, Work work)
{
    if (!((type == Usual && (work(Usual), true)) || ...)) {
        work(type);
    }
}

static __device__ __forceinline__ void convert_strip(const render &render, const render_job &job,
                                                     const strip &strip)
{
    const float fill = fill_of(&render, strip.channel);
    float held[REMAP_BAND_ROWS];
    with_type<DTYPE_UINT8, DTYPE_INT16, DTYPE_FLOAT32>(render.source_type, [&](dtype type) {
        UNROLL
        for (int32_t row = 0; row < REMAP_BAND_ROWS; row++) {
            int32_t from = join_offsets(strip.rows[row], strip.column);
            held[row] = from == PADDING ? fill : load_float(type, job.source, from);
        }
    });
    UNROLL
    for (int32_t row = 0; row < REMAP_BAND_ROWS; row++) {
        held[row] = map_float(&render, strip.channel, held[row]);
    }
    with_type<DTYPE_FLOAT16, DTYPE_BFLOAT16, DTYPE_FLOAT32>(render.target_type, [&](dtype type) {
        UNROLL
        for (int32_t row = 0; row < REMAP_BAND_ROWS; row++) {
            if (row < strip.count) {
                store_float(type, job.target, strip.to + row * strip.step, held[row]);
            }
        }
    });
}

/* A warp takes a band of rows, so that many elements share the cost of finding a row or column. */
template <typename Work>
static __device__ __forceinline__ void for_each_strip(const render &render, const render_job &job,
                                                      Work work)
{
    const int32_t rows = remap_rows(&job);
    const uint32_t width = job.x.size;
    const uint32_t channels = render.channels;
    for (int32_t top = (blockIdx.y * blockDim.y + threadIdx.y) * REMAP_BAND_ROWS; top < rows;
         top += gridDim.y * blockDim.y * REMAP_BAND_ROWS) {
        strip strip;
        strip.count = lesser(rows - top, REMAP_BAND_ROWS);
        strip.step = render.channels_first ? width : width * channels;
        int32_t own =
            threadIdx.x < strip.count ? remap_row_offset(&job, top + threadIdx.x) : PADDING;
        UNROLL
        for (int32_t row = 0; row < REMAP_BAND_ROWS; row++) {
            strip.rows[row] = __shfl_sync(WHOLE_WARP, own, row);
        }
        for (uint32_t index = blockIdx.z * BLOCK_WIDTH + threadIdx.x; index < width * channels;
             index += gridDim.z * BLOCK_WIDTH) {
            uint32_t divisor = render.channels_first ? width : channels;
            uint32_t x = render.channels_first ? index % divisor : index / divisor;
            strip.channel = render.channels_first ? index / divisor : index % divisor;
            strip.column = remap_column_offset(&render, &job, x, strip.channel);
            strip.to = remap_target_index(&render, rows * width, top * width + x, strip.channel);
            work(strip);
        }
    }
}

template <typename Element> static __device__ __forceinline__ void move_bands(const launch &launch)
{
    const render_job job = static_cast<const render_job *>(launch.jobs)[blockIdx.x];
    for_each_strip(launch.render, job,
                   [&](const strip &strip) { move_strip<Element>(job, strip); });
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 4) move_1(const launch launch)
{
    move_bands<uint8_t>(launch);
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 4) move_2(const launch launch)
{
    move_bands<uint16_t>(launch);
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 4) move_4(const launch launch)
{
    move_bands<uint32_t>(launch);
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) move_8(const launch launch)
{
    move_bands<unsigned long long>(launch);
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 3) convert_bands(const launch launch)
{
    const render_job job = static_cast<const render_job *>(launch.jobs)[blockIdx.x];
    const render render = render_for(launch.render, &job);
    for_each_strip(render, job, [&](const strip &strip) { convert_strip(render, job, strip); });
}
