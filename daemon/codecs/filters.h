/* The filters that Zarr and HDF5 have in common. Each is a `struct filter`'s `undo`. */
#pragma once

#include "daemon/codecs/filter.h"

typedef bool filter_undo(const struct filter *filter, struct filtered *chunk, struct error *error);

filter_undo filter_blosc;   /* Blosc 1, with any of its compressors and shuffles */
filter_undo filter_zstd;    /* one frame or several */
filter_undo filter_gzip;    /* one member or several */
filter_undo filter_zlib;    /* which HDF5 calls gzip */
filter_undo filter_lz4;     /* one block after its plain size, as numcodecs writes it */
filter_undo filter_crc32c;  /* verifies the last four bytes, and drops them */
filter_undo filter_shuffle; /* of `element_bytes`; bytes that make no whole element stay */
filter_undo filter_delta;   /* of `dtype`, but not bool or bfloat16; the byte order stays */
filter_undo filter_widen;   /* integers of `dtype` to `element_bytes`; the byte order stays */

/* The most that a decompressor may make. A checksum or another compressor may lie inside it. */
static inline uint64_t filtered_limit(const struct filtered *chunk)
{
    return chunk->plain_bytes + chunk->plain_bytes / 16 + 1024;
}

/* Set the error of a decompressor. `method` is as "zstd". */
void filter_report_damage(const char *method, struct error *error);
void filter_report_excess(const char *method, const struct filtered *chunk, struct error *error);
