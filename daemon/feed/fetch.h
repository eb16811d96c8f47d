/*
 * A fetch finds where some rows of some columns are, in memory that a device can be fed from, and
 * loads those that are nowhere yet. What fits goes into the device's cache, or else the host's;
 * the rest is the fetch's own until it is destroyed. It runs on the loop.
 */
#pragma once

#include "daemon/feed/intake.h"

enum whereabouts {
    SAMPLE_MISSING,
    SAMPLE_ON_DEVICE,
    SAMPLE_ON_HOST, /* only if the device is not the host */
    SAMPLE_FAILED,
};

struct sample {
    enum whereabouts whereabouts;
    struct picture picture;
    union {
        const uint8_t *address;
        const struct error *error;
    };
    uint64_t bytes;
    struct segment *segment; /* the host segment that it lies within, if there is one */
};

struct fetch_request {
    struct device *device;
    struct column *const *columns; /* prepared for the device */
    size_t column_count;
    const uint64_t *rows;
    size_t row_count;
    bool glance; /* cache only what cannot be read a row at a time */

    /* Called once, perhaps before fetch_start returns. */
    void (*done)(void *context);
    void *context;
};

struct fetch;

/* What the request points to must last until `done`. */
MUST_CHECK struct fetch *fetch_create(struct intake *intake, const struct fetch_request *request,
                                      struct error *error);
void fetch_start(struct fetch *fetch);

/* Starts no more loads. `done` still comes, with samples missing. */
void fetch_cancel(struct fetch *fetch);

/* One for each row. Any thread may read them after `done`. */
const struct sample *fetch_samples(const struct fetch *fetch, size_t column);

/* The memory that holds its samples outside any cache. */
uint64_t fetch_own_bytes(const struct fetch *fetch);

/* Only before the start or after `done`. */
void fetch_destroy(struct fetch *fetch);
