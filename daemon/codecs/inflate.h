/* Deflate streams, in gzip's wrapping or bare. They may be far larger than memory. */
#pragma once

#include "daemon/codecs/codec.h"

#include <stddef.h>

struct inflate_ends {
    /* Writes up to `*size` of the next stored bytes, and sets `*size` to how many; 0 at the end. */
    bool (*read)(void *context, uint8_t *target, size_t *size, struct error *error);
    /* Takes the next of the kept bytes. They are known to be right only once all have come. */
    bool (*write)(void *context, const uint8_t *data, size_t size, struct error *error);
    void *context;
};

MUST_CHECK bool inflate_stream(const struct encoding *encoding, const struct inflate_ends *ends,
                               struct error *error);
