/*
 * When a ring grows, and by how much. Past the size that its window needs, it grows only for
 * batches that the client keeps, and only up to a share of the budget.
 */
#pragma once

#include "daemon/feed/group.h"

struct growth {
    size_t field;
    uint64_t slot_bytes;
    uint64_t slots;
    uint64_t vital_slots;    /* of those, how many even a plain loop cannot do without */
    struct segment *segment; /* the result */
    struct error error;      /* or why there is none */
};

/* Decides how to meet a group's shortage. False if the field is at its limit. */
MUST_CHECK bool growth_plan(struct growth *growth, const struct ring *ring, const struct plan *plan,
                            struct shortage shortage);

/* Off the loop. Settles for fewer slots if memory is short. */
void growth_allocate(struct growth *growth, const struct plan *plan);

/* For a segment that the ring could not take. */
void growth_undo(struct growth *growth, const struct plan *plan);

/* Words a growth that did not happen for the client, who by now has every slot that is taken. */
struct error growth_explain(const struct growth *growth, const struct ring *ring,
                            const struct plan *plan);
