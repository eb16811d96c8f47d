/* Builds the indexed form of kernels/jpeg_index.h. */
#pragma once

#include "daemon/codecs/jpeg_library.h"

/* At most this many bytes, for a plain file. */
uint64_t jpeg_indexed_size(const struct buffer *file, const struct jpeg_layout *layout);

/*
 * Indexing reads every code, so it also validates the file. False means that memory ran out or
 * that the stream is not strictly by the standard, and leaves the verdict to libjpeg-turbo.
 */
MUST_CHECK bool jpeg_index(const struct buffer *file, const struct jpeg_layout *layout,
                           struct buffer *indexed);
