/*
 * A shuffled epoch would decode a banded column's chunk once for each of its rows. So one that fits
 * in no cache goes, decoded, into a spool, as far as the cache folder has room.
 */
#pragma once

#include "daemon/cache/cache.h"

enum overflow {
    OVERFLOW_HAS_ROOM,  /* in the column's spool */
    OVERFLOW_IS_COMING, /* the cache will wake its watchers */
    OVERFLOW_IS_FULL,
};

enum overflow overflow_seek(struct column *column, uint64_t chunk);

/* Logs why the spool takes no more, and leaves it as it is until it is evicted. */
void overflow_give_up(struct column *column, const char *reason);
