/* A job is one group on its way through the stages that feed.h lists. Only feed.c uses it. */
#pragma once

#include "daemon/feed/announce.h"
#include "daemon/feed/setback.h"

struct job;

/* What a feed's jobs work with, and how they reach it. */
struct workshop {
    struct intake *intake;
    struct pool *drawers;
    struct plan *plan;
    struct ring ring;
    struct outlet outlet;

    /* The job's batches from `first` on, and all later jobs', are to be begun again. */
    void (*rewind)(struct job *job, size_t first);
    /* Some job has reached another stage. It is the last thing that an event does. */
    void (*changed)(struct workshop *workshop);
};

enum stage {
    STAGE_DRAW,
    STAGE_GROW,
    STAGE_FETCH,
    STAGE_RENDER,
    STAGE_FINISHED,
};

struct job {
    struct workshop *workshop;
    struct group group;
    uint64_t first_batch;      /* in its generation */
    uint64_t began_at;         /* by uv_hrtime */
    _Atomic bool is_abandoned; /* nobody wants it, so it only has to come to an end */
    enum stage stage;
    uint64_t stage_began_at;
    uint64_t spent[STAGE_FINISHED + 1]; /* nanoseconds */
    struct task task;

    struct growth growth;
    struct setback setback;
    struct slice *slices;
    size_t slice_count;
    size_t mixing_slices; /* 0 until it mixes */
    size_t slices_left;

    struct job *prev;
    struct job *next;
};

/* Starts on `count` batches from a settled position. It calls nothing back before it returns. */
MUST_CHECK struct job *job_begin(struct workshop *workshop, struct position start, size_t count,
                                 struct error *error);

/* What took longest, once it has finished. */
Gpufeed__Delay job_delay(const struct job *job);

/* Hurries it to its end. */
void job_abandon(struct job *job);

/* Once it has finished. */
void job_destroy(struct job *job);
