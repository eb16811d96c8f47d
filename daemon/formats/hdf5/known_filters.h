/* The filters that the chunk engine can undo, by the numbers that HDF5 gives them. */
#pragma once

#include "daemon/codecs/hdf5_filters.h"

#include <stddef.h>

enum {
    HDF5_FILTER_DEFLATE = 1,
    HDF5_FILTER_SHUFFLE = 2,
    HDF5_FILTER_FLETCHER32 = 3,
    HDF5_FILTER_LZF = 32000,
    HDF5_FILTER_BLOSC = 32001,
    HDF5_FILTER_LZ4 = 32004,
    HDF5_FILTER_ZSTD = 32015,
};

/* NULL if it is not known. */
static inline filter_undo *hdf5_find_filter(uint32_t number)
{
    switch (number) {
    case HDF5_FILTER_DEFLATE:
        return filter_zlib;
    case HDF5_FILTER_SHUFFLE:
        return filter_shuffle;
    case HDF5_FILTER_FLETCHER32:
        return filter_fletcher32;
    case HDF5_FILTER_LZF:
        return filter_lzf;
    case HDF5_FILTER_BLOSC:
        return filter_blosc;
    case HDF5_FILTER_LZ4:
        return filter_lz4_blocks;
    case HDF5_FILTER_ZSTD:
        return filter_zstd;
    default:
        return NULL;
    }
}
