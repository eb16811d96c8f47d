#include "daemon/cache/dataset.h"

#include "base/memory.h"

#include <stdlib.h>

static char *name_for(const struct catalog *catalog, const char *published_name,
                      struct error *error)
{
    if (published_name) {
        return duplicate(published_name, error);
    }
    if (*catalog->root) {
        return duplicate(catalog->root, error);
    }
    return format_text(error, "a list of %zu files, from %s", catalog->file_count,
                       catalog->names + catalog->files[0].name);
}

struct dataset *dataset_create(struct catalog *catalog, const char *published_name,
                               const struct devices *devices, struct error *error)
{
    struct dataset *dataset = allocate(1, sizeof *dataset, error);
    if (!dataset) {
        catalog_destroy(catalog);
        return NULL;
    }
    dataset->catalog = catalog;
    dataset->columns = allocate(catalog->field_count, sizeof *dataset->columns, error);
    dataset->name = name_for(catalog, published_name, error);
    if (!dataset->columns || !dataset->name) {
        dataset_empty(dataset);
        free(dataset);
        return NULL;
    }

    dataset->is_published = published_name != NULL;
    dataset->signature = catalog_signature(catalog);
    dataset->version = catalog_version(catalog);
    for (size_t index = 0; index < catalog->file_count; index++) {
        dataset->file_bytes += catalog->files[index].size;
    }
    for (size_t index = 0; index < catalog->field_count; index++) {
        column_initialize(&dataset->columns[index], dataset, &catalog->fields[index], devices);
    }
    return dataset;
}

void dataset_empty(struct dataset *dataset)
{
    for (size_t index = 0; dataset->columns && index < dataset->catalog->field_count; index++) {
        column_finalize(&dataset->columns[index]);
    }
    catalog_destroy(dataset->catalog);
    free(dataset->columns);
    free(dataset->name);
}

void dataset_blame(const struct column *column, uint64_t row, struct error *error)
{
    const struct dataset *dataset = column->dataset;
    struct error ignored;
    char *path = column->field->layout == LAYOUT_FILES
                     ? catalog_path(dataset->catalog, row, &ignored)
                     : NULL;
    if (path) {
        error_prefix(error, "%s", path);
    } else {
        error_prefix(error, "%s%sfield '%s'", dataset->name, *dataset->name ? ": " : "",
                     column->field->name);
    }
    free(path);
}
