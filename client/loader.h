/* The client's half of a loader: loader.c takes the batches, and loader_link.c finds the daemon. */
#pragma once

#include "client/batch.h"
#include "client/dataset.h"

/* Two windows of batches, since one may come in a burst. */
struct lap {
    uint64_t began_at;
    uint64_t batches;
    double waited_before;
};

/* All that is of one daemon. */
struct link {
    struct connection *connection;
    struct segment_list segments;
    struct recycler *recycler;
    uint64_t window_size_max;
    struct lap lap;

    /* Batches are counted within a generation, which begins at `start`. */
    uint64_t generation;
    gf_position start;
    uint64_t demanded;
    uint64_t received;
    uint64_t handed;

    uint64_t demands_sent;
    bool must_demand;           /* even if nothing has changed */
    double waited[DELAY_COUNT]; /* in seconds */
    double waited_untold;
    Gpufeed__Delay delay; /* of the last group, and so probably of the next */
    struct error stall;   /* why the daemon can do no more with all that it has been sent */
    struct error lost;    /* what ended the connection */
};

struct gf_loader {
    gf_dataset *dataset;
    Gpufeed__Feed *request;
    int device;
    struct fencing fencing;
    struct batch_source *source;
    gf_loader_stats stats;
    struct link link;

    gf_position position;
    struct batch *ready;
    struct batch **ready_end;

    unsigned deaths;          /* of the daemon, since the last batch */
    uint64_t careful_batches; /* that are to be asked for singly, to find which one kills it */
};

/* Starts a feed for `device`, filling in its name and the token. A glance stops after one batch. */
MUST_CHECK gf_loader *loader_start(const gf_dataset *dataset, const Gpufeed__Feed *request,
                                   int device, struct fencing fencing, struct error *error);

/* When the daemon has gone and no batch is left: goes on from the position with the next one. */
MUST_CHECK bool loader_reconnect(gf_loader *loader, struct error *error);

void loader_discard_ready(gf_loader *loader);
