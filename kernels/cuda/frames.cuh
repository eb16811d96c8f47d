#pragma once

#include "kernels/cuda/grid.h"
#include "kernels/cuda/warp.cuh"

extern "C" __global__ void frames_list(const launch launch)
{
    const frames_job job = static_cast<const frames_job *>(launch.jobs)[blockIdx.x];
    for (uint32_t frame = blockIdx.y * blockDim.x + threadIdx.x;
         frame < frames_in(&launch.expansion.framing, job.bytes); frame += gridDim.y * blockDim.x) {
        frame_list(&launch.expansion, &job, frame);
    }
}

/* A warp goes through a frame, each lane taking 16 bytes in turn. */
template <typename Element>
static __device__ void undo_frame(const uint8_t *filtered, uint32_t filters, uint32_t bytes,
                                  uint8_t *target)
{
    constexpr uint32_t RUN = 16 / sizeof(Element);
    using Sum = decltype(Element() + 0U);
    uint32_t count = bytes / sizeof(Element);
    Sum carried = 0;
    for (uint32_t start = 0; start < count; start += BLOCK_WIDTH * RUN) {
        uint32_t first = start + threadIdx.x * RUN;
        Element run[RUN];
        Sum own = 0;
        UNROLL
        for (uint32_t index = 0; index < RUN; index++) {
            run[index] = frame_element(filtered, filters, count, sizeof(Element),
                                       min(first + index, count - 1));
            own += run[index];
        }
        if (filters & FRAME_DELTA) {
            Sum reached = carried + sum_up_to_lane(own);
            carried = __shfl_sync(WHOLE_WARP, reached, BLOCK_WIDTH - 1);
            Sum sum = reached - own;
            UNROLL
            for (uint32_t index = 0; index < RUN; index++) {
                sum += run[index];
                run[index] = sum;
            }
        }

        Element *place = reinterpret_cast<Element *>(target) + first;
        if (first + RUN <= count && reinterpret_cast<uintptr_t>(target) % 16 == 0) {
            uint32_t words[4];
            memcpy(words, run, sizeof words);
            store_four_words(place, words);
            continue;
        }
        UNROLL
        for (uint32_t index = 0; index < RUN; index++) {
            if (first + index < count) {
                place[index] = run[index];
            }
        }
    }
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) frames_undo(const launch launch)
{
    const frames_job job = static_cast<const frames_job *>(launch.jobs)[blockIdx.x];
    const expansion &expansion = launch.expansion;
    const framing &framing = expansion.framing;
    for (uint32_t frame = blockIdx.y * blockDim.y + threadIdx.y;
         frame < frames_in(&framing, job.bytes); frame += gridDim.y * blockDim.y) {
        size_t place = job.first_place + frame;
        if (!frame_is_whole(&expansion, place)) {
            __trap();
        }
        const uint8_t *filtered = expansion.filtered + place * framing.frame_bytes;
        uint32_t filters = job.frames[frame].filters;
        uint32_t bytes = frame_plain_bytes(&framing, job.bytes, frame);
        uint8_t *target = job.target + frame * framing.frame_bytes;
        if (framing.element_bytes == 1) {
            undo_frame<uint8_t>(filtered, filters, bytes, target);
        } else if (framing.element_bytes == 2) {
            undo_frame<uint16_t>(filtered, filters, bytes, target);
        } else if (framing.element_bytes == 4) {
            undo_frame<uint32_t>(filtered, filters, bytes, target);
        } else {
            undo_frame<uint64_t>(filtered, filters, bytes, target);
        }
    }
}
