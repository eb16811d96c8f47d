/*
 * A column is the cache of one field. Its unit is the chunk: a run of rows for an array, one sample
 * where shapes vary. A chunk is stored at most once on each device, and never moves or changes
 * there; eviction.h says how it leaves.
 *
 * The loop owns a column. Only column_store, which touches nothing but regions, runs elsewhere.
 */
#pragma once

#include "daemon/device/devices.h"
#include "daemon/device/region.h"
#include "daemon/formats/catalog.h"
#include "daemon/io/spool.h"

struct chunk {
    uint64_t bytes; /* in its cached form; 0 until it is first stored */
    struct picture picture;
    bool loading;          /* someone is bringing it into a cache, so nobody else need */
    bool is_spooled;       /* of a banded column */
    uint32_t framed_bytes; /* in a compressed replica; 0 if it lies there as it is */
};

/* What one device has of a column. */
struct replica {
    struct region *region;
    uint64_t *places;   /* for each chunk, one more than its offset; 0 if it is not here */
    size_t views;       /* clients that have it mapped, or are about to */
    bool is_original;   /* it has published rows that cannot be had from anywhere else */
    bool is_compressed; /* its chunks lie in the order that they came; see compression.h */
    bool is_leaving;    /* in part or whole: the region's limit is lowered */
};

/* Eviction's account of a column. */
struct retreat {
    size_t visits;
    size_t old_visits; /* begun before `begun_at`, so they may have addresses that are leaving */
    uint64_t begun_at;
    bool is_under_way;
    struct spool *spool; /* that is leaving too */
    struct task task;
};

/* The state of a field that is LAYOUT_WHOLE; see feed/unpack.h. */
struct unpacking {
    struct unpack *job;
    bool overflows;        /* the caches turned out not to have room for it */
    struct error *failure; /* of the last job */
    uint64_t failed_at;    /* by the cache's clock */
};

struct column {
    struct dataset *dataset;
    const struct field *field;

    /* Dense rows lie where they would in one array. Pictures lie in the order that they came. */
    bool is_dense;
    bool is_banded;        /* a row cannot be read without decoding all of its chunk */
    uint64_t row_bytes;    /* if dense */
    uint64_t stored_bytes; /* of all rows: if dense exactly, and else about, once decoded */
    uint64_t grid_bytes;   /* in its files, if it is a grid of chunks; otherwise UINT64_MAX */
    uint64_t chunk_rows;
    uint64_t chunk_count;
    struct framing framing; /* of its compressed replicas */

    struct kept_column *kept; /* its part of the dataset's record, where its tables lie */
    struct chunk *chunks;
    struct replica *replicas; /* by the device's index */
    const struct devices *devices;
    /* Decoded rows that fit in no cache: all if they were unpacked, and some if it is banded. */
    struct spool *spool;
    bool awaits_spool;
    bool is_spool_full;
    const struct windows *windows; /* if it is only those, and has no cache of its own */
    struct unpacking unpacking;
    struct retreat retreat;
};

struct placement {
    struct device *device; /* NULL if no cache had room */
    uint64_t offset;
    uint32_t framed_bytes; /* if it was compressed */
};

/* For a field of the dataset's catalog. */
void column_initialize(struct column *column, struct dataset *dataset, const struct field *field,
                       const struct devices *devices);

/* Blocks while it gives the memory back. */
void column_finalize(struct column *column);

/* Readies the column for a device, and for the host. Comes before all that follows. */
MUST_CHECK bool column_prepare(struct column *column, struct device *device, struct error *error);

/* The part of that which concerns one device, with segments of a given size. */
MUST_CHECK bool column_prepare_replica(struct column *column, struct device *device,
                                       uint64_t segment_bytes, struct error *error);

/* For a replica that holds nothing yet. */
void column_set_compressed(struct column *column, const struct device *device,
                           enum compressor compressor);

/* The addresses that it needs on a device. */
uint64_t column_capacity(const struct column *column, const struct device *device);

/* For a spool that can be read from, or NULL when it leaves. */
void column_set_spool(struct column *column, struct spool *spool);

/* After a banded column's chunk has been written to its spool. False if the budget refuses it. */
bool column_record_spooled(struct column *column, uint64_t chunk);

/* The spool that has the chunk, or NULL. */
static inline const struct spool *column_spool_of(const struct column *column, uint64_t chunk)
{
    return !column->is_banded || column->chunks[chunk].is_spooled ? column->spool : NULL;
}

