/* What kernels/cuda/patch.cuh does, with its threads taken in turn between the barriers. */
#pragma once

#include "kernels/patch.h"

static inline void simulate_patch(struct patch *patch, const struct render *render, int32_t left,
                                  int32_t top)
{
    struct patch_column columns[PATCH_WIDTH];
    for (int32_t thread = 0; thread < PATCH_WIDTH; thread++) {
        patch_prepare(patch, render, left, top, thread);
        columns[thread] = patch_column_at(patch, left + thread);
    }
    for (struct box piece = piece_first(patch->source); piece.height;
         piece = piece_after(patch->source, piece)) {
        patch_load(patch, piece, 0, 1);
        for (int32_t thread = 0; thread < lesser(patch->job.x.size - left, PATCH_WIDTH); thread++) {
            patch_filter(patch, render, piece, &columns[thread]);
        }
    }
}

static inline void simulate_resample_rgb(const struct render *render, const struct render_job *job)
{
    struct patch patch = {.job = *job};
    for (int32_t top = 0; top < job->y.size; top += PATCH_HEIGHT) {
        for (int32_t left = 0; left < job->x.size; left += PATCH_WIDTH) {
            simulate_patch(&patch, render, left, top);
        }
    }
}
