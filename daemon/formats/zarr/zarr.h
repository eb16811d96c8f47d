/* What the files of the Zarr format share. */
#pragma once

#include "daemon/formats/grid.h"

#include <jansson.h>

/* How chunks are packed into files. Without sharding, a file is a shard of one chunk. */
struct zarr_shards {
    uint64_t chunks_along[GRID_RANK_MAX];
    bool has_index;
    uint64_t index_entries;
    uint8_t index_order[GRID_RANK_MAX]; /* the axes as the index has them, slowest first */
    bool index_is_first;
    bool index_is_big_endian;
    bool index_has_checksum;
};

struct zarr_array {
    struct grid grid;
    struct zarr_shards shards;
    bool keys_have_prefix;  /* "c", as in "c/0/1" */
    const char *separators; /* of which any may stand between a key's numbers */
};

/*
 * A listed metadata file's object, to be released with json_decref. Users' attributes are null in
 * it, and numbers that jansson cannot hold are strings.
 */
MUST_CHECK json_t *zarr_load_json(struct catalog *catalog, size_t file, struct error *error);

/* Where the value is not a string, this is `fallback`. */
static inline const char *zarr_text(const json_t *value, const char *fallback)
{
    return json_is_string(value) ? json_string_value(value) : fallback;
}

/* Version 3 names a thing by a string, or by an object that may also configure it. */
static inline const char *zarr_name(const json_t *thing)
{
    return zarr_text(json_object_get(thing, "name"), zarr_text(thing, ""));
}

static inline json_t *zarr_setting(const json_t *thing, const char *key)
{
    return json_object_get(json_object_get(thing, "configuration"), key);
}

/* A type as NumPy spells it: "<f4" or "float32". */
bool zarr_find_type(const char *text, enum dtype *dtype, bool *is_big_endian);

/* These fail with a field's problem, which goes on from "field 'x' ". */

MUST_CHECK bool zarr_parse_array_2(json_t *metadata, struct zarr_array *array,
                                   struct error *problem);
MUST_CHECK bool zarr_parse_array_3(json_t *metadata, struct zarr_array *array,
                                   struct error *problem);
MUST_CHECK bool zarr_check_group_3(json_t *metadata, struct error *problem);

/* A list of `rank` sizes. `key` is what the metadata calls it. */
MUST_CHECK bool zarr_parse_sizes(const json_t *list, const char *key, uint32_t rank,
                                 uint64_t *sizes, struct error *problem);

MUST_CHECK bool zarr_parse_type(const json_t *type, struct grid *grid, struct error *problem);

/* The grid's type and byte order must be settled. */
MUST_CHECK bool zarr_parse_fill(const json_t *value, struct grid *grid, struct error *problem);

/* Version 3's. The grid comes with its type, C order, and the shape of a file for a chunk's. */
MUST_CHECK bool zarr_parse_codecs(const json_t *codecs, struct zarr_array *array,
                                  struct error *problem);

/* Puts a codec's filters before the grid's others. `name` is numcodecs', as "zstd". */
MUST_CHECK bool zarr_add_filters(const char *name, const json_t *settings, struct grid *grid,
                                 struct error *problem);

/* Sets the extents of the chunks in a listed file, which is the shard at `place`. */
MUST_CHECK bool zarr_place_shard(struct catalog *catalog, const struct zarr_array *array,
                                 size_t file, const uint64_t *place, struct extent *extents,
                                 struct error *error);
