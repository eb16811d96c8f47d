/* Whether a GPU is to cache a column compressed; see kernels/frames.h. */
#pragma once

#include "daemon/cache/column.h"

struct compression {
    enum compressor compressor;
    const char *reason; /* NULL where the question does not arise */
};

/* Whether the device's budget has room for all of the column as it is. */
bool compression_is_needless(const struct column *column, const struct device *device);

/* It goes by the budgets, not by what is free, so it is settled once for each column and GPU. */
struct compression compression_choose(const struct column *column, const struct device *device);

/* About what all of the column takes in the device's cache. */
uint64_t compression_expected_bytes(const struct column *column, const struct device *device);

/* NULL for none. */
const char *compressor_name(enum compressor compressor);
