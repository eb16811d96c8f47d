/*
 * A stash is a file in the cache folder, for bytes that a scan had in hand and that cannot be read
 * singly where they lie, such as the members of a gzipped tar file. Any thread may add to it.
 */
#pragma once

#include "daemon/io/spool.h"

#include <pthread.h>

struct stash {
    pthread_mutex_t mutex;
    struct spool *spool; /* once there is something in it */
};

static inline uint64_t stash_bytes(const struct stash *stash)
{
    return stash->spool ? stash->spool->bytes : 0;
}

/* Sets `bytes` aside, for spool_write to fill from `*offset` on. */
MUST_CHECK bool stash_reserve(struct stash *stash, struct spool_folder *folder, uint64_t bytes,
                              uint64_t *offset, struct error *error);
