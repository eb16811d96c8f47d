/*
 * A fetch finds where some rows of some columns are, in memory that a device can be fed from, and
 * loads those that are nowhere yet. What fits goes into the device's cache, or else the host's;
 * the rest is the fetch's own. Until it is destroyed, no eviction frees any of it. It runs on the
 * loop.
 */
#pragma once

#include "daemon/core/progress.h"
#include "daemon/feed/intake.h"
#include "proto/gpufeed.pb-c.h"

enum whereabouts {
    SAMPLE_MISSING,
    SAMPLE_ON_DEVICE,
    SAMPLE_ON_HOST, /* only if the device is not the host */
    SAMPLE_FRAMED,  /* on the device, compressed: its address is that of its first `struct frame` */
    SAMPLE_FAILED,
};

struct sample {
    enum whereabouts whereabouts : 8;
    bool is_apart; /* it is to be read by itself, since loading its chunk came to nothing */
    struct picture picture;
    union {
        const uint8_t *address;
        const struct error *error;
    };
    uint64_t bytes;
    struct segment *segment; /* the host segment that it lies within, if there is one */
};

/* Whether it failed through a fault of its own, and not for want of memory or of a GPU. */
static inline bool sample_is_bad(const struct sample *sample)
{
    return sample->whereabouts == SAMPLE_FAILED && sample->error->code != ERROR_MEMORY &&
           sample->error->code != ERROR_DEVICE;
}

struct fetch_request {
    struct device *device;
    struct column *const *columns; /* prepared for the device */
    size_t column_count;
    const uint64_t *rows;
    size_t row_count;
    bool glance;      /* cache only what cannot be read a row at a time */
    bool is_by_chunk; /* each row stands for its chunk, and shares its fate */
    bool is_urgent;   /* worth turns on a GPU, which the trainers pay for */

    /* Called once for each start, perhaps before fetch_start returns. */
    void (*done)(void *context);
    void *context;
};

struct fetch;

/* What the request points to must last as long as the fetch. Its datasets must have a user. */
MUST_CHECK struct fetch *fetch_create(struct intake *intake, const struct fetch_request *request,
                                      struct error *error);

/* Before the start: counts the misses and delays of a fetch that it replaces as its own. */
void fetch_inherit(struct fetch *fetch, const struct fetch *earlier);
void fetch_start(struct fetch *fetch);

/* Between `done` and another start: the request has a new row in this place. */
void fetch_forget_row(struct fetch *fetch, size_t place);

/* Starts no more loads. `done` still comes, with samples missing. */
void fetch_cancel(struct fetch *fetch);

/* One for each row. Any thread may read them after `done`. */
const struct sample *fetch_samples(const struct fetch *fetch, size_t column);

/* The memory that holds its samples outside any cache. */
uint64_t fetch_own_bytes(const struct fetch *fetch);

/* Whether it had to load anything. */
bool fetch_had_misses(const struct fetch *fetch);

/* About how many of its samples needed a read from storage, and what that was slowest at. */
uint64_t fetch_misses(const struct fetch *fetch);
Gpufeed__Delay fetch_delay(const struct fetch *fetch);

/* Whether it had the memory for data in transit all to itself. */
bool fetch_was_alone(const struct fetch *fetch);

struct progress fetch_progress(const struct fetch *fetch);

/* Only before the start or after `done`. */
void fetch_destroy(struct fetch *fetch);
