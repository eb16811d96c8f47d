/* Asking a daemon for its status, without starting one and without waiting long. */
#pragma once

#include "base/error.h"

#include <jansson.h>

enum {
    PROBE_SECONDS = 2
};

struct probe {
    const char *socket; /* NULL for the one that a client would find */

    /* Optional. It is asked during the wait, and true ends that. */
    bool (*gives_up)(void *context);
    void *context;
};

/* Returns a new reference. ERROR_INTERRUPTED means that a daemon is there but did not answer. */
MUST_CHECK json_t *probe_status(const struct probe *probe, struct error *error);
