/*
 * A loader's slots. Each field has its own, so that keeping a batch's labels does not keep its
 * images. A slot is free, or being written, or lent to the client. The loop owns the ring.
 */
#pragma once

#include "daemon/device/segment.h"

enum {
    SLOT_ALIGNMENT = 256
};

#define NO_SLOT UINT32_MAX

struct slot {
    uint32_t segment;
    uint32_t field;
    uint64_t offset;
    uint64_t bytes;
    uint32_t next_free;
    bool is_lent;
};

struct ring_field {
    uint32_t first_free;
    uint64_t slot_count;
    uint64_t taken_count; /* being written or lent */
    uint64_t bytes;
};

struct ring {
    uint64_t size; /* the slots that each field should have, if no batches are kept */
    struct ring_field *fields;
    struct slot *slots;
    size_t slot_count;
    size_t slot_capacity;
    struct segment **segments;
    size_t segment_count;
    size_t segment_capacity;
    uint64_t bytes;
};

MUST_CHECK bool ring_initialize(struct ring *ring, size_t field_count, struct error *error);

/* Blocks while it lets go of the segments. They are not written again; the client may have them. */
void ring_finalize(struct ring *ring);

/* Cuts a segment into free slots. On success the segment is the ring's. */
MUST_CHECK bool ring_add(struct ring *ring, size_t field, struct segment *segment,
                         uint64_t slot_bytes, struct error *error);

static inline uint64_t ring_free_slots(const struct ring *ring, size_t field)
{
    return ring->fields[field].slot_count - ring->fields[field].taken_count;
}

/* A free slot of at least that size, or NO_SLOT. */
uint32_t ring_take(struct ring *ring, size_t field, uint64_t bytes);

/* Frees a slot that was never lent. */
void ring_put(struct ring *ring, uint32_t slot);

void ring_lend(struct ring *ring, uint32_t slot);

/* Frees a slot that the client names, if it really has it. */
MUST_CHECK bool ring_take_back(struct ring *ring, uint32_t slot, struct error *error);

uint8_t *ring_address(const struct ring *ring, uint32_t slot);
