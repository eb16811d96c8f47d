/* Builds the indexed form of kernels/jpeg_index.h. */
#pragma once

#include "daemon/codecs/images/jpeg_library.h"

/* At most this many bytes, for a plain file. */
uint64_t jpeg_indexed_size(const struct buffer *file, const struct jpeg_layout *layout);

/* Whether to index the file as it is. A thumbnail's pixels are smaller than tables and index. */
bool jpeg_is_worth_indexing(const struct buffer *file, const struct jpeg_layout *layout);

/*
 * Writes all of the indexed form but its entries, for a GPU to finish. The file must have no
 * restarts. Returns the bytes of entropy-coded data.
 */
uint32_t jpeg_lay_out(const struct buffer *file, const struct jpeg_layout *layout, uint8_t *target);

/*
 * Indexing reads every code, so it also validates the file. False means that memory ran out or
 * that the stream is not strictly by the standard, and leaves the verdict to libjpeg-turbo.
 */
MUST_CHECK bool jpeg_index(const struct buffer *file, const struct jpeg_layout *layout,
                           struct buffer *indexed);
