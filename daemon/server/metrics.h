/* Serves the daemon's status over HTTP, in Prometheus's text format. The loop owns it. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <uv.h>

enum {
    METRICS_CONNECTIONS_MAX = 32, /* one more takes the place of the oldest */
    METRICS_REQUEST_BYTES_MAX = 8192,
    METRICS_CONNECTION_MILLISECONDS = 10000,
    METRICS_PAGE_MILLISECONDS = 200, /* so that a flood of requests cannot keep the loop busy */
};

struct metrics;

/* Returns a new reference, or NULL for want of memory. */
typedef json_t *status_source(void *context);

MUST_CHECK struct metrics *metrics_create(uv_loop_t *loop, const struct sockaddr *address,
                                          status_source *source, void *context,
                                          struct error *error);

/* Frees the address at once, and the rest on a later turn of the loop. Accepts NULL. */
void metrics_destroy(struct metrics *metrics);
