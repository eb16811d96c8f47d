/*
 * Version 3's list of codecs: some that work on the array, one that makes bytes of it, and some
 * that work on those. Sharding makes bytes, and has such a list for the chunks within.
 */
#include "base/size.h"
#include "daemon/codecs/filters.h"
#include "daemon/formats/zarr/zarr.h"

#include <string.h>

enum {
    SHARD_CHUNKS_MAX = 16 * 1024 * 1024
};

static const char *codec_name(const json_t *step)
{
    const char *name = zarr_name(step);
    const size_t prefix = strlen("numcodecs.");
    return strncmp(name, "numcodecs.", prefix) ? name : name + prefix;
}

static bool codec_is(const json_t *step, const char *name)
{
    return !strcmp(codec_name(step), name);
}

static bool works_on_arrays(const json_t *step)
{
    return codec_is(step, "transpose") || codec_is(step, "delta") || codec_is(step, "bitround");
}

static bool refuse_place(const json_t *step, struct error *problem)
{
    return fail(problem, ERROR_DATA,
                "uses the codec '%.64s' where gpufeed cannot undo it; save it with transposes "
                "first, compressors last, and all others inside its shards",
                codec_name(step));
}

static bool parse_transpose(const json_t *step, struct grid *grid, struct error *problem)
{
    uint64_t axes[GRID_RANK_MAX];
    if (!zarr_parse_sizes(zarr_setting(step, "order"), "order", grid->rank, axes, problem)) {
        return false;
    }
    uint8_t earlier[GRID_RANK_MAX];
    memcpy(earlier, grid->order, sizeof earlier);
    bool is_taken[GRID_RANK_MAX] = {false};
    for (uint32_t place = 0; place < grid->rank; place++) {
        if (axes[place] >= grid->rank || is_taken[axes[place]]) {
            return fail(problem, ERROR_DATA,
                        "has an 'order' that does not name each axis once; mend its metadata");
        }
        is_taken[axes[place]] = true;
        grid->order[place] = earlier[axes[place]];
    }
    return true;
}

static bool parse_byte_order(const json_t *step, bool *is_big_endian, struct error *problem)
{
    const char *order = zarr_text(zarr_setting(step, "endian"), "little");
    *is_big_endian = !strcmp(order, "big");
    return *is_big_endian || !strcmp(order, "little") ||
           fail(problem, ERROR_DATA, "has the unknown byte order '%.64s'; mend its metadata",
                order);
}

/* The filters so far took numbers, which this codec then stored in its byte order. */
static bool parse_bytes(const json_t *step, struct grid *grid, struct error *problem)
{
    if (!parse_byte_order(step, &grid->is_big_endian, problem)) {
        return false;
    }
    grid->is_big_endian = grid->is_big_endian && dtypes[grid->dtype].size > 1;
    for (uint32_t index = 0; index < grid->filter_count; index++) {
        struct filter *filter = &grid->filters[index];
        if (filter->is_big_endian ||
            (filter->undo == filter_delta && filter->dtype != grid->dtype)) {
            return fail(problem, ERROR_DATA,
                        "uses the codec 'delta' with another type than its own; save it without");
        }
        filter->is_big_endian = grid->is_big_endian;
    }
    return true;
}

static bool parse_index(const json_t *step, struct zarr_shards *shards, struct error *problem)
{
    const char *location = zarr_text(zarr_setting(step, "index_location"), "end");
    shards->index_is_first = !strcmp(location, "start");
    if (!shards->index_is_first && strcmp(location, "end") != 0) {
        return fail(problem, ERROR_DATA,
                    "has the unknown 'index_location' '%.64s'; mend its metadata", location);
    }
    const json_t *codecs = zarr_setting(step, "index_codecs");
    const json_t *first = json_array_get(codecs, 0);
    shards->index_has_checksum = !strcmp(zarr_name(json_array_get(codecs, 1)), "crc32c");
    if (!codec_is(first, "bytes") || json_array_size(codecs) != 1U + shards->index_has_checksum) {
        return fail(problem, ERROR_DATA,
                    "has other 'index_codecs' than 'bytes' and 'crc32c'; save it with those");
    }
    return parse_byte_order(first, &shards->index_is_big_endian, problem);
}

