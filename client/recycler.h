/*
 * Takes slots from "no longer referenced" to "safe to overwrite".
 *
 * A framework drops a tensor when it has queued the last work on it, not when that work has run.
 * So a dropped slot is only queued. Later, inside a call for a batch, an event is recorded behind
 * all work so far, and the slots before it go back to the daemon once it has passed.
 *
 * recycler_drop may be called by any thread. All else is for the thread that uses the loader.
 */
#pragma once

#include "client/array.h"

struct recycler;

/* What is waited for: as in gf_loader_options, and the whole context if all is zero. */
struct fencing {
    void *stream;
    bool (*join)(void *context, void *stream);
    void *join_context;
};

MUST_CHECK struct recycler *recycler_create(int device, struct fencing fencing, size_t field_count,
                                            struct error *error);

/* Arrays may still be dropped afterwards. Their slots are never reused. */
void recycler_close(struct recycler *recycler);

/* Has the array's slot come here when the array is released. */
void recycler_adopt(struct recycler *recycler, gf_array *array, uint32_t field, uint32_t slot);

/* Takes over a released array. It makes no CUDA call and takes no lock. */
void recycler_drop(struct recycler *recycler, gf_array *array);

/* Queues what has been dropped, and fences the queue if a field has `enough` slots in it. */
MUST_CHECK bool recycler_fence(struct recycler *recycler, uint64_t enough, struct error *error);

/* The slots whose fence has passed. They are the recycler's until it is told that they are sent. */
struct safe_slots {
    uint32_t *slots;
    size_t count;
};

MUST_CHECK bool recycler_poll(struct recycler *recycler, struct safe_slots *safe,
                              struct error *error);
void recycler_sent(struct recycler *recycler);

/* The most slots that any one field has queued or behind a fence. */
uint64_t recycler_backlog(const struct recycler *recycler);
