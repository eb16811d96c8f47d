/*
 * Reads a LAYOUT_WHOLE field from start to end in little memory, and gives it out decoded, a band
 * of whole chunks at a time.
 */
#pragma once

#include "daemon/cache/cache.h"

struct bands {
    const struct column *column;
    bool (*take)(void *context, uint64_t first_row, const struct payload *band,
                 struct error *error);
    void *context;

    _Atomic uint64_t bytes_done; /* about, of the decoded field */
    uint64_t bytes_read;
};

/* Blocks. It fails with ERROR_INTERRUPTED if the dataset loses its last user. */
MUST_CHECK bool bands_read(struct bands *bands, struct error *error);

/* What it may need of the cache folder for the time being. */
uint64_t bands_detour_bytes(const struct column *column);
