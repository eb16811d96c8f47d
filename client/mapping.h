/* Segments of the daemon's memory, mapped side by side into this process. */
#pragma once

#include "client/connection.h"

#include <stdatomic.h>
#include <sys/types.h>

enum mapping_kind {
    MAPPING_SHARED,  /* from descriptors */
    MAPPING_CLASSIC, /* from a classic handle, which is good only while its connection is open */
    MAPPING_PRIVATE, /* this process's own memory, for a copy */
};

struct mapping {
    enum mapping_kind kind;
    struct connection *lease; /* of a classic one */
    _Atomic size_t references;
    int device;
    uint8_t *address;
    uint64_t bytes;
    uint64_t mapped;
    pid_t owner;
    struct mapping *next;
};

/* A segment that has come and is not yet mapped. */
struct part {
    int descriptor;
    uint64_t bytes;
};

/* Takes the descriptor that came with a Segment. */
MUST_CHECK bool part_receive(struct connection *connection, const Gpufeed__Segment *segment,
                             struct part *part, struct error *error);

/* Closes the descriptors, also on failure. */
MUST_CHECK struct mapping *mapping_create(int device, const struct part *parts, size_t count,
                                          bool writable, struct error *error);

/* Maps one segment, of either kind, to be written. */
MUST_CHECK struct mapping *mapping_receive(struct connection *connection,
                                           const Gpufeed__Segment *segment, int device,
                                           struct error *error);

MUST_CHECK struct mapping *mapping_allocate(int device, uint64_t bytes, struct error *error);

struct mapping *mapping_retain(struct mapping *mapping);

/* Makes no CUDA call. A GPU's mapping, which queued work may still read, waits to be collected. */
void mapping_release(struct mapping *mapping);

/* Unmaps what has been released, after waiting for its GPU. What fails stays for next time. */
bool mappings_collect(struct error *error);
