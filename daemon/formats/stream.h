/* The content of a file or of an archive's member, opened to read the header at its start. */
#pragma once

#include "daemon/codecs/codec.h"

#include <stddef.h>

#define STREAM_SIZE_UNKNOWN UINT64_MAX

struct stream {
    /* Reads `*size` bytes, or lowers `*size` to what is left. */
    bool (*read)(void *handle, void *target, size_t *size, struct error *error);
    void *handle;
    uint64_t position;
    uint64_t size; /* or STREAM_SIZE_UNKNOWN, as gzip tells it only at the end */

    /* How it is stored. */
    uint32_t file;
    uint64_t offset;
    uint64_t stored_bytes;
    enum packing packing;
    uint32_t checksum;
};

/* Reads the next `size` bytes of the header. */
MUST_CHECK bool stream_read(struct stream *stream, void *target, size_t size, struct error *error);

/* Fails if `bytes` cannot follow the header, as far as can be told without reading them. */
MUST_CHECK bool stream_check_room(const struct stream *stream, uint64_t bytes, struct error *error);
