#include "daemon/cache/record.h"

#include "base/memory.h"
#include "daemon/cache/description.h"
#include "daemon/core/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct keepsake name_record(const struct dataset *dataset, int descriptor)
{
    struct keepsake keepsake = {.descriptor = descriptor};
    snprintf(keepsake.name, sizeof keepsake.name, "%" PRIx64, dataset->id);
    return keepsake;
}

struct keepsake record_part(const struct column *column, const char *label)
{
    const struct dataset *dataset = column->dataset;
    struct keepsake keepsake = {.descriptor = -1};
    snprintf(keepsake.name, sizeof keepsake.name, "%" PRIx64 ".%tx%s%s", dataset->id,
             column - dataset->columns, label ? "." : "", label ? label : "");
    return keepsake;
}

struct kept_replica *record_replica(const struct column *column, const struct device *device)
{
    uint64_t offset = kept_replica_offset(column->chunk_count, device->index);
    return (struct kept_replica *)((uint8_t *)column->kept + offset);
}

/* Free its `fields`. */
static Gpufeed__Publish describe(const struct dataset *dataset, struct error *error)
{
    const struct catalog *catalog = dataset->catalog;
    Gpufeed__Publish description = GPUFEED__PUBLISH__INIT;
    description.name = dataset->name;
    description.n_classes = catalog->class_count;
    description.classes = catalog->classes;
    description.n_groups = dataset->groups.count;
    description.groups = dataset->groups.ids;
    description.n_fields = catalog->field_count;
    description.fields =
        allocate(catalog->field_count, sizeof(Gpufeed__Field *) + sizeof(Gpufeed__Field), error);
    for (size_t index = 0; description.fields && index < catalog->field_count; index++) {
        description.fields[index] =
            (Gpufeed__Field *)(description.fields + catalog->field_count) + index;
        description_of_field(&catalog->fields[index], description.fields[index]);
    }
    return description;
}

static void lay_out(struct dataset *dataset, const Gpufeed__Publish *description)
{
    struct record *record = dataset->record;
    const struct devices *devices = dataset->cache->devices;
    for (size_t index = 0; index < devices->count; index++) {
        memcpy(record->labels[index], devices->all[index]->label, DEVICE_LABEL_SIZE);
    }
    gpufeed__publish__pack(description, (uint8_t *)record + record_description_offset(record));

    uint64_t offset = record_columns_offset(record);
    for (size_t index = 0; index < dataset->catalog->field_count; index++) {
        struct column *column = &dataset->columns[index];
        column->kept = (struct kept_column *)((uint8_t *)record + offset);
        column->kept->rows = column->field->rows;
        column->kept->chunk_rows = column->chunk_rows;
        offset += kept_replica_offset(column->chunk_count, devices->count);
    }
    record->is_complete = !dataset->is_published;
    record_update(dataset);
}

static int create_described(struct dataset *dataset, const Gpufeed__Publish *description,
                            struct error *error)
{
    struct cache *cache = dataset->cache;
    struct record header = {
        .layout = RECORD_LAYOUT,
        .description_bytes = gpufeed__publish__get_packed_size(description),
        .device_count = (uint32_t)cache->devices->count,
    };
    header.bytes = record_columns_offset(&header);
    for (size_t index = 0; index < dataset->catalog->field_count; index++) {
        header.bytes +=
            kept_replica_offset(dataset->columns[index].chunk_count, header.device_count);
    }
    int descriptor = memfd_make("gpufeed-record", header.bytes, error);
    if (descriptor < 0) {
        return -1;
    }
    struct record *record =
        mmap(NULL, header.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (record == MAP_FAILED) {
        error_set_system(error, errno, "cannot map a dataset's tables");
        close(descriptor);
        return -1;
    }
    *record = header;
    dataset->record = record;
    dataset->id = dataset->id ? dataset->id : ++cache->last_id;
    lay_out(dataset, description);
    return descriptor;
}

int record_create(struct dataset *dataset, struct error *error)
{
    const Gpufeed__Publish description = describe(dataset, error);
    int descriptor = description.fields ? create_described(dataset, &description, error) : -1;
    free((void *)description.fields);
    return descriptor;
}

void record_keep(const struct dataset *dataset, int descriptor)
{
    const struct keeper *keeper = dataset->cache->devices->keeper;
    const struct keepsake keepsake = name_record(dataset, descriptor);
    keeper->forget(keepsake.name);
    keeper->keep(keepsake.name, descriptor);
    close(descriptor);
}

void record_destroy(struct dataset *dataset)
{
    if (dataset->record) {
        keeper_let_go(dataset->cache->devices->keeper, name_record(dataset, -1).name);
        munmap(dataset->record, dataset->record->bytes);
    }
}

void record_update(const struct dataset *dataset)
{
    struct record *record = dataset->record;
    if (record && !dataset->cache->devices->keeper->is_handing_over) {
        record->signature = dataset->signature;
        record->origin = dataset->origin;
        record->version = dataset->version;
        record->file_bytes = dataset->file_bytes;
        record->owner = dataset->owner;
        record->publisher = dataset->publisher;
        record->is_published = dataset->is_published;
        record->is_current = dataset->is_current;
    }
}

struct keepsake record_copy(const struct dataset *dataset, struct error *error)
{
    const struct record *record = dataset->record;
    int copy = memfd_make("gpufeed-record", record->bytes, error);
    if (copy >= 0 && (pwrite(copy, record, record->bytes, 0) != (ssize_t)record->bytes ||
                      fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE) < 0)) {
        error_set_system(error, errno, "cannot copy a dataset's tables");
        close(copy);
        copy = -1;
    }
    return name_record(dataset, copy);
}
