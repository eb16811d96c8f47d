/*
 * A column is the cache of one field. Its unit is the chunk: a run of rows for an array, one file
 * for an image. A chunk is stored at most once on each device, and never moves or changes there.
 *
 * The loop owns a column. Only column_store, which touches nothing but regions, runs elsewhere.
 */
#pragma once

#include "daemon/device/devices.h"
#include "daemon/device/region.h"
#include "daemon/formats/catalog.h"

struct chunk {
    uint64_t bytes; /* in its cached form; 0 until it is first stored */
    struct picture picture;
    bool loading; /* someone is bringing it into a cache, so nobody else need */
};

/* What one device has of a column. */
struct replica {
    struct region *region;
    uint64_t *places; /* for each chunk, one more than its offset; 0 if it is not here */
};

struct column {
    struct dataset *dataset;
    const struct field *field;

    /* Dense rows lie where they would in one array. Pictures lie in the order that they came. */
    bool is_dense;
    uint64_t row_bytes; /* if dense */
    uint64_t chunk_rows;
    uint64_t chunk_count;

    struct chunk *chunks;
    struct replica *replicas; /* by the device's index */
    const struct devices *devices;
};

struct placement {
    struct device *device; /* NULL if no cache had room */
    uint64_t offset;
};

void column_initialize(struct column *column, struct dataset *dataset, const struct field *field,
                       const struct devices *devices);

/* Blocks while it gives the memory back. */
void column_finalize(struct column *column);

/* Readies the column for a device, and for the host. Comes before all that follows. */
MUST_CHECK bool column_prepare(struct column *column, struct device *device, struct error *error);

uint64_t column_rows_in(const struct column *column, uint64_t chunk);

/* About how much is read from storage for one row. */
uint64_t column_stored_row_bytes(const struct column *column);

/* The chunk's address on a device, or NULL. */
static inline const uint8_t *column_find(const struct column *column, const struct device *device,
                                         uint64_t chunk)
{
    const struct replica *replica = &column->replicas[device->index];
    if (!replica->places || !replica->places[chunk]) {
        return NULL;
    }
    return replica->region->base + replica->places[chunk] - 1;
}

/* A device that has the chunk, the host by preference, or NULL. */
struct device *column_holder(const struct column *column, uint64_t chunk);

/* Whether column_store is likely to find room for the chunk on this device. */
bool column_has_room(const struct column *column, const struct device *device, uint64_t chunk);

/* A chunk in its cached form, somewhere outside the cache that is to take it. */
struct arrival {
    uint64_t chunk;
    const uint8_t *address;
    uint64_t bytes;
    struct device *device; /* whose memory that is: the host's, or the target's */
};

/*
 * Queues the copy of a chunk into a device's cache. Finding no room is not an error. Wait for the
 * copy on device_between(arrival->device, target), and then have the loop record the placement.
 */
MUST_CHECK bool column_store(const struct column *column, const struct arrival *arrival,
                             struct device *target, struct placement *placement,
                             struct error *error);

void column_record(struct column *column, uint64_t chunk, struct placement placement,
                   uint64_t bytes, struct picture picture);

/* The cache memory that the column holds on a device. */
uint64_t column_bytes_on(const struct column *column, const struct device *device);
