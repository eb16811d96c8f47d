/*
 * Finds which way up an image is, where Pillow does: in its EXIF, else in its XMP. Each function
 * returns EXIF's number, or 0. Metadata that is damaged says nothing, since the pixels are whole.
 */
#pragma once

#include "daemon/core/buffer.h"

#include <stddef.h>

static inline bool orientation_is_upright(unsigned orientation)
{
    return orientation < 2 || orientation > 8;
}

unsigned orientation_in_exif(const uint8_t *exif, size_t size);
unsigned orientation_in_xmp(const uint8_t *xmp, size_t size);

unsigned orientation_of_jpeg(const struct buffer *file);

/* Compressed text needs memory, so this one can fail. */
MUST_CHECK bool orientation_of_png(const struct buffer *file, unsigned *orientation,
                                   struct error *error);