/* The codec sees a shard after any transposes, so its shape and its index go by their order. */
static bool parse_sharding(const json_t *step, struct zarr_array *array, struct error *problem)
{
    struct grid *grid = &array->grid;
    struct zarr_shards *shards = &array->shards;
    if (shards->has_index) {
        return fail(problem, ERROR_DATA,
                    "has shards within shards; save it with one level of sharding");
    }
    uint64_t sizes[GRID_RANK_MAX];
    if (!zarr_parse_sizes(zarr_setting(step, "chunk_shape"), "chunk_shape", grid->rank, sizes,
                          problem)) {
        return false;
    }
    shards->has_index = true;
    shards->index_entries = 1;
    memcpy(shards->index_order, grid->order, sizeof grid->order);
    for (uint32_t place = 0; place < grid->rank; place++) {
        const uint8_t axis = grid->order[place];
        if (!sizes[place] || grid->chunk_sizes[axis] % sizes[place]) {
            return fail(problem, ERROR_DATA,
                        "has chunks that do not divide its shards; mend its metadata");
        }
        shards->chunks_along[axis] = grid->chunk_sizes[axis] / sizes[place];
        grid->chunk_sizes[axis] = sizes[place];
        if (!size_scale(&shards->index_entries, shards->chunks_along[axis]) ||
            shards->index_entries > SHARD_CHUNKS_MAX) {
            return fail(problem, ERROR_DATA,
                        "has more than %d chunks in a shard; save it with smaller shards",
                        SHARD_CHUNKS_MAX);
        }
    }
    return parse_index(step, shards, problem) &&
           zarr_parse_codecs(zarr_setting(step, "codecs"), array, problem);
}

static bool add_filters(const json_t *step, struct grid *grid, struct error *problem)
{
    return zarr_add_filters(codec_name(step), json_object_get(step, "configuration"), grid,
                            problem);
}

static bool parse_before_bytes(const json_t *step, struct grid *grid, struct error *problem)
{
    if (codec_is(step, "transpose")) {
        /* The engine transposes after all filters. */
        return grid->filter_count ? refuse_place(step, problem)
                                  : parse_transpose(step, grid, problem);
    }
    return add_filters(step, grid, problem) &&
           (works_on_arrays(step) || refuse_place(step, problem));
}

bool zarr_parse_codecs(const json_t *codecs, struct zarr_array *array, struct error *problem)
{
    struct grid *grid = &array->grid;
    bool has_bytes = false;
    for (size_t index = 0; index < json_array_size(codecs); index++) {
        const json_t *step = json_array_get(codecs, index);
        const bool is_sharding = codec_is(step, "sharding_indexed");
        const bool makes_bytes = is_sharding || codec_is(step, "bytes");
        if (has_bytes && (makes_bytes || works_on_arrays(step))) {
            return refuse_place(step, problem);
        }
        if (is_sharding) {
            /* A filter over a whole shard would keep its chunks from being read one by one. */
            const json_t *next = json_array_get(codecs, index + 1);
            if (next || grid->filter_count) {
                return refuse_place(next ? next : json_array_get(codecs, index - 1), problem);
            }
            return parse_sharding(step, array, problem);
        }
        const bool is_done = makes_bytes ? parse_bytes(step, grid, problem)
                             : has_bytes ? add_filters(step, grid, problem)
                                         : parse_before_bytes(step, grid, problem);
        if (!is_done) {
            return false;
        }
        has_bytes = has_bytes || makes_bytes;
    }
    return has_bytes || fail(problem, ERROR_DATA, "lacks the codec 'bytes'; mend its metadata");
}
