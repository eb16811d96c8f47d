/* A group is some consecutive batches of one loader, made together and announced together. */
#pragma once

#include "daemon/feed/fetch.h"
#include "daemon/feed/plan.h"
#include "daemon/feed/ring.h"

/* One field of one batch. */
struct output {
    struct shape shape; /* of a sample */
    uint64_t sample_bytes;
    uint32_t slot;
    uint8_t *address;
};

struct batch {
    struct position position;
    struct position next;
    uint64_t first_row; /* among the group's */
    uint64_t rows;
    uint64_t random_key;
    struct output *outputs;
    const struct error *error; /* a batch that has one is not made */
    struct error *own_error;
    uint64_t skipped; /* samples that have stand-ins */
    char *skip_reason;
};

struct group {
    const struct plan *plan;
    struct batch *batches;
    struct output *outputs;
    size_t batch_count;
    size_t slotted_count; /* the batches that have their slots */

    /* For each row. */
    uint64_t row_count;
    uint64_t *rows;
    int64_t *indices;
    uint32_t *batch_of;

    bool is_overdue;  /* its client is probably waiting, so a GPU is better used than spared */
    bool is_direct;   /* see direct.h; its fetch may then have no samples */
    uint64_t *envoys; /* rows that were fetched for the sake of their chunks */
    struct fetch *fetch;
    uint32_t attempts;  /* at finding stand-ins */
    struct error error; /* of the group as a whole */
};

/* Lays out `count` batches from a settled position. */
MUST_CHECK bool group_initialize(struct group *group, const struct plan *plan,
                                 struct position start, size_t count, struct error *error);
void group_finalize(struct group *group);

/* Chooses the samples. Any thread. */
void group_draw(struct group *group);

/* After the fetch: gives bad samples stand-ins. True if there are any, to be fetched in turn. */
MUST_CHECK bool group_replace_bad(struct group *group);

/*
 * After the fetch: gives each batch its shapes, or the error of its first bad sample. It stops at a
 * batch whose samples found no memory, and returns how many came before.
 */
MUST_CHECK size_t group_measure(struct group *group);

/* The key of a row's random choices. */
uint64_t group_sample_key(const struct group *group, uint64_t row);

/* What a field lacks. */
struct shortage {
    size_t field;
    uint64_t bytes; /* for one slot */
    size_t batches; /* that have none */
};

/* Before the fetch: false if some field whose shape is known has too few free slots. */
MUST_CHECK bool group_count_slots(const struct group *group, const struct ring *ring,
                                  struct shortage *shortage);

/* Takes slots for as many more batches as have them. False if some still lack one. */
MUST_CHECK bool group_take_slots(struct group *group, struct ring *ring, struct shortage *shortage);

/* Frees all its slots, none of which may have been lent. */
void group_put_slots(struct group *group, struct ring *ring);

/* Keeps only the first batches. The others must have no slots. */
void group_truncate(struct group *group, size_t count);

/* Gives every batch that has no error the group's. It must have no slots. */
void group_fail(struct group *group);
