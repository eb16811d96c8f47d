/* Mixes the samples of each batch with one another, in their slots, once all are rendered. */
#pragma once

#include "daemon/feed/group.h"

/* One of so many equal shares of the work. */
struct share {
    uint64_t index;
    uint64_t count;
};

/* It runs on a thread of the device's pool, and returns when its share is done. */
MUST_CHECK bool mix_group(const struct group *group, struct share share, unsigned thread,
                          struct error *error);
