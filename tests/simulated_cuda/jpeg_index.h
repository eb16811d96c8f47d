/* What kernels/cuda/jpeg_index.cuh does, with its threads taken in turn between the barriers. */
#pragma once

#include "kernels/jpeg_spans.h"

struct simulated_spans {
    struct jpeg_walker walker;
    uint32_t count;
    struct jpeg_walk starts[JPEG_SPANS_MAX];
    struct jpeg_walk ends[JPEG_SPANS_MAX];
};

static inline bool settle_spans(struct simulated_spans *spans)
{
    bool has_moved[JPEG_SPANS_MAX];
    for (uint32_t span = 0; span < spans->count; span++) {
        spans->starts[span].cursor.bit = span * jpeg_span_bits(&spans->walker.job);
        has_moved[span] = true;
    }
    bool any_has_moved = true;
    for (int walks = 0; any_has_moved && walks < JPEG_WALKS_MAX; walks++) {
        for (uint32_t span = 0; span < spans->count; span++) {
            if (has_moved[span]) {
                spans->ends[span] =
                    jpeg_walk_span(&spans->walker, span, spans->starts[span], false);
            }
        }
        any_has_moved = false;
        has_moved[0] = false;
        for (uint32_t span = 1; span < spans->count; span++) {
            struct jpeg_cursor *start = &spans->starts[span].cursor;
            has_moved[span] = jpeg_cursors_differ(*start, spans->ends[span - 1].cursor);
            any_has_moved |= has_moved[span];
            *start = spans->ends[span - 1].cursor;
        }
    }
    return !any_has_moved;
}

static inline void simulate_jpeg_index(struct index_job *job)
{
    struct simulated_spans spans = {
        .walker = {.job = *job, .codebook.tables = *(const struct jpeg_tables *)job->indexed},
        .count = jpeg_span_count(job),
    };
    jpeg_codebook_fill(&spans.walker.codebook, 0, 1);
    if (!settle_spans(&spans)) {
        return;
    }
    bool is_faulty = false;
    bool has_ended = false;
    struct jpeg_tally before = {0};
    for (uint32_t span = 0; span < spans.count; span++) {
        struct jpeg_walk *start = &spans.starts[span];
        start->tally = before;
        const struct jpeg_walk walk = jpeg_walk_span(&spans.walker, span, *start, true);
        is_faulty |= walk.is_faulty;
        has_ended |= jpeg_walk_ended_image(job, start, &walk);
        jpeg_tally_add(&before, &spans.ends[span].tally);
    }
    job->is_done = has_ended && !is_faulty;
}
