/* Brings columns into a device's caches, in stored order, as far as they fit. On the loop. */
#pragma once

#include "daemon/feed/fetch.h"

struct fill_request {
    struct device *device;
    struct column *const *columns; /* prepared for the device */
    size_t column_count;
    const uint64_t *rows; /* or NULL for all */
    size_t row_count;

    /* For `count` rows from `row` on that cannot be read. Returning false ends the fill. */
    bool (*bad)(void *context, uint64_t row, uint64_t count, const struct error *error);
    /* Called once, never from fill_start, and the fill is then gone. `failure` may be NULL. */
    void (*done)(void *context, const struct error *failure);
    void *context;
};

struct fill;

/* What the request points to must last until `done`. */
MUST_CHECK struct fill *fill_start(struct intake *intake, const struct fill_request *request,
                                   struct error *error);

/* `done` still comes. */
void fill_cancel(struct fill *fill);

struct progress fill_progress(const struct fill *fill);
