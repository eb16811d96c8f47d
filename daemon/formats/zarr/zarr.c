/*
 * Zarr 2 and 3: a tree of folders, in which each array is a file of metadata and a file for each
 * chunk or shard. The listing is sorted, so the files beneath any folder are consecutive.
 */
#include "daemon/formats/zarr/zarr.h"

#include "base/memory.h"
#include "base/size.h"
#include "daemon/formats/table.h"
#include "kernels/mix.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct scan {
    struct catalog *catalog; /* for the fields */
    struct catalog *listing; /* of the files */
    size_t prefix;           /* the whole store's */
};

static const char *name_in_store(const struct scan *scan, size_t file)
{
    return catalog_name(scan->listing, file) + scan->prefix;
}

/* For `return blame(...)`. */
static bool blame(const struct scan *scan, size_t file, struct error *error)
{
    return fail_within(error, "'%s'", name_in_store(scan, file));
}

/* The first of the folder's files whose name there is not less than `name`. */
static size_t seek(const struct catalog *catalog, struct store folder, const char *name)
{
    while (folder.first < folder.end) {
        const size_t middle = folder.first + (folder.end - folder.first) / 2;
        if (strcmp(catalog_name(catalog, middle) + folder.prefix, name) < 0) {
            folder.first = middle + 1;
        } else {
            folder.end = middle;
        }
    }
    return folder.first;
}

static bool find_file(const struct catalog *catalog, struct store folder, const char *name,
                      size_t *file)
{
    *file = seek(catalog, folder, name);
    return *file < folder.end && !strcmp(catalog_name(catalog, *file) + folder.prefix, name);
}

static void pass_over(struct catalog *catalog, const char *name)
{
    static const char *const metadata[] = {"zarr.json", ".zarray", ".zgroup", ".zattrs",
                                           ".zmetadata"};
    for (size_t index = 0; index < COUNT_OF(metadata); index++) {
        if (!strcmp(name, metadata[index])) {
            return;
        }
    }
    catalog->ignored++;
}

/* False for a name that is no key of the array, such as one from before it was made smaller. */
static bool parse_key(const struct zarr_array *array, const char *key, uint64_t *place)
{
    if (array->keys_have_prefix && *key++ != 'c') {
        return false;
    }
    for (uint32_t axis = 0; axis < array->grid.rank; axis++) {
        if ((axis || array->keys_have_prefix) && (!*key || !strchr(array->separators, *key++))) {
            return false;
        }
        const size_t digits = strspn(key, "0123456789");
        if (digits == 0 || (digits > 1 && *key == '0')) {
            return false;
        }
        place[axis] = strtoull(key, NULL, 10);
        if (place[axis] >=
            divide_up(grid_chunks_along(&array->grid, axis), array->shards.chunks_along[axis])) {
            return false;
        }
        key += digits;
    }
    return !*key;
}

static bool add_chunks(const struct scan *scan, struct store folder, const struct zarr_array *array,
                       struct extent *extents, struct error *error)
{
    for (size_t file = folder.first; file < folder.end; file++) {
        const char *key = catalog_name(scan->listing, file) + folder.prefix;
        uint64_t place[GRID_RANK_MAX];
        if (!parse_key(array, key, place)) {
            pass_over(scan->catalog, key);
        } else if (!zarr_place_shard(scan->listing, array, file, place, extents, error)) {
            return blame(scan, file, error);
        }
    }
    return true;
}

static bool add_array(const struct scan *scan, struct store folder, json_t *metadata,
                      bool is_version_3, struct error *error)
{
    const int length = (int)(folder.prefix - scan->prefix);
    char *name = length ? format_text(error, "%.*s", length - 1, name_in_store(scan, folder.first))
                        : duplicate("data", error);
    if (!name) {
        return false;
    }
    struct zarr_array array = {0};
    struct error problem;
    bool is_done = false;
    if (is_version_3 ? zarr_parse_array_3(metadata, &array, &problem)
                     : zarr_parse_array_2(metadata, &array, &problem)) {
        struct field *field = grid_add_field(scan->catalog, name, &array.grid, error);
        is_done =
            field && (field->problem || add_chunks(scan, folder, &array, field->extents, error));
    } else {
        is_done = catalog_add_problem(scan->catalog, name, problem.message, error);
    }
    free(name);
    return is_done;
}

