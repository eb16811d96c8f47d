/*
 * libhdf5 is not thread-safe, and crashes or loops on damaged files, so the daemon never calls it.
 * For each file it starts its own program again as a scanner, which reports through a pipe where
 * the data lies. The daemon believes none of that unchecked, so these structs hold plain integers.
 *
 * The report is a record for each link, and then RECORD_END. It travels in frames, so that the
 * scanner can give up at any point.
 */
#pragma once

#include "base/size.h"
#include "daemon/formats/grid.h"

enum {
    HDF5_LINKS_MAX = 20 * 1000, /* each is counted once for each way to it */
    HDF5_DEPTH_MAX = 64,
    HDF5_BATCH_MAX = 4096, /* chunks or samples */
    HDF5_PROBLEM_SIZE = 512,
};

/* The most that the scanner decodes from a file. */
static inline uint64_t hdf5_decoded_limit(uint64_t file_size)
{
    return GIB + 1024 * MIN(file_size, SIZE_LIMIT / 2048);
}

struct hdf5_frame {
    uint64_t failure; /* an error code, if a message follows in place of more of the report */
    uint64_t bytes;
};

/* A uint64_t. All but the first two go on with a `struct hdf5_array` and its members. */
enum hdf5_record {
    RECORD_END,
    RECORD_NOTHING,    /* the scanner has started, or has met a link that makes no field */
    RECORD_UNSERVED,   /* it has no rows, or each member has a problem */
    RECORD_CONTIGUOUS, /* then a uint64_t, its offset in the file */
    RECORD_CHUNKED,    /* then a `struct hdf5_grid`, and batches of `struct hdf5_chunk` */
    RECORD_DECODED,    /* then all its items */
    RECORD_RAGGED,     /* then batches of uint32_t lengths, each batch followed by its elements */
};
/* A batch begins with its count as a uint64_t. The last is empty. */

struct hdf5_array {
    char name[FIELD_NAME_MAX + 1];
    uint32_t rank;
    uint64_t sizes[GRID_RANK_MAX];
    uint64_t item_bytes;
    uint64_t chunk_bytes; /* that the library must decode to give any item, or 0 */
    uint32_t has_records;
    uint32_t member_count; /* 1 without records */
};

struct hdf5_member {
    char name[FIELD_NAME_MAX + 1];
    char problem[HDF5_PROBLEM_SIZE]; /* or "" */
    uint32_t dtype;
    uint32_t is_big_endian;
    uint32_t rank;
    uint64_t sizes[SAMPLE_RANK_MAX];
    uint64_t offset;
};

struct hdf5_filter {
    uint32_t number;
    uint32_t parameter; /* its first, which for a shuffle is the size of an element */
};

struct hdf5_grid {
    uint64_t chunk_sizes[GRID_RANK_MAX];
    uint8_t fill[16];
    uint32_t filter_count;
    struct hdf5_filter filters[FILTERS_MAX]; /* in the order that undoes them */
};

/* They come in C order, and may end early if the rest are absent. */
struct hdf5_chunk {
    uint64_t offset;
    uint32_t bytes; /* 0 if it is absent */
    uint32_t skipped_filters;
};
