/* Why a job was dropped, and what is to be done about it once its feed's other jobs have ended. */
#pragma once

#include "daemon/feed/growth.h"

enum setback_kind {
    SETBACK_NONE,
    SETBACK_SLOTS,
    SETBACK_TRANSIT, /* host memory for the samples that no cache has */
    SETBACK_MEMORY,  /* any other */
};

struct setback {
    enum setback_kind kind;
    uint64_t job_began_at; /* by uv_hrtime */
    bool may_be_own_doing; /* the job had several batches, or others of its feed were alive */
    bool was_contended;    /* other feeds had data in transit */
    struct growth growth;  /* for slots: the one that did not happen */
    uint64_t slots_taken;
    struct error error; /* for memory */
};

/* Whether another job may succeed at once. */
bool setback_has_passed(const struct setback *setback, const struct ring *ring);

/*
 * Has the caches make room, if they can, and words the setback for the client: ERROR_BUSY if it is
 * worth trying again shortly. The feed's setbacks began at `since`.
 */
struct error setback_resolve(const struct setback *setback, const struct ring *ring,
                             const struct plan *plan, uint64_t since);
