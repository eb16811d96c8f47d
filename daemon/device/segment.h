/*
 * A segment is one shareable allocation, charged to its device's ledger. Making and destroying one
 * may block. Whoever was sent its descriptor keeps the memory, so it is never used a second time.
 */
#pragma once

#include "daemon/device/device.h"

#include <pthread.h>

enum segment_kind {
    SEGMENT_ALONE,     /* at addresses of its own */
    SEGMENT_IN_REGION, /* at addresses that a region has reserved */
    SEGMENT_CLASSIC,   /* shared by handle, and lost to the client once it is destroyed */
};

struct segment {
    struct device *device;
    uint8_t *address;
    uint64_t bytes;
    enum purpose purpose;
    enum segment_kind kind;
    int descriptor; /* or -1 */
    struct cuda_classic_handle classic_handle;

    pthread_mutex_t pin_mutex;
    struct device *_Atomic pinned_by;
    _Atomic bool pin_refused;
};

/* Zeroed working memory, rounded up to the device's granularity. */
MUST_CHECK struct segment *segment_create(struct device *device, uint64_t bytes,
                                          struct error *error);

/* The same, on a GPU, as a classic segment. */
MUST_CHECK struct segment *segment_create_classic(struct device *device, uint64_t bytes,
                                                  struct error *error);

/* The same, for data on its way to a cache. */
MUST_CHECK struct segment *segment_create_window(struct device *device, uint64_t bytes,
                                                 struct error *error);

/* Cache memory, at addresses that the caller has reserved. */
MUST_CHECK struct segment *segment_create_at(struct device *device, uint8_t *address,
                                             uint64_t bytes, enum purpose purpose,
                                             struct error *error);

/* The same, from an earlier daemon. It takes the descriptor only if it succeeds. */
MUST_CHECK struct segment *segment_adopt_at(struct device *device, uint8_t *address, uint64_t bytes,
                                            enum purpose purpose, int descriptor,
                                            struct error *error);

void segment_destroy(struct segment *segment);

/* Pins a host segment, once, for all GPUs. A refusal is logged; copies still work, more slowly. */
bool segment_pin(struct segment *segment, struct device *gpu);