/*
 * A folder with no metadata is a group all the same, and a group of version 2 has nothing to say.
 */
static bool read_metadata(const struct scan *scan, struct store folder, bool *is_array,
                          struct error *error)
{
    size_t file = 0;
    const bool is_version_3 = find_file(scan->listing, folder, "zarr.json", &file);
    if (!is_version_3 && !find_file(scan->listing, folder, ".zarray", &file)) {
        return true;
    }
    json_t *metadata = zarr_load_json(scan->listing, file, error);
    if (!metadata) {
        return blame(scan, file, error);
    }
    const char *kind = zarr_text(json_object_get(metadata, "node_type"), "");
    *is_array = !is_version_3 || !strcmp(kind, "array");
    struct error problem;
    bool is_done = true;
    if (*is_array) {
        is_done = add_array(scan, folder, metadata, is_version_3, error);
    } else if (!zarr_check_group_3(metadata, &problem)) {
        is_done = fail(error, ERROR_DATA, "'%s' %s", name_in_store(scan, file), problem.message);
    }
    json_decref(metadata);
    return is_done;
}

static bool add_folder(const struct scan *scan, struct store folder, struct error *error)
{
    bool is_array = false;
    if (!read_metadata(scan, folder, &is_array, error)) {
        return false;
    }
    size_t file = folder.first;
    while (!is_array && file < folder.end) {
        const char *path = catalog_name(scan->listing, file);
        const char *slash = strchr(path + folder.prefix, '/');
        if (!slash) {
            pass_over(scan->catalog, path + folder.prefix);
            file++;
            continue;
        }
        struct store child = {.first = file, .prefix = (size_t)(slash - path) + 1};
        while (file < folder.end &&
               !strncmp(catalog_name(scan->listing, file), path, child.prefix)) {
            file++;
        }
        child.end = file;
        if (!add_folder(scan, child, error)) {
            return false;
        }
    }
    return true;
}

/* Writers leave out chunks that hold only the fill value, but so does a copy that was cut short. */
static bool warn_of_absent_chunks(struct catalog *catalog, struct error *error)
{
    uint64_t total = 0;
    uint64_t absent = 0;
    const char *example = NULL;
    for (size_t index = 0; index < catalog->field_count; index++) {
        const struct field *field = &catalog->fields[index];
        total += field->extent_count;
        for (uint64_t chunk = 0; chunk < field->extent_count; chunk++) {
            absent += field->extents[chunk].file == FILE_ABSENT;
        }
        example = absent && !example ? field->name : example;
    }
    return !absent || catalog_warn(catalog, error,
                                   "%" PRIu64 " of %" PRIu64
                                   " chunks %s absent and read as the fill value, first in '%s'",
                                   absent, total, absent == 1 ? "is" : "are", example);
}

/* Stores of one shape that are not compressed differ in nothing that the listing shows. */
static bool take_fingerprint(const struct scan *scan, const struct field *field,
                             struct error *error)
{
    for (uint64_t chunk = 0; chunk < field->extent_count; chunk++) {
        const uint32_t file = field->extents[chunk].file;
        if (file == FILE_ABSENT) {
            continue;
        }
        struct source source;
        if (!source_open(&source, scan->listing, file, error)) {
            return blame(scan, file, error);
        }
        scan->catalog->fingerprint =
            mix_in(scan->catalog->fingerprint, source_fingerprint(&source));
        source_close(&source);
        break;
    }
    return true;
}

static bool scan_store(struct catalog *catalog, struct catalog *listing, struct store store,
                       struct error *error)
{
    const struct scan scan = {catalog, listing, store.prefix};
    if (!add_folder(&scan, store, error)) {
        return false;
    }
    if (catalog->field_count == 0) {
        return fail(error, ERROR_DATA, "it is a Zarr group with no arrays in it");
    }
    for (size_t index = 0; index < catalog->field_count; index++) {
        if (!take_fingerprint(&scan, &catalog->fields[index], error)) {
            return false;
        }
    }
    return warn_of_absent_chunks(catalog, error);
}

const struct format format_zarr = {
    .name = "zarr",
    .description = "a Zarr store",
    .endings = (const char *const[]){".zarr", NULL},
    .options = OPTION_SPLIT,
    .markers = (const char *const[]){"zarr.json", ".zarray", ".zgroup", NULL},
    .scan_store = scan_store,
};
