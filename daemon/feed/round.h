/*
 * A round is as many rows of one field as fit a lane at once. It is planned twice by the same code:
 * first to count the memory that it needs, and then, with that memory, to write the jobs.
 */
#pragma once

#include "daemon/cache/column.h"
#include "daemon/device/lane.h"
#include "daemon/feed/recipe.h"

enum {
    ROUND_ALIGNMENT = 16
};

/* Memory that is handed out in order. With no base it is only counted. */
struct space {
    uint8_t *base;
    uint64_t used;
};

struct round {
    const struct column *column;
    struct device *device;
    const struct claim *claim; /* NULL while counting */
    struct space staging;
    struct space scratch;

    struct copies copies; /* not yet queued */
    struct expansion counted;
    struct launch frames;
    struct launch gather;
    struct launch jpeg;
    struct launch passes[PASSES_MAX];
};

static inline uint8_t *space_take(struct space *space, uint64_t bytes)
{
    uint8_t *memory = space->base ? space->base + space->used : NULL;
    space->used += round_up(bytes, ROUND_ALIGNMENT);
    return memory;
}

/* Where the device will find something in staging. */
static inline const void *round_staged(const struct round *round, const void *address)
{
    return round->claim->staged + ((const uint8_t *)address - round->claim->staging);
}

static inline const void *round_stage(struct round *round, const void *source, uint64_t bytes)
{
    uint8_t *copy = space_take(&round->staging, bytes);
    return copy ? round_staged(round, memcpy(copy, source, bytes)) : NULL;
}

static inline void launch_add_job(struct launch *launch, const void *job, size_t size)
{
    if (launch->jobs) {
        memcpy((uint8_t *)launch->jobs + launch->job_count++ * size, job, size);
    }
}

/* Starts to count, or with a claim to write, and takes room for so many frames_jobs. */
void round_begin(struct round *round, const struct claim *claim, uint64_t rows);

/* Claims what was counted, with room to expand the `counted` frames. */
MUST_CHECK bool round_claim(struct round *round, struct lane *lane, struct lane_needs needs,
                            struct claim *claim, struct error *error);

/* Queues all that brings samples to the kernels: the copies, the staging and the frames. */
MUST_CHECK bool round_send(struct round *round, struct lane *lane, struct error *error);

/* Of jobs that are in staging, if there are any. */
MUST_CHECK bool round_launch(const struct round *round, struct launch launch, enum kernel kernel,
                             struct error *error);
