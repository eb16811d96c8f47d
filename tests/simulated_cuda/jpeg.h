/* What kernels/cuda/jpeg.cuh does, thread after thread. */
#pragma once

#include "kernels/jpeg_run.h"

static inline void simulate_jpeg_blocks(const struct jpeg_job *job)
{
    struct jpeg_decoder decoder = {.codebook.tables = *job->tables};
    jpeg_decoder_fill(&decoder, 0, 1);
    int16_t coefficients[64] = {0};
    for (int32_t run = 0; run < job->runs.width * job->runs.height; run++) {
        jpeg_decode_run(job, &decoder, run, coefficients, 1);
    }
}

static inline void simulate_jpeg_colour(const struct jpeg_job *job)
{
    const struct jpeg_planes planes = jpeg_planes_of(job);
    for (int32_t index = 0; index < job->area.width * job->area.height; index += 8) {
        jpeg_eight_pixels(&planes, index % job->area.width, index / job->area.width,
                          job->pixels + index);
    }
}
