/*
 * A feed is the daemon's half of one loader. It makes the batches that its client demands, a group
 * at a time. A job (job.c) takes each group through these stages:
 *
 *     draw      a worker chooses the samples                            group.c, order.c
 *     slots     the loop has the ring grown, if it has too few free     ring.c, growth.c
 *     fetch     the loop finds the samples, and has missing ones read   fetch.c, intake.c
 *     render    the device's threads launch the kernels and wait        render.c, mixing.c
 *     announce  the loop tells the client, in order                     announce.c
 *
 * While slots and memory are ample, several groups may be in any stage but that of growing. A job
 * never waits for its client: one that finds no slot or no memory is dropped and begun again
 * (setback.c). So a client that has stopped holds nothing but its slots.
 */
#pragma once

#include "daemon/feed/announce.h"
#include "proto/messages.h"

struct feed;

/* Takes the plan, also on failure, and announces the start. Samples are drawn on `drawers`. */
MUST_CHECK struct feed *feed_create(struct intake *intake, struct pool *drawers, struct plan *plan,
                                    struct outlet outlet, struct error *error);

/* At any time. Nothing more is sent, and the feed goes once the work under way has ended. */
void feed_destroy(struct feed *feed);

/* Fails if the client has broken the protocol. */
MUST_CHECK bool feed_demand(struct feed *feed, const Gpufeed__Demand *demand, struct error *error);

struct feed_tally {
    uint64_t batches;           /* announced so far */
    uint64_t samples;           /* in them */
    uint64_t misses;            /* of those, read from storage */
    uint64_t skipped;           /* and bad */
    double waited[DELAY_COUNT]; /* by the client's word, in seconds */
};

struct feed_status {
    const struct plan *plan;
    struct feed_tally tally;
    uint64_t slot_bytes;
    bool is_working;
};

struct feed_status feed_status(const struct feed *feed);

/* False unless the next batch has been waiting for its samples since before `since`. */
bool feed_progress(const struct feed *feed, uint64_t since, struct progress *progress);
