/*
 * Has a GPU index the JPEG files of an urgent wave, on a worker. They are laid out in a lane, sent
 * over in one copy and brought back with their entries, just as the CPU would have made them. What
 * the GPU is not given, or does not finish, is left as it was for the codecs.
 */
#pragma once

#include "daemon/device/lane.h"
#include "daemon/feed/intake.h"

struct indexing {
    struct lane *lane; /* or NULL */
    struct claim claim;
    struct index_job *jobs[WAVE_LOADS_MAX]; /* for each load, or NULL */
    struct copies copies;                   /* from the lane to the GPU's cache */
};

/* Queues the work. The worker is then free for the other loads. */
MUST_CHECK bool indexing_begin(struct indexing *indexing, struct wave *wave, unsigned thread,
                               struct error *error);

/* Waits, and gives each load that is done its `indexed` form in place of its file. */
MUST_CHECK bool indexing_collect(struct indexing *indexing, struct wave *wave, struct error *error);

/* Waits for all that the worker has queued. Must follow beginning, whatever has failed since. */
MUST_CHECK bool indexing_end(struct indexing *indexing, const struct wave *wave,
                             struct error *error);
