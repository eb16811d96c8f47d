/* How a feed's news reaches its client. */
#pragma once

#include "daemon/feed/group.h"

/* Sends a reply, with a descriptor unless that is -1. It must not call back into the feed. */
struct outlet {
    void (*send)(void *context, const Gpufeed__Reply *reply, int descriptor);
    void *context;
};

void announce_segment(const struct outlet *outlet, const struct segment *segment);
void announce_error(const struct outlet *outlet, const struct error *error);
void announce_start(const struct outlet *outlet, const struct plan *plan);
void announce_stall(const struct outlet *outlet, uint64_t demands, const struct error *error);

/* Sends the group's batches, and marks their slots as lent. */
MUST_CHECK bool announce_group(const struct outlet *outlet, const struct group *group,
                               uint64_t generation, Gpufeed__Delay delay, struct ring *ring,
                               struct error *error);

/* A compact array of samples, with the room that its message points to. */
struct array_message {
    Gpufeed__Array array;
    int64_t shape[SAMPLE_RANK_MAX + 1];
    int64_t strides[SAMPLE_RANK_MAX + 1];
};

void array_message_describe(struct array_message *message, const struct shape *sample,
                            uint64_t rows);
