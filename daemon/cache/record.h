/*
 * A record is a dataset's description and its columns' tables, in one file in memory. The tables
 * are the very ones in use, and a chunk enters them only once it is whole. So whenever the daemon
 * dies, the record and the segments are all that the next one needs; see restore.h.
 *
 *     header, a label for each device, the description as a packed Publish,
 *     and for each column: a kept_column, and a kept_replica for each device
 *
 * Its keepsake is named ID, those of its segments ID.COLUMN.LABEL.NUMBER, and those of its spools
 * ID.COLUMN.
 */
#pragma once

#include "daemon/cache/dataset.h"
#include "proto/gpufeed.pb-c.h"

/*
 * Raise its last digits with any change to a record, or to a cached form such as indexed JPEG. The
 * layouts of earlier releases must then be migrated; see docs/compatibility.md.
 */
#define RECORD_LAYOUT UINT64_C(0x6770756665656403)

struct record {
    uint64_t layout;
    uint64_t bytes;
    uint64_t description_bytes; /* to the next multiple of eight, they are zero */
    uint64_t signature;
    uint64_t origin;
    uint64_t version;
    uint64_t file_bytes;
    uint32_t owner;
    int32_t publisher;
    uint32_t device_count;
    uint8_t is_published;
    uint8_t is_complete; /* as published data is not, until its upload has ended */
    uint8_t is_current;
    uint8_t preloads_begun; /* and never ended */
    char labels[][DEVICE_LABEL_SIZE];
};

struct kept_column {
    uint64_t rows;
    uint64_t chunk_rows;
    uint64_t spool_bytes;
    struct chunk chunks[];
};

struct kept_replica {
    uint64_t capacity; /* of its region; 0 if there is none */
    uint64_t segment_bytes;
    uint32_t is_original;
    uint32_t compressor;
    uint64_t places[];
};

/* From a kept_column to a device's kept_replica, or with the count of devices, to the next. */
static inline uint64_t kept_replica_offset(uint64_t chunk_count, size_t device)
{
    return sizeof(struct kept_column) + chunk_count * sizeof(struct chunk) +
           device * (sizeof(struct kept_replica) + chunk_count * sizeof(uint64_t));
}

static inline uint64_t record_description_offset(const struct record *record)
{
    return sizeof *record + record->device_count * sizeof record->labels[0];
}

static inline uint64_t record_columns_offset(const struct record *record)
{
    return record_description_offset(record) + round_up(record->description_bytes, 8);
}

/* Makes the dataset's record, under a new id unless it has one. Returns its descriptor, or -1. */
MUST_CHECK int record_create(struct dataset *dataset, struct error *error);

/* Gives that to the keeper, in place of any of the same name, and closes it. */
void record_keep(const struct dataset *dataset, int descriptor);

void record_destroy(struct dataset *dataset);

/* After the dataset's identity has changed, or whether it is current. */
void record_update(const struct dataset *dataset);

struct kept_replica *record_replica(const struct column *column, const struct device *device);

/* The name of a column's spool, or with a device's label, of a region. */
struct keepsake record_part(const struct column *column, const char *label);

/* A copy that nobody can change. The caller closes it. On failure its descriptor is -1. */
struct keepsake record_copy(const struct dataset *dataset, struct error *error);
