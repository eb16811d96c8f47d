#include "daemon/cache/dataset.h"

#include "base/memory.h"
#include "daemon/cache/cache.h"
#include "daemon/cache/record.h"
#include "daemon/cache/windows.h"
#include "daemon/formats/rows.h"

#include <stdlib.h>
#include <string.h>

static char *name_for(const struct catalog *catalog, const char *published_name,
                      struct error *error)
{
    if (published_name) {
        return duplicate(published_name, error);
    }
    if (*catalog->root) {
        return duplicate(catalog->root, error);
    }
    return format_text(error, "a list of %zu files, from %s", catalog->source_count,
                       catalog->names + catalog->files[0].name);
}

bool dataset_charge(struct dataset *dataset, uint64_t bytes, struct error *error)
{
    if (!ledger_charge(dataset->ledger, bytes, FOR_WORK, error)) {
        return fail_within(error, "%s: the list of its samples", dataset->name);
    }
    dataset->table_bytes += bytes;
    return true;
}

struct dataset *dataset_create(struct cache *cache, struct catalog *catalog,
                               const char *published_name, struct error *error)
{
    const struct devices *devices = cache->devices;
    struct dataset *dataset = allocate(1, sizeof *dataset, error);
    if (!dataset) {
        catalog_destroy(catalog);
        return NULL;
    }
    dataset->cache = cache;
    dataset->catalog = catalog;
    dataset->ledger = &devices->host->ledger;
    dataset->columns = allocate(catalog->field_count, sizeof *dataset->columns, error);
    dataset->name = name_for(catalog, published_name, error);
    if (!dataset->columns || !dataset->name ||
        !dataset_charge(dataset, catalog_bytes(catalog), error)) {
        dataset_empty(dataset);
        free(dataset);
        return NULL;
    }

    dataset->is_published = published_name != NULL;
    dataset->signature = catalog_signature(catalog);
    dataset->origin = catalog_origin(catalog);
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
    windows_destroy_all(dataset);
    record_destroy(dataset);
    catalog_destroy(dataset->catalog);
    free(dataset->groups.ids);
    free(dataset->openers);
    free(dataset->columns);
    free(dataset->name);
    ledger_refund(dataset->ledger, dataset->table_bytes, FOR_WORK);
}

bool dataset_lacks_files(const struct dataset *dataset)
{
    return !dataset->is_published && !dataset->catalog->file_count;
}

static void take_catalog(struct dataset *dataset, struct catalog *catalog, uint64_t bytes_given)
{
    dataset->table_bytes += catalog_bytes(catalog) - bytes_given;
    dataset->catalog = catalog;
    for (size_t index = 0; index < catalog->field_count; index++) {
        dataset->columns[index].field = &catalog->fields[index];
    }
}

void dataset_trade_catalogs(struct dataset *dataset, struct dataset *equal)
{
    struct catalog *own = dataset->catalog;
    struct catalog *other = equal->catalog;
    take_catalog(dataset, other, catalog_bytes(own));
    take_catalog(equal, own, catalog_bytes(other));
    for (size_t index = 0; index < other->field_count; index++) {
        dataset->columns[index].stored_bytes = equal->columns[index].stored_bytes;
        dataset->columns[index].grid_bytes = equal->columns[index].grid_bytes;
        dataset->columns[index].is_banded = equal->columns[index].is_banded;
    }
}

void dataset_set_home(struct dataset *dataset, struct device *device)
{
    uint64_t bytes = 0;
    for (size_t field = 0; field < dataset->catalog->field_count; field++) {
        uint64_t pages =
            round_up(column_original_bytes(&dataset->columns[field]), device->granularity);
        bytes = MIN(bytes + pages, SIZE_LIMIT);
    }
    dataset->home = device;
    dataset->published_bytes = bytes;
}

struct column *dataset_column(const struct dataset *dataset, const char *field, struct error *error)
{
    const struct catalog *catalog = dataset->catalog;
    for (size_t index = 0; index < catalog->field_count; index++) {
        if (!strcmp(catalog->fields[index].name, field)) {
            return &dataset->columns[index];
        }
    }
    error_set(error, ERROR_INVALID, "%s: there is no field '%s'; it has", dataset->name, field);
    const char *separator = "";
    for (size_t index = 0; index < catalog->field_count; index++) {
        if (!catalog->fields[index].is_hidden) {
            error_append(error, "%s '%s'", separator, catalog->fields[index].name);
            separator = ",";
        }
    }
    return NULL;
}

uint64_t dataset_bytes_on(const struct dataset *dataset, const struct device *device)
{
    uint64_t bytes = 0;
    for (size_t field = 0; field < dataset->catalog->field_count; field++) {
        bytes += column_bytes_on(&dataset->columns[field], device);
    }
    return bytes;
}

uint64_t dataset_spooled_bytes(const struct dataset *dataset)
{
    uint64_t bytes = 0;
    for (size_t field = 0; field < dataset->catalog->field_count; field++) {
        const struct spool *spool = dataset->columns[field].spool;
        bytes += spool ? spool->bytes : 0;
    }
    return bytes;
}

void dataset_blame(const struct column *column, uint64_t row, struct error *error)
{
    const struct dataset *dataset = column->dataset;
    rows_blame(dataset->catalog, column_base(column)->field,
               column->windows ? windows_start(column->windows, row) : row, dataset->name, error);
}
