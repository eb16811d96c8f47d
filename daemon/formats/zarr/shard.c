/* A shard is a file of chunks, with an index of where each lies at its start or its end. */
#include "base/size.h"
#include "daemon/codecs/filters.h"
#include "daemon/formats/source.h"
#include "daemon/formats/zarr/zarr.h"

#include <byteswap.h>
#include <inttypes.h>

/* Both are UINT64_MAX for a chunk that was never written. */
struct entry {
    uint64_t offset;
    uint64_t bytes;
};

/* The number of a shard's Nth chunk in the array. False if it lies past the array's edge. */
static bool find_chunk(const struct zarr_array *array, const uint64_t *place, uint64_t within,
                       uint64_t *number)
{
    const struct zarr_shards *shards = &array->shards;
    const uint32_t rank = array->grid.rank;
    uint64_t position[GRID_RANK_MAX] = {0};
    for (uint32_t step = rank; step-- > 0;) {
        const uint32_t axis = shards->has_index ? shards->index_order[step] : step;
        const uint64_t count = shards->chunks_along[axis];
        position[axis] = place[axis] * count + within % count;
        within /= count;
    }
    *number = 0;
    for (uint32_t axis = 0; axis < rank; axis++) {
        const uint64_t count = grid_chunks_along(&array->grid, axis);
        if (position[axis] >= count) {
            return false;
        }
        *number = *number * count + position[axis];
    }
    return true;
}

static bool read_index(struct catalog *catalog, size_t file, uint64_t offset, struct buffer *index,
                       struct error *error)
{
    struct source source;
    if (!source_open(&source, catalog, file, error)) {
        return false;
    }
    size_t size = index->size;
    const bool is_read =
        source_seek(&source, offset, error) && source_read(&source, index->data, &size, error);
    source_close(&source);
    return is_read && (size == index->size ||
                       fail(error, ERROR_DATA, "it is changing; open it once it has been written"));
}

static bool verify_index(const struct zarr_shards *shards, const struct buffer *index,
                         struct error *error)
{
    struct filtered checked = {.data = index->data, .size = index->size};
    return !shards->index_has_checksum || filter_crc32c(NULL, &checked, error) ||
           fail(error, ERROR_DATA,
                "the shard's index does not match its CRC-32C, so it is damaged or cut off; "
                "replace the file");
}

/* Chunks may lie anywhere in `room`. */
static bool place_chunks(const struct zarr_array *array, const uint64_t *place,
                         const struct entry *entries, struct extent room, struct extent *extents,
                         struct error *error)
{
    const uint64_t end = room.offset + room.bytes;
    for (uint64_t within = 0; within < array->shards.index_entries; within++) {
        struct entry entry = entries[within];
        if (entry.offset == UINT64_MAX && entry.bytes == UINT64_MAX) {
            continue;
        }
        if (array->shards.index_is_big_endian) {
            entry = (struct entry){bswap_64(entry.offset), bswap_64(entry.bytes)};
        }
        if (entry.offset < room.offset || entry.offset > end || entry.bytes > end - entry.offset) {
            return fail(error, ERROR_DATA,
                        "the shard's index puts chunk %" PRIu64
                        " outside its data, so it is damaged or cut off; replace the file",
                        within);
        }
        uint64_t number = 0;
        if (find_chunk(array, place, within, &number)) {
            extents[number] =
                (struct extent){.file = room.file, .offset = entry.offset, .bytes = entry.bytes};
        }
    }
    return true;
}

bool zarr_place_shard(struct catalog *catalog, const struct zarr_array *array, size_t file,
                      const uint64_t *place, struct extent *extents, struct error *error)
{
    const struct zarr_shards *shards = &array->shards;
    struct extent room = {.file = (uint32_t)file, .bytes = catalog->files[file].size};
    if (!shards->has_index) {
        uint64_t number = 0;
        if (find_chunk(array, place, 0, &number)) {
            extents[number] = room;
        }
        return true;
    }

    const uint64_t index_bytes = shards->index_entries * sizeof(struct entry) +
                                 (shards->index_has_checksum ? sizeof(uint32_t) : 0);
    if (room.bytes < index_bytes) {
        return fail(error, ERROR_DATA,
                    "the shard is cut off: it has %" PRIu64
                    " bytes, and its index alone takes %" PRIu64 "; replace the file",
                    room.bytes, index_bytes);
    }
    room.bytes -= index_bytes;
    room.offset = shards->index_is_first ? index_bytes : 0;
    struct buffer index;
    if (!buffer_create(&index, catalog->watch->ledger, index_bytes, error)) {
        return false;
    }
    const bool is_done =
        read_index(catalog, file, shards->index_is_first ? 0 : room.bytes, &index, error) &&
        verify_index(shards, &index, error) &&
        place_chunks(array, place, (const struct entry *)index.data, room, extents, error);
    buffer_destroy(&index);
    return is_done;
}
