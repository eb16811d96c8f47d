/* The GPU's kernels for compressed rows, an element at a time. */
#pragma once

#include "kernels/frames.h"

static inline void simulate_frames_list(const struct expansion *expansion,
                                        const struct frames_job *job)
{
    for (uint32_t frame = 0; frame < frames_in(&expansion->framing, job->bytes); frame++) {
        frame_list(expansion, job, frame);
    }
}

static inline void simulate_frames_undo(const struct expansion *expansion,
                                        const struct frames_job *job)
{
    const struct framing *framing = &expansion->framing;
    const uint32_t width = framing->element_bytes;
    uint8_t *target = job->target;
    for (uint32_t frame = 0; frame < frames_in(framing, job->bytes); frame++) {
        const uint8_t *filtered = expansion->targets[job->first_place + frame];
        const uint32_t filters = job->frames[frame].filters;
        const uint32_t count = frame_plain_bytes(framing, job->bytes, frame) / width;
        uint64_t element = 0;
        for (uint32_t index = 0; index < count; index++, target += width) {
            element = (filters & FRAME_DELTA ? element : 0) +
                      frame_element(filtered, filters, count, width, index);
            memcpy(target, &element, width);
        }
    }
}
