/*
 * A region is cache memory: one range of addresses, backed by segments as it is written. What is
 * written never moves. Workers write to it at the same time, and the loop may ask about it at any
 * time without waiting for them.
 */
#pragma once

#include "daemon/device/segment.h"

#define SEGMENT_BYTES_MAX (256 * MIB)

enum {
    REGION_NAME_SIZE = 40,
    APPEND_ALIGNMENT = 16,
};

struct region {
    struct device *device;
    char name[REGION_NAME_SIZE]; /* its segments are kept under this and their numbers */
    uint64_t capacity;
    uint64_t segment_bytes;
    size_t segment_count;
    struct segment *_Atomic *segments; /* NULL where there is no memory yet */

    pthread_mutex_t mutex; /* held while it grows */
    uint8_t *base;         /* set before the first segment, and never changed */
    _Atomic uint64_t backed;
    _Atomic uint64_t appended;

    /* The loop sets these. */
    _Atomic enum purpose purpose; /* FOR_CACHE or FOR_KEEPS */
    _Atomic uint64_t limit;       /* nothing past it is backed or written; at most the capacity */
};

/* For about `expected` bytes, of which a part-filled segment is to waste little. */
uint64_t region_choose_segment_bytes(const struct device *device, uint64_t expected);

/* Takes no memory from the device, so it does not block. */
MUST_CHECK struct region *region_create(struct device *device, const char *name, uint64_t capacity,
                                        uint64_t segment_bytes, struct error *error);
void region_destroy(struct region *region);

/* Whether region_back is likely to succeed. */
bool region_has_room(const struct region *region, uint64_t offset, uint64_t bytes);

/* Makes sure that there is memory behind a range. */
MUST_CHECK bool region_back(struct region *region, uint64_t offset, uint64_t bytes,
                            struct error *error);

struct keepsake region_keepsake(const struct region *region, size_t index);

/* Gives a new region a segment that an earlier daemon made. On success the keepsake is taken. */
MUST_CHECK bool region_adopt(struct region *region, size_t index, struct keepsake *keepsake,
                             struct error *error);

/* Whether there is memory behind all of a range. */
bool region_holds(const struct region *region, uint64_t offset, uint64_t bytes);

/* Takes and backs the next unused range. */
MUST_CHECK bool region_append(struct region *region, uint64_t bytes, uint64_t *offset,
                              struct error *error);

/* The highest limit past which `*bytes` are backed, or else 0. Sets `*bytes` to what really are. */
uint64_t region_find_limit(const struct region *region, uint64_t *bytes);

/* Frees the segments past the limit. Nothing may be reading or writing them. */
void region_truncate(struct region *region);

/* Before writing to a backed range, only to save a fault for each page. */
void region_touch(const struct region *region, uint64_t offset, uint64_t bytes);

/* Queues a copy into a backed range on the device `via`, or adds it to `copies` if given. */
MUST_CHECK bool region_write(const struct region *region, uint64_t offset, const uint8_t *source,
                             uint64_t bytes, struct device *via, struct copies *copies,
                             struct error *error);

/* The segment that holds all of a backed range, or NULL if the range spans two. */
struct segment *region_segment(const struct region *region, const uint8_t *address, uint64_t bytes);