uint64_t column_dense_offset(const struct column *column, uint64_t chunk);
uint64_t column_rows_in(const struct column *column, uint64_t chunk);

/* How many of these rows lie in the chunk before the first that does not. */
static inline size_t column_count_in_chunk(const struct column *column, uint64_t chunk,
                                           const uint64_t *rows, size_t count)
{
    size_t index = 0;
    while (index < count && rows[index] - chunk * column->chunk_rows < column->chunk_rows) {
        index++;
    }
    return index;
}

/* About how much is read from storage for one row. */
uint64_t column_stored_row_bytes(const struct column *column);

/* What a chunk takes in a cache. If its shape varies and it has never been there, a guess. */
uint64_t column_chunk_bytes(const struct column *column, uint64_t chunk);

/* How much of it is the only copy, if it is published. */
static inline uint64_t column_original_bytes(const struct column *column)
{
    return column->is_dense ? column->stored_bytes : 0;
}

/* About how much it takes when all of it is cached. */
uint64_t column_cached_bytes(const struct column *column);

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

/* Whether chunks lie on the device in the order that they came, and not as in one array. */
static inline bool column_appends(const struct column *column, const struct device *device)
{
    return !column->is_dense || column->replicas[device->index].is_compressed;
}

/* These two are for a chunk that the device has. */
static inline bool column_is_framed(const struct column *column, const struct device *device,
                                    uint64_t chunk)
{
    return column->replicas[device->index].is_compressed && column->chunks[chunk].framed_bytes;
}

static inline uint64_t column_placed_bytes(const struct column *column, const struct device *device,
                                           uint64_t chunk)
{
    return column_is_framed(column, device, chunk) ? column->chunks[chunk].framed_bytes
                                                   : column->chunks[chunk].bytes;
}

static inline bool column_has_original(const struct column *column, const struct device *device,
                                       uint64_t chunk)
{
    return column->replicas[device->index].is_original && column_find(column, device, chunk);
}

/* A device that has the chunk as it is, the host by preference, or NULL. */
struct device *column_holder(const struct column *column, uint64_t chunk);

/* Copies among the originals could never be evicted, so only a view puts them there. */
static inline bool column_takes_copies(const struct column *column, const struct device *device)
{
    const struct replica *replica = &column->replicas[device->index];
    return !replica->is_original || replica->views;
}

/* What a device must newly have to hold the chunk. On a GPU, a row comes with all before it. */
uint64_t column_cost(const struct column *column, const struct device *device, uint64_t chunk);

/* Whether column_store is likely to find room for the chunk on this device. */
bool column_has_room(const struct column *column, const struct device *device, uint64_t chunk);

/*
 * Whether the device has room for `bytes` more of the column, or else for all that it still lacks.
 * The host is not asked to hold what the `gpu` has.
 */
bool column_has_leeway(const struct column *column, const struct device *device,
                       const struct device *gpu, uint64_t bytes);

/* A chunk in its cached form, somewhere outside the cache that is to take it. */
struct arrival {
    uint64_t chunk;
    const uint8_t *address;
    uint64_t bytes;
    bool is_framed;
    struct device *device; /* whose memory that is: the host's, or the target's */
    struct copies *copies; /* if it is pinned: those for a GPU that the caller will queue */
};

/*
 * Queues the copy of a chunk into a device's cache. Finding no room is not an error. Wait for the
 * copy on device_between(arrival->device, target), and then have the loop record the placement.
 */
MUST_CHECK bool column_store(const struct column *column, const struct arrival *arrival,
                             struct device *target, struct placement *placement,
                             struct error *error);

/* False if eviction has taken the place in the meantime. */
bool column_record(struct column *column, uint64_t chunk, struct placement placement,
                   uint64_t bytes, struct picture picture);

/* Forgets the chunks that reach past `limit` on a device, and stores no more there. */
void column_limit(struct column *column, const struct device *device, uint64_t limit);

/* Whether its memory on the device must stay: it is an original, or a client has it mapped. */
bool column_is_kept(const struct column *column, const struct device *device);

void column_set_original(struct column *column, const struct device *device, bool is_original);

/* After its unpacking has begun or ended. */
void column_settle_purpose(const struct column *column, const struct device *device);

void column_add_view(struct column *column, const struct device *device);
void column_remove_view(struct column *column, const struct device *device);

/* The cache memory that the column holds on a device. */
uint64_t column_bytes_on(const struct column *column, const struct device *device);
