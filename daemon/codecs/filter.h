/* Filters undo what Zarr and HDF5 do to each stored chunk. Like codecs, they trust no byte. */
#pragma once

#include "base/dtype.h"
#include "daemon/core/buffer.h"

/* A stored chunk on its way down a chain of filters. */
struct filtered {
    uint8_t *data; /* may be rewritten in place; it has no alignment unless it is in `owned` */
    uint64_t size;
    uint64_t plain_bytes; /* of the chunk once all filters are undone */
    struct ledger *ledger;
    struct buffer owned; /* if a filter has made the data anew */
};

struct filter {
    /* The chunk is the caller's to destroy either way. */
    bool (*undo)(const struct filter *filter, struct filtered *chunk, struct error *error);

    /* For those that work on elements. */
    uint32_t element_bytes;
    enum dtype dtype;
    bool is_big_endian;
};

/* Makes the buffer the chunk's data, and takes it. */
static inline void filtered_replace(struct filtered *chunk, struct buffer *successor)
{
    buffer_replace(&chunk->owned, successor);
    chunk->data = chunk->owned.data;
    chunk->size = chunk->owned.size;
}
