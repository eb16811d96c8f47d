#include "daemon/formats/stores.h"

#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool has_file(const struct catalog *catalog, int parent, const char *folder,
                     const char *name)
{
    char path[PATH_MAX];
    struct stat status;
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX &&
           guard_stat(catalog_guard(catalog), parent, path, &status);
}

const struct format *store_recognize(const struct catalog *catalog, int parent, const char *path)
{
    for (const struct format *const *format = formats; *format; format++) {
        for (const char *const *marker = (*format)->markers; marker && *marker; marker++) {
            if (format_claims(*format, path) || has_file(catalog, parent, path, *marker)) {
                return *format;
            }
        }
    }
    return NULL;
}

static int compare_bytes(const void *left, const void *right, void *names)
{
    return strcmp((char *)names + ((const struct catalog_file *)left)->name,
                  (char *)names + ((const struct catalog_file *)right)->name);
}

static bool sort_files(struct catalog *catalog, size_t first, struct error *error)
{
    if (catalog->file_count == first) {
        return fail(error, ERROR_DATA, "the folder is empty");
    }
    qsort_r(catalog->files + first, catalog->file_count - first, sizeof *catalog->files,
            compare_bytes, catalog->names);
    return true;
}

bool store_list_root(struct walk *walk, struct error *error)
{
    struct catalog *catalog = walk->catalog;
    const bool is_listed = walk_root(walk, error) && sort_files(catalog, 0, error);
    catalog->source_count = catalog->file_count;
    return is_listed;
}

bool stores_add(struct catalog *catalog, const char *name, struct error *error)
{
    /* A folder's size and times say nothing that its files' do not, and clutter changes them. */
    const bool is_added = catalog_add_file(catalog, name, &(struct stat){0}, error);
    catalog->source_count = catalog->file_count;
    return is_added;
}

static bool list_source(struct walk *walk, size_t source, struct error *error)
{
    struct catalog *catalog = walk->catalog;
    const size_t first = catalog->file_count;
    if (!walk_class(walk, catalog_name(catalog, source), error)) {
        return false;
    }
    catalog->store_ends[source] = catalog->file_count;
    return sort_files(catalog, first, error) || catalog_blame(catalog, source, error);
}

bool stores_list(struct catalog *catalog, struct error *error)
{
    struct walk walk;
    catalog->store_ends = allocate(catalog->source_count, sizeof *catalog->store_ends, error);
    if (!catalog->store_ends || !walk_begin(&walk, catalog, error)) {
        return false;
    }
    bool is_listed = true;
    for (size_t source = 0; is_listed && source < catalog->source_count; source++) {
        is_listed = list_source(&walk, source, error);
    }
    walk_end(&walk);
    return is_listed;
}

struct store stores_find(const struct catalog *catalog, size_t source)
{
    return (struct store){
        .first = source ? catalog->store_ends[source - 1] : catalog->source_count,
        .end = catalog->store_ends[source],
        .prefix = strlen(catalog_name(catalog, source)) + 1,
    };
}
