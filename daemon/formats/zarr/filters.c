/* From a codec's name and settings to the filters that undo it. */
#include "daemon/codecs/filters.h"
#include "base/memory.h"
#include "daemon/formats/zarr/zarr.h"

#include <string.h>

#define USE_OTHER_CODECS "; save it with Blosc, zstd, gzip, zlib or LZ4"

/* Their settings matter only to the writer. */
static const struct {
    const char *name;
    filter_undo *undo;
} compressors[] = {
    {"blosc", filter_blosc}, {"zstd", filter_zstd}, {"gzip", filter_gzip},
    {"zlib", filter_zlib},   {"lz4", filter_lz4},
};

static bool prepend(struct grid *grid, struct filter filter, struct error *problem)
{
    if (grid->filter_count == FILTERS_MAX) {
        return fail(problem, ERROR_DATA, "has more than %d codecs; save it with fewer",
                    FILTERS_MAX);
    }
    memmove(grid->filters + 1, grid->filters, grid->filter_count * sizeof filter);
    grid->filters[0] = filter;
    grid->filter_count++;
    return true;
}

static bool refuse_settings(const char *name, struct error *problem)
{
    return fail(problem, ERROR_DATA,
                "uses the codec '%s' with settings that gpufeed does not read; save it without",
                name);
}

static bool add_shuffle(const json_t *settings, struct grid *grid, struct error *problem)
{
    const json_t *size = json_object_get(settings, "elementsize");
    const json_int_t bytes = json_integer_value(size);
    if (!json_is_integer(size) || bytes < 0 || bytes > UINT32_MAX) {
        return refuse_settings("shuffle", problem);
    }
    const struct filter filter = {.undo = filter_shuffle, .element_bytes = (uint32_t)bytes};
    return prepend(grid, filter, problem);
}

/* The type that a codec takes, and the one that it stores. */
static bool find_types(const json_t *settings, struct filter *plain, struct filter *stored)
{
    const char *name = zarr_text(json_object_get(settings, "dtype"), "");
    const char *stored_name = zarr_text(json_object_get(settings, "astype"), name);
    return zarr_find_type(name, &plain->dtype, &plain->is_big_endian) &&
           zarr_find_type(stored_name, &stored->dtype, &stored->is_big_endian) &&
           (plain->is_big_endian == stored->is_big_endian || dtypes[stored->dtype].size == 1);
}

static bool is_whole_number(enum dtype dtype)
{
    return dtypes[dtype].kind == KIND_SIGNED || dtypes[dtype].kind == KIND_UNSIGNED;
}

static bool add_delta(const json_t *settings, struct grid *grid, struct error *problem)
{
    struct filter delta = {.undo = filter_delta};
    struct filter widen = {.undo = filter_widen};
    if (!find_types(settings, &delta, &widen) || delta.dtype == DTYPE_BOOL ||
        delta.dtype == DTYPE_BFLOAT16) {
        return refuse_settings("delta", problem);
    }
    delta.element_bytes = dtypes[delta.dtype].size;
    if (widen.dtype == delta.dtype) {
        return prepend(grid, delta, problem);
    }
    if (!is_whole_number(delta.dtype) || !is_whole_number(widen.dtype) ||
        dtypes[widen.dtype].size > delta.element_bytes) {
        return refuse_settings("delta", problem);
    }
    widen.element_bytes = delta.element_bytes;
    widen.is_big_endian = delta.is_big_endian;
    return prepend(grid, delta, problem) && prepend(grid, widen, problem);
}

bool zarr_add_filters(const char *name, const json_t *settings, struct grid *grid,
                      struct error *problem)
{
    for (size_t index = 0; index < COUNT_OF(compressors); index++) {
        if (!strcmp(name, compressors[index].name)) {
            return prepend(grid, (struct filter){.undo = compressors[index].undo}, problem);
        }
    }
    if (!strcmp(name, "shuffle")) {
        return add_shuffle(settings, grid, problem);
    }
    if (!strcmp(name, "delta")) {
        return add_delta(settings, grid, problem);
    }
    if (!strcmp(name, "crc32c")) {
        return strcmp(zarr_text(json_object_get(settings, "location"), "end"), "end") != 0
                   ? refuse_settings(name, problem)
                   : prepend(grid, (struct filter){.undo = filter_crc32c}, problem);
    }
    /* It rounds as it writes, which leaves nothing to undo. */
    if (!strcmp(name, "bitround")) {
        return true;
    }
    if (!strcmp(name, "pickle")) {
        return fail(problem, ERROR_DATA,
                    "uses the codec 'pickle', and gpufeed never unpickles" USE_OTHER_CODECS);
    }
    return fail(problem, ERROR_DATA,
                "uses the codec '%.64s', which gpufeed does not read" USE_OTHER_CODECS, name);
}
