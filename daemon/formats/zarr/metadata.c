/* What a .zarray or a zarr.json says of an array. */
#include "base/size.h"
#include "daemon/formats/zarr/zarr.h"

#include <string.h>

static const char *const array_keys[] = {
    "zarr_format",
    "node_type",
    "shape",
    "data_type",
    "chunk_grid",
    "fill_value",
    "codecs",
    "chunk_key_encoding",
    "attributes",
    "dimension_names",
    "storage_transformers",
    NULL,
};

static const char *const group_keys[] = {
    "zarr_format", "node_type", "attributes", "consolidated_metadata", NULL,
};

bool zarr_parse_sizes(const json_t *list, const char *key, uint32_t rank, uint64_t *sizes,
                      struct error *problem)
{
    bool is_valid = json_is_array(list) && json_array_size(list) == rank;
    for (uint32_t axis = 0; is_valid && axis < rank; axis++) {
        const json_t *size = json_array_get(list, axis);
        sizes[axis] = (uint64_t)json_integer_value(size);
        is_valid = json_is_integer(size) && sizes[axis] <= SIZE_LIMIT;
    }
    return is_valid ||
           fail(problem, ERROR_DATA,
                "lacks a number from 0 to 2^56 for each axis in '%s'; mend its metadata", key);
}

static bool parse_shapes(const json_t *shape, const json_t *chunk_shape, const char *chunk_key,
                         struct zarr_array *array, struct error *problem)
{
    struct grid *grid = &array->grid;
    if (json_array_size(shape) > GRID_RANK_MAX) {
        return fail(problem, ERROR_DATA, "has %zu axes, and the limit is %d",
                    json_array_size(shape), GRID_RANK_MAX);
    }
    grid->rank = (uint32_t)json_array_size(shape);
    if (!zarr_parse_sizes(shape, "shape", grid->rank, grid->sizes, problem) ||
        !zarr_parse_sizes(chunk_shape, chunk_key, grid->rank, grid->chunk_sizes, problem)) {
        return false;
    }
    for (uint32_t axis = 0; axis < grid->rank; axis++) {
        if (grid->sizes[axis] && !grid->chunk_sizes[axis]) {
            return fail(problem, ERROR_DATA, "has chunks of no size; mend its metadata");
        }
        grid->chunk_sizes[axis] = MAX(grid->chunk_sizes[axis], 1);
        grid->order[axis] = (uint8_t)axis;
        array->shards.chunks_along[axis] = 1;
    }
    return true;
}

static bool parse_separator(const json_t *value, const char *fallback, struct zarr_array *array,
                            struct error *problem)
{
    const char *text = zarr_text(value, NULL);
    if (text && strcmp(text, ".") != 0 && strcmp(text, "/") != 0) {
        return fail(problem, ERROR_DATA, "has the unknown separator '%.64s'; mend its metadata",
                    text);
    }
    array->separators = !text ? fallback : *text == '.' ? "." : "/";
    return true;
}

static bool check_version(const json_t *metadata, json_int_t version, struct error *problem)
{
    return json_integer_value(json_object_get(metadata, "zarr_format")) == version ||
           fail(problem, ERROR_DATA,
                "has another 'zarr_format' than %lld; save it as Zarr version 2 or 3", version);
}

static bool parse_order(const json_t *value, struct grid *grid, struct error *problem)
{
    const char *order = zarr_text(value, "");
    if (strcmp(order, "F") != 0) {
        return !strcmp(order, "C") ||
               fail(problem, ERROR_DATA, "has another 'order' than C or F; mend its metadata");
    }
    for (uint32_t place = 0; place < grid->rank; place++) {
        grid->order[place] = (uint8_t)(grid->rank - 1 - place);
    }
    return true;
}

static bool add_codec_2(const json_t *step, struct grid *grid, struct error *problem)
{
    return !step || json_is_null(step) ||
           zarr_add_filters(zarr_text(json_object_get(step, "id"), ""), step, grid, problem);
}

static bool parse_codecs_2(const json_t *metadata, struct grid *grid, struct error *problem)
{
    const json_t *filters = json_object_get(metadata, "filters");
    if (filters && !json_is_null(filters) && !json_is_array(filters)) {
        return fail(problem, ERROR_DATA, "has 'filters' that are no list; mend its metadata");
    }
    for (size_t index = 0; index < json_array_size(filters); index++) {
        if (!add_codec_2(json_array_get(filters, index), grid, problem)) {
            return false;
        }
    }
    return add_codec_2(json_object_get(metadata, "compressor"), grid, problem);
}

