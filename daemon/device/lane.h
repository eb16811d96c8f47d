/*
 * A lane is the working memory of one thread that launches kernels. Staging is host memory that
 * goes to the device in one copy: jobs, and rows too small to be worth a copy each. Scratch is
 * device memory for what lies between two kernels. Both grow as needed, and go when no loader is
 * left.
 */
#pragma once

#include "daemon/device/device.h"

enum {
    LANE_ALIGNMENT = 256
};

struct lane;

struct lane_needs {
    uint64_t staging;
    uint64_t scratch;
};

/* Memory that is the claimant's until the lane next waits for its device. */
struct claim {
    uint8_t *staging; /* to write to */
    uint8_t *staged;  /* where the device finds the same bytes, after lane_upload */
    uint8_t *scratch;
    uint64_t staging_bytes;
};

/* For the first `count` threads of a pool. */
MUST_CHECK struct lanes *lanes_create(struct device *device, struct pool *pool, size_t count,
                                      struct lane_needs limits, struct error *error);
void lanes_destroy(struct lanes *lanes);

/* On the loop, for each loader that comes and goes. */
void lanes_add_user(struct lanes *lanes);
void lanes_remove_user(struct lanes *lanes);

/* Begins work on a thread of the pool. NULL if that thread has no lane. */
struct lane *lane_enter(struct lanes *lanes, unsigned thread);

/* The same, for when memory is short: it waits for the other lanes to leave, and frees theirs. */
struct lane *lane_enter_alone(struct lanes *lanes, unsigned thread);

/* Waits for all that the thread has queued. Must follow entering, whatever has failed since. */
MUST_CHECK bool lane_leave(struct lane *lane, struct error *error);

/* What a claim should stay under. Only one that cannot be split may be larger. */
struct lane_needs lane_limits(const struct lane *lane);

/* May first wait for the device, which ends all earlier claims. */
MUST_CHECK bool lane_claim(struct lane *lane, struct lane_needs needs, struct claim *claim,
                           struct error *error);

MUST_CHECK bool lane_upload(struct lane *lane, const struct claim *claim, struct error *error);
