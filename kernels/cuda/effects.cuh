#pragma once

#include "kernels/cuda/remap.cuh"
#include "kernels/effects.h"
#include "kernels/erase.h"

/* After so many of the job's tints. */
static __device__ __forceinline__ colour colour_at(const render &render, const render_job &job,
                                                   spot spot, int32_t tints)
{
    colour colour = read_as(job.effects->reading, &render, &job, spot);
    ROLLED
    for (int32_t index = 0; index < tints; index++) {
        colour = apply_tint(&render, job.effects->tints[index], job.survey, colour);
    }
    return colour;
}

/* Calls `work` with a render that has constants in it, if it is of RGB bytes. */
template <typename Work>
static __device__ __forceinline__ void with_pixels(render render, Work work)
{
    if (render.source_type == DTYPE_UINT8 && render.source_channels == 3) {
        render.source_type = DTYPE_UINT8;
        render.pixel_type = DTYPE_UINT8;
        render.source_channels = 3;
        work(render);
    } else {
        work(render);
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 4) apply_effects(const launch launch)
{
    const render_job job = static_cast<const render_job *>(launch.jobs)[blockIdx.x];
    const int32_t tints = job.effects->tint_count;
    const uint32_t width = job.x.size;
    with_pixels(launch.render, [&](const render &render) {
        for (uint32_t pixel = blockIdx.y * BLOCK_THREADS + threadIdx.x; pixel < width * job.y.size;
             pixel += gridDim.y * BLOCK_THREADS) {
            spot spot = {(int32_t)(pixel % width), (int32_t)(pixel / width), 0};
            if (!fits_float(render.source_type)) {
                warp_exactly(&render, &job, spot);
                continue;
            }
            for (; spot.channel < render.source_channels; spot.channel += 3) {
                write_colour(&render, &job, spot, colour_at(render, job, spot, tints));
            }
        }
    });
}

/* What the warps of a survey have found. */
struct findings {
    double grays[SURVEY_WARPS];
    float lowest[3][SURVEY_WARPS];
    float highest[3][SURVEY_WARPS];
    uint32_t counts[3][LEVELS];
};

static __device__ __forceinline__ void survey_pixels(const render &render, const render_job &job,
                                                     tint_kind kind, findings *findings)
{
    const uint32_t width = job.x.size;
    double grays = 0;
    colour lowest = {{INFINITY, INFINITY, INFINITY}};
    colour highest = {{-INFINITY, -INFINITY, -INFINITY}};
    for (uint32_t pixel = threadIdx.y * BLOCK_WIDTH + threadIdx.x; pixel < width * job.y.size;
         pixel += SURVEY_WARPS * BLOCK_WIDTH) {
        const spot spot = {(int32_t)(pixel % width), (int32_t)(pixel / width), 0};
        const colour colour = colour_at(render, job, spot, job.effects->surveyed);
        if (kind == TINT_CONTRAST) {
            grays += gray_of(&render, colour);
            continue;
        }
        UNROLL
        for (int32_t channel = 0; channel < 3; channel++) {
            lowest.channels[channel] = fminf(lowest.channels[channel], colour.channels[channel]);
            highest.channels[channel] = fmaxf(highest.channels[channel], colour.channels[channel]);
            if (kind == TINT_EQUALIZE) {
                atomicAdd(&findings->counts[channel][level_of(&render, colour.channels[channel])],
                          1);
            }
        }
    }
    grays = sum_lanes(grays);
    UNROLL
    for (int32_t channel = 0; channel < 3; channel++) {
        lowest.channels[channel] = join_lanes(
            lowest.channels[channel], [](float one, float other) { return fminf(one, other); });
        highest.channels[channel] = join_lanes(
            highest.channels[channel], [](float one, float other) { return fmaxf(one, other); });
        if (threadIdx.x == 0) {
            findings->grays[threadIdx.y] = grays;
            findings->lowest[channel][threadIdx.y] = lowest.channels[channel];
            findings->highest[channel][threadIdx.y] = highest.channels[channel];
        }
    }
}

/* A block for each image. */
extern "C" __global__ void __launch_bounds__(SURVEY_WARPS *BLOCK_WIDTH)
    survey_image(const launch launch)
{
    __shared__ findings findings;
    const render_job job = static_cast<const render_job *>(launch.jobs)[blockIdx.x];
    if (job.effects->surveyed == NO_SURVEY) {
        return;
    }
    const tint_kind kind = job.effects->tints[job.effects->surveyed].kind;
    const uint32_t thread = threadIdx.y * BLOCK_WIDTH + threadIdx.x;
    for (uint32_t index = thread; index < 3 * LEVELS; index += SURVEY_WARPS * BLOCK_WIDTH) {
        findings.counts[index / LEVELS][index % LEVELS] = 0;
    }
    __syncthreads();
    with_pixels(launch.render,
                [&](const render &render) { survey_pixels(render, job, kind, &findings); });
    __syncthreads();
    if (thread >= 3) {
        return;
    }

    const uint32_t pixels = job.x.size * job.y.size;
    double grays = 0;
    float lowest = INFINITY;
    float highest = -INFINITY;
    for (int32_t warp = 0; warp < SURVEY_WARPS; warp++) {
        grays += findings.grays[warp];
        lowest = fminf(lowest, findings.lowest[thread][warp]);
        highest = fmaxf(highest, findings.highest[thread][warp]);
    }
    if (thread == 0) {
        job.survey->mean_gray = grays / pixels;
    }
    job.survey->lowest.channels[thread] = lowest;
    job.survey->highest.channels[thread] = highest;
    if (kind == TINT_EQUALIZE) {
        equalize_levels(findings.counts[thread], pixels, job.survey->equalized[thread]);
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) erase(const launch launch)
{
    const render_job job = static_cast<const render_job *>(launch.jobs)[blockIdx.x];
    for (int32_t index = blockIdx.y * BLOCK_THREADS + threadIdx.x;
         index < erased_elements(&launch.render, &job); index += gridDim.y * BLOCK_THREADS) {
        erase_element(&launch.render, &job, index);
    }
}
