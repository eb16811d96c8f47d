/* Host memory for data in transit, charged to the host's ledger for as long as it lives. */
#pragma once

#include "daemon/core/ledger.h"

struct buffer {
    uint8_t *data; /* aligned for any element type */
    uint64_t size; /* the owner may lower it */
    uint64_t charged;
    struct ledger *ledger;
};

/* Sets the process's allocator up for buffers, given the host's budget. */
void buffers_prepare(uint64_t budget);

/* The bytes are not zeroed. */
MUST_CHECK bool buffer_create(struct buffer *buffer, struct ledger *ledger, uint64_t size,
                              struct error *error);

/* Leaves the buffer zeroed, and does nothing to one that is. */
void buffer_destroy(struct buffer *buffer);

/* Destroys `buffer` and moves `successor` into its place. */
void buffer_replace(struct buffer *buffer, struct buffer *successor);
