#pragma once

#include "kernels/cuda/jpeg.cuh"
#include "kernels/jpeg_spans.h"

/* A block for each image, and a thread for each span. */
extern "C" __global__ void __launch_bounds__(JPEG_SPANS_MAX) jpeg_index(const launch launch)
{
    __shared__ jpeg_walker walker;
    __shared__ jpeg_cursor ends[JPEG_SPANS_MAX];
    __shared__ jpeg_tally tallies[JPEG_SPANS_MAX];

    index_job *job = static_cast<index_job *>(const_cast<void *>(launch.jobs)) + blockIdx.x;
    copy_together(&walker.job, job);
    copy_together(&walker.codebook.tables, walker.job.indexed);
    jpeg_codebook_fill(&walker.codebook, threadIdx.x, JPEG_SPANS_MAX);

    uint32_t span = threadIdx.x;
    bool has_span = span < jpeg_span_count(&walker.job);
    jpeg_walk start = {};
    start.cursor.bit = span * jpeg_span_bits(&walker.job);
    bool has_moved = has_span;
    for (int walks = 0; __syncthreads_or(has_moved); walks++) {
        if (walks == JPEG_WALKS_MAX) {
            return;
        }
        if (has_moved) {
            const jpeg_walk walk = jpeg_walk_span(&walker, span, start, false);
            ends[span] = walk.cursor;
            tallies[span] = walk.tally;
        }
        __syncthreads();
        has_moved = has_span && span > 0 && jpeg_cursors_differ(start.cursor, ends[span - 1]);
        if (has_moved) {
            start.cursor = ends[span - 1];
        }
    }

    jpeg_walk walk = start;
    if (has_span) {
        for (uint32_t earlier = 0; earlier < span; earlier++) {
            jpeg_tally_add(&start.tally, &tallies[earlier]);
        }
        walk = jpeg_walk_span(&walker, span, start, true);
    }
    bool is_faulty = __syncthreads_or(walk.is_faulty);
    if (!is_faulty && jpeg_walk_ended_image(&walker.job, &start, &walk)) {
        job->is_done = true;
    }
}
