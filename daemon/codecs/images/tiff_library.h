/* Opens a TIFF in memory with libtiff, and catches what the library would print. */
#pragma once

#include "daemon/core/buffer.h"

#include <tiffio.h>

/* A thread has one open at a time, which must stay where it is. */
struct tiff_file {
    TIFF *handle;
    const struct buffer *bytes;
    uint64_t place;
    /* The first fault since the file was opened. The library goes on after some, and makes up
     * pixels. */
    char fault[200];
    bool has_lost_data;
};

/* Reads the first page's tags. It is to be closed either way. */
MUST_CHECK bool tiff_open(struct tiff_file *file, const struct buffer *bytes, struct error *error);
void tiff_close(struct tiff_file *file);

/* Fails if a call to the library has not `succeeded`, or any has met a fault. */
MUST_CHECK bool tiff_check(const struct tiff_file *file, bool succeeded, struct error *error);
