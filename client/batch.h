/* A batch, from the daemon's message to the caller's hands. */
#pragma once

#include "client/recycler.h"

/*
 * What a loader's batches are made from. They keep it for the names, so it may outlive the loader.
 */
struct batch_source {
    _Atomic size_t references;
    Gpufeed__Reply *started;
};

struct batch {
    gf_batch public;
    gf_position next;
    struct error *error; /* if there is one, it has no arrays */
    struct batch_source *source;
    struct batch *following; /* in the loader's queue */
    gf_array *arrays[];      /* then the indices and the reason for a skip */
};

/* Takes the reply, also on failure. */
MUST_CHECK struct batch_source *batch_source_create(Gpufeed__Reply *started, struct error *error);
void batch_source_release(struct batch_source *source);

struct segment_list {
    struct mapping **mappings;
    size_t count;
    size_t capacity;
};

MUST_CHECK struct batch *batch_create(const Gpufeed__Batch *message, struct batch_source *source,
                                      const struct segment_list *segments,
                                      struct recycler *recycler, struct error *error);
