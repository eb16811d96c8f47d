/* A scanner, as the daemon sees it. One thread must start, read and end it. */
#pragma once

#include "daemon/formats/source.h"

#include <time.h>

struct hdf5_child {
    pid_t process;
    clockid_t clock; /* of the processor time that it has used */
    int pipe;
    const struct catalog *listing;

    uint64_t work_bytes; /* the most that it may have to go through before it says more */
    uint64_t frame_left;
    bool has_spoken;
    bool has_hung_up;
};

MUST_CHECK bool hdf5_child_start(struct hdf5_child *child, const struct source *source,
                                 struct error *error);

/* Reads the report's next bytes. It fails if the scanner does, or stalls, or the watch cancels. */
MUST_CHECK bool hdf5_child_read(struct hdf5_child *child, void *target, uint64_t bytes,
                                struct error *error);

/* Kills and reaps it. If its death made a read fail, it may correct that `error`. */
void hdf5_child_end(struct hdf5_child *child, struct error *error);

/* Sets the error for a report that makes no sense. */
void hdf5_report_nonsense(struct error *error);

#define fail_nonsense(error) (hdf5_report_nonsense(error), false)