bool zarr_parse_array_2(json_t *metadata, struct zarr_array *array, struct error *problem)
{
    struct grid *grid = &array->grid;
    /* Early writers nested chunks in folders without saying so. */
    return check_version(metadata, 2, problem) &&
           zarr_parse_type(json_object_get(metadata, "dtype"), grid, problem) &&
           parse_shapes(json_object_get(metadata, "shape"), json_object_get(metadata, "chunks"),
                        "chunks", array, problem) &&
           parse_order(json_object_get(metadata, "order"), grid, problem) &&
           parse_separator(json_object_get(metadata, "dimension_separator"), "./", array,
                           problem) &&
           parse_codecs_2(metadata, grid, problem) &&
           zarr_parse_fill(json_object_get(metadata, "fill_value"), grid, problem);
}

/* An extension may change what the data means, unless it says otherwise. */
static bool check_keys(json_t *metadata, const char *const *known_keys, struct error *problem)
{
    for (void *item = json_object_iter(metadata); item;
         item = json_object_iter_next(metadata, item)) {
        const char *key = json_object_iter_key(item);
        const char *const *known = known_keys;
        while (*known && strcmp(*known, key) != 0) {
            known++;
        }
        const json_t *is_needed = json_object_get(json_object_iter_value(item), "must_understand");
        if (!*known && !json_is_false(is_needed)) {
            return fail(problem, ERROR_DATA,
                        "needs the extension '%.64s', which gpufeed does not know; save it without",
                        key);
        }
    }
    return true;
}

static bool check_storage(const json_t *metadata, struct error *problem)
{
    const json_t *transformers = json_object_get(metadata, "storage_transformers");
    if (json_array_size(transformers) || json_is_object(transformers)) {
        return fail(problem, ERROR_DATA,
                    "needs the storage transformer '%.64s', which gpufeed does not know; save it "
                    "without",
                    zarr_name(json_array_get(transformers, 0)));
    }
    const char *grid = zarr_name(json_object_get(metadata, "chunk_grid"));
    return !strcmp(grid, "regular") ||
           fail(problem, ERROR_DATA, "has a '%.64s' grid of chunks; save it with a regular one",
                grid);
}

static bool parse_key_encoding(const json_t *encoding, struct zarr_array *array,
                               struct error *problem)
{
    const char *name = zarr_name(encoding);
    array->keys_have_prefix = !strcmp(name, "default");
    if (!array->keys_have_prefix && strcmp(name, "v2") != 0) {
        return fail(problem, ERROR_DATA,
                    "names its chunks by the encoding '%.64s'; save it with 'default' or 'v2'",
                    name);
    }
    return parse_separator(zarr_setting(encoding, "separator"), array->keys_have_prefix ? "/" : ".",
                           array, problem);
}

bool zarr_parse_array_3(json_t *metadata, struct zarr_array *array, struct error *problem)
{
    const json_t *chunk_shape =
        zarr_setting(json_object_get(metadata, "chunk_grid"), "chunk_shape");
    return check_version(metadata, 3, problem) && check_keys(metadata, array_keys, problem) &&
           check_storage(metadata, problem) &&
           zarr_parse_type(json_object_get(metadata, "data_type"), &array->grid, problem) &&
           parse_shapes(json_object_get(metadata, "shape"), chunk_shape, "chunk_shape", array,
                        problem) &&
           parse_key_encoding(json_object_get(metadata, "chunk_key_encoding"), array, problem) &&
           zarr_parse_codecs(json_object_get(metadata, "codecs"), array, problem) &&
           zarr_parse_fill(json_object_get(metadata, "fill_value"), &array->grid, problem);
}

bool zarr_check_group_3(json_t *metadata, struct error *problem)
{
    if (!check_version(metadata, 3, problem)) {
        return false;
    }
    if (strcmp(zarr_text(json_object_get(metadata, "node_type"), ""), "group") != 0) {
        return fail(problem, ERROR_DATA,
                    "has another 'node_type' than array or group; mend its metadata");
    }
    return check_keys(metadata, group_keys, problem);
}
