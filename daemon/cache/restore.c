#include "daemon/cache/restore.h"

#include "base/log.h"
#include "base/memory.h"
#include "daemon/cache/compression.h"
#include "daemon/cache/description.h"
#include "daemon/cache/digest.h"
#include "daemon/cache/record.h"
#include "daemon/core/memfd.h"
#include "proto/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    DEVICES_MAX = 256,
    SEGMENTS_MAX = 1 << 22,
};

struct restoring {
    struct cache *cache;
    struct keepsake *keepsakes; /* sorted by name */
    size_t count;
    const struct identity *publisher; /* if they are an offer */
    uint64_t bytes_max;

    uint64_t old_id;
    const struct record *record;
    struct dataset *dataset;
};

static int compare_names(const void *one, const void *other)
{
    return strcmp(((const struct keepsake *)one)->name, ((const struct keepsake *)other)->name);
}

static struct keepsake *find(const struct restoring *restoring, const struct keepsake *wanted)
{
    struct keepsake *found =
        bsearch(wanted, restoring->keepsakes, restoring->count, sizeof *wanted, compare_names);
    return found && found->descriptor >= 0 ? found : NULL;
}

/* One of the dataset's parts, given the name that it has now. */
static struct keepsake *find_part(const struct restoring *restoring, const char *name)
{
    struct keepsake wanted;
    snprintf(wanted.name, sizeof wanted.name, "%" PRIx64 "%s", restoring->old_id,
             strchr(name, '.'));
    return find(restoring, &wanted);
}

/* Whether a faulty kernel may have written to it. Any GPU reaches the host's pinned memory. */
static bool is_suspect(const struct restoring *restoring, const struct device *device)
{
    const struct devices *devices = restoring->cache->devices;
    for (size_t index = 1; index < devices->count; index++) {
        struct keepsake fault;
        snprintf(fault.name, sizeof fault.name, FAULT_NAME, devices->all[index]->label);
        /* A publisher cannot know how its daemon ended. */
        if ((device_is_host(device) || device->index == index) &&
            (restoring->publisher || find(restoring, &fault))) {
            return true;
        }
    }
    return false;
}

static bool refuse_as_damaged(struct error *error)
{
    return fail(error, ERROR_DATA, "its record is damaged");
}

/* ---- The description ---- */

static const struct record *map_record(int descriptor, int seals, struct error *error)
{
    uint64_t bytes = 0;
    if (!memfd_check(descriptor, seals, &bytes) || bytes < sizeof(struct record)) {
        refuse_as_damaged(error);
        return NULL;
    }
    const struct record *record = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (record == MAP_FAILED) {
        error_set_system(error, errno, "cannot map its record");
        return NULL;
    }
    if (record->layout != RECORD_LAYOUT) {
        error_set(error, ERROR_VERSION, "another release laid it out differently");
    } else if (!record->is_complete) {
        error_set(error, ERROR_DATA, "it was only half published");
    } else if (record->bytes != bytes || record->device_count > DEVICES_MAX ||
               record->description_bytes > MIN(bytes, MESSAGE_BYTES_MAX / 4) ||
               record_columns_offset(record) > bytes) {
        refuse_as_damaged(error);
    } else {
        return record;
    }
    munmap((void *)record, bytes);
    return NULL;
}

/* The column at `*offset`, which moves to the next. NULL if it does not lie within the record. */
static const struct kept_column *next_column(const struct record *record, uint64_t *offset)
{
    const struct kept_column *kept = (const void *)((const uint8_t *)record + *offset);
    if (record->bytes - *offset < sizeof *kept || !kept->chunk_rows || kept->rows > SIZE_LIMIT ||
        kept->chunk_rows > SIZE_LIMIT || kept->rows / kept->chunk_rows > record->bytes) {
        return NULL;
    }
    *offset += kept_replica_offset(divide_up(kept->rows, kept->chunk_rows), record->device_count);
    return *offset <= record->bytes ? kept : NULL;
}

static struct catalog *rebuild_catalog(const struct record *record,
                                       const Gpufeed__Publish *description, struct error *error)
{
    struct catalog *catalog = description_begin(description, record->is_published, error);
    uint64_t offset = record_columns_offset(record);
    for (size_t index = 0; catalog && index < description->n_fields; index++) {
        const struct kept_column *kept = next_column(record, &offset);
        if (kept ? !description_add_field(catalog, description->fields[index], kept->rows, error)
                 : !refuse_as_damaged(error)) {
            catalog_destroy(catalog);
            return NULL;
        }
    }
    return catalog;
}

static bool describe(struct restoring *restoring, struct error *error)
{
    const struct record *record = restoring->record;
    const uint8_t *packed = (const uint8_t *)record + record_description_offset(record);
    errno = 0;
    Gpufeed__Publish *description = (Gpufeed__Publish *)message_unpack_warily(
        &gpufeed__publish__descriptor, packed, record->description_bytes);
    if (!description) {
        return errno == ENOMEM ? fail(error, ERROR_MEMORY, "out of memory")
                               : refuse_as_damaged(error);
    }
    struct catalog *catalog = rebuild_catalog(record, description, error);
    const struct identity recorded = {record->owner, record->publisher, {0}};
    if (catalog && record->is_published) {
        restoring->dataset =
            description_publish(restoring->cache, catalog, description,
                                restoring->publisher ? restoring->publisher : &recorded, error);
    } else if (catalog) {
        restoring->dataset = dataset_create(restoring->cache, catalog, NULL, error);
    }
    gpufeed__publish__free_unpacked(description, NULL);
    return restoring->dataset != NULL;
}

static bool identify(const struct restoring *restoring, struct error *error)
{
    const struct record *record = restoring->record;
    struct dataset *dataset = restoring->dataset;
    dataset->id = restoring->publisher ? 0 : restoring->old_id;
    dataset->signature = record->signature;
    if (!dataset->is_published) {
        dataset->origin = record->origin;
        dataset->version = record->version;
        dataset->file_bytes = record->file_bytes;
    }
    uint64_t offset = record_columns_offset(record);
    for (size_t index = 0; index < dataset->catalog->field_count; index++) {
        struct column *column = &dataset->columns[index];
        const struct kept_column *kept = next_column(record, &offset);
        if (dataset->is_published && kept->chunk_rows != column->chunk_rows) {
            return refuse_as_damaged(error);
        }
        column->chunk_rows = kept->chunk_rows;
        column->chunk_count = divide_up(kept->rows, kept->chunk_rows);
    }
    if (dataset->is_published) {
        dataset_set_home(dataset, restoring->cache->devices->host);
    }
    return dataset->published_bytes <= restoring->bytes_max ||
           fail(error, ERROR_MEMORY, "it is past this user's limit on published memory");
}

/* ---- The tables ---- */

static void adopt_segments(const struct restoring *restoring, struct region *region,
                           uint64_t old_capacity)
{
    struct error error;
    for (size_t index = 0; index < region->segment_count; index++) {
        struct keepsake *found = find_part(restoring, region_keepsake(region, index).name);
        bool is_same_size =
            MIN((index + 1) * region->segment_bytes, region->capacity) <= old_capacity;
        if (found && is_same_size && region_adopt(region, index, found, &error) &&
            restoring->publisher) {
            const struct keepsake renamed = region_keepsake(region, index);
            region->device->keeper->keep(renamed.name, renamed.descriptor);
        }
    }
}

static void adopt_chunks(struct column *column, struct device *device,
                         const struct kept_column *kept, const struct kept_replica *replica)
{
    struct region *region = column->replicas[device->index].region;
    for (uint64_t chunk = 0; region->backed && chunk < column->chunk_count; chunk++) {
        /* Of an array, only which chunks are there is taken on the record's word. */
        const struct placement placement = {
            device,
            column_appends(column, device) ? replica->places[chunk] - 1
                                           : column_dense_offset(column, chunk),
            replica->compressor ? kept->chunks[chunk].framed_bytes : 0,
        };
        uint64_t bytes =
            column->is_dense ? column_chunk_bytes(column, chunk) : kept->chunks[chunk].bytes;
        uint64_t placed_bytes = placement.framed_bytes ? placement.framed_bytes : bytes;
        const struct picture picture =
            column->is_dense ? (struct picture){0} : kept->chunks[chunk].picture;
        if (replica->places[chunk] &&
            region_holds(region, placement.offset, MAX(placed_bytes, 1))) {
            column_record(column, chunk, placement, bytes, picture);
            region->appended =
                MAX(region->appended, round_up(placement.offset + placed_bytes, APPEND_ALIGNMENT));
        }
    }
}

static bool restore_replica(const struct restoring *restoring, struct column *column,
                            struct device *device, const struct kept_column *kept,
                            const struct kept_replica *replica, struct error *error)
{
    /* Originals are verified instead. */
    bool is_original = replica->is_original && column->is_dense;
    bool is_wanted = is_original || (!restoring->publisher && !is_suspect(restoring, device));
    /* Compressed rows allow no view, which may be just what the budget was raised for. */
    bool is_outdated =
        replica->compressor && (!device->decompresses || compression_is_needless(column, device));
    if (!replica->capacity || !is_wanted || is_outdated) {
        return true;
    }
    if (replica->compressor &&
        (replica->compressor >= COMPRESSOR_COUNT || is_original || !column->row_bytes)) {
        return refuse_as_damaged(error);
    }
    if (!replica->segment_bytes || replica->segment_bytes > SEGMENT_BYTES_MAX ||
        replica->segment_bytes % device->granularity ||
        column_capacity(column, device) / replica->segment_bytes > SEGMENTS_MAX) {
        return refuse_as_damaged(error);
    }
    if (!column_prepare_replica(column, device, replica->segment_bytes, error)) {
        return false;
    }
    column_set_original(column, device, is_original && column->dataset->is_published);
    if (replica->compressor) {
        column_set_compressed(column, device, (enum compressor)replica->compressor);
    }
    adopt_segments(restoring, column->replicas[device->index].region, replica->capacity);
    adopt_chunks(column, device, kept, replica);
    return true;
}

static bool restore_column(const struct restoring *restoring, struct column *column,
                           const struct kept_column *kept, struct error *error)
{
    const struct record *record = restoring->record;
    struct cache *cache = restoring->cache;
    for (size_t index = 0; index < cache->devices->count; index++) {
        struct device *device = cache->devices->all[index];
        size_t old = 0;
        while (old < record->device_count &&
               memcmp(record->labels[old], device->label, DEVICE_LABEL_SIZE) != 0) {
            old++;
        }
        const void *replica = (const uint8_t *)kept + kept_replica_offset(column->chunk_count, old);
        if (old < record->device_count &&
            !restore_replica(restoring, column, device, kept, replica, error)) {
            return false;
        }
    }
    struct keepsake *spool = find_part(restoring, record_part(column, NULL).name);
    if (spool && kept->spool_bytes && !column->dataset->is_published &&
        column_prepare(column, cache->devices->host, error)) {
        column->spool = spool_adopt(&cache->folder, spool, kept->spool_bytes, error);
        column->kept->spool_bytes = column->spool ? kept->spool_bytes : 0;
        for (uint64_t chunk = 0; column->spool && chunk < column->chunk_count; chunk++) {
            column->chunks[chunk].is_spooled = kept->chunks[chunk].is_spooled;
        }
    }
    return true;
}

/* All of it must be back, on the host and on at most one GPU. */
static bool check_published(const struct restoring *restoring, struct error *error)
{
    struct dataset *dataset = restoring->dataset;
    const struct devices *devices = dataset->cache->devices;
    struct device *gpu = devices->host;
    for (size_t field = 0; field < dataset->catalog->field_count; field++) {
        struct column *column = &dataset->columns[field];
        for (size_t index = 1; column->replicas && index < devices->count; index++) {
            bool is_first = device_is_host(gpu) && column->replicas[index].is_original;
            gpu = is_first ? devices->all[index] : gpu;
        }
        if (!column_prepare(column, devices->host, error)) {
            return false;
        }
        for (uint64_t chunk = 0; column->row_bytes && chunk < column->chunk_count; chunk++) {
            if ((column->field->is_hidden || !column_has_original(column, gpu, chunk)) &&
                !column_has_original(column, devices->host, chunk)) {
                return fail(error, ERROR_MEMORY, "part of it is missing, or does not fit");
            }
        }
    }
    dataset_set_home(dataset, gpu);
    bool is_sound = !is_suspect(restoring, gpu) && !is_suspect(restoring, devices->host);
    return is_sound || digest_verify(dataset, gpu, error);
}

static bool restore_tables(const struct restoring *restoring, struct error *error)
{
    struct dataset *dataset = restoring->dataset;
    uint64_t offset = record_columns_offset(restoring->record);
    for (size_t field = 0; field < dataset->catalog->field_count; field++) {
        const struct kept_column *kept = next_column(restoring->record, &offset);
        if (!restore_column(restoring, &dataset->columns[field], kept, error)) {
            return false;
        }
    }
    if (dataset->is_published && !check_published(restoring, error)) {
        return false;
    }
    dataset->record->is_complete = true;
    dataset->record->is_current = restoring->record->is_current;
    dataset->record->preloads_begun = restoring->record->preloads_begun;
    return true;
}

/* The old record stays kept until the new one is whole, in case this daemon dies as well. */
static bool restore_record(const struct restoring *restoring, struct error *error)
{
    int descriptor = record_create(restoring->dataset, error);
    if (descriptor < 0) {
        return false;
    }
    if (!restore_tables(restoring, error)) {
        close(descriptor);
        return false;
    }
    record_keep(restoring->dataset, descriptor);
    return true;
}

/* Unmaps the record. */
static struct dataset *restore(struct restoring *restoring, const struct keepsake *keepsake,
                               const struct record *record, struct error *error)
{
    restoring->old_id = strtoull(keepsake->name, NULL, 16);
    restoring->record = record;
    restoring->dataset = NULL;
    bool is_restored =
        (record->is_published || !restoring->publisher || refuse_as_damaged(error)) &&
        describe(restoring, error) && identify(restoring, error) &&
        restore_record(restoring, error);
    munmap((void *)record, record->bytes);
    if (!is_restored && restoring->dataset) {
        error_prefix(error, "%s", restoring->dataset->name);
        dataset_empty(restoring->dataset);
        free(restoring->dataset);
    }
    return is_restored ? restoring->dataset : NULL;
}

/* ---- The ways in ---- */

void restore_admit(struct cache *cache, struct dataset *dataset)
{
    bool takes_name =
        dataset->record->is_current &&
        !(dataset->is_published && cache_find_published(cache, dataset->owner, dataset->name));
    dataset = takes_name ? cache_adopt(cache, dataset) : cache_adopt_unnamed(cache, dataset);
    if (!dataset->is_current) {
        dataset_await_claim(dataset);
    }
    dataset_release(dataset);
}

struct dataset *restore_offered(struct cache *cache, struct keepsake *keepsakes, size_t count,
                                const struct identity *publisher, uint64_t bytes_max,
                                struct error *error)
{
    struct restoring restoring = {cache, keepsakes + 1, count - 1, publisher,
                                  .bytes_max = bytes_max};
    qsort(restoring.keepsakes, restoring.count, sizeof *keepsakes, compare_names);
    const struct record *record =
        map_record(keepsakes->descriptor, F_SEAL_SHRINK | F_SEAL_WRITE, error);
    return record ? restore(&restoring, keepsakes, record, error) : NULL;
}

static void discard(const struct cache *cache, struct keepsake *keepsake)
{
    cache->devices->keeper->forget(keepsake->name);
    close(keepsake->descriptor);
    keepsake->descriptor = -1;
}

static void restore_kept(struct restoring *restoring, struct keepsake *keepsake,
                         bool must_be_published)
{
    struct error error;
    const struct record *record = map_record(keepsake->descriptor, F_SEAL_SHRINK, &error);
    if (record && must_be_published && !record->is_published) {
        munmap((void *)record, record->bytes);
        return;
    }
    struct dataset *dataset = record ? restore(restoring, keepsake, record, &error) : NULL;
    if (dataset) {
        log_info("took over the cache of %s", *dataset->name ? dataset->name : "unnamed arrays");
        close(keepsake->descriptor);
        keepsake->descriptor = -1;
        restore_admit(restoring->cache, dataset);
    } else {
        discard(restoring->cache, keepsake);
        log_warning("dropped a kept cache: %s", error.message);
    }
}

void restore_all(struct cache *cache, struct keepsake *keepsakes, size_t count)
{
    if (!count) {
        return;
    }
    qsort(keepsakes, count, sizeof *keepsakes, compare_names);
    for (size_t index = 0; index < count; index++) {
        cache->last_id = MAX(cache->last_id, strtoull(keepsakes[index].name, NULL, 16));
    }
    /* Published data has the first claim on the budgets. */
    struct restoring restoring = {cache, keepsakes, count, .bytes_max = UINT64_MAX};
    for (int pass = 0; pass < 2; pass++) {
        for (size_t index = 0; index < count; index++) {
            if (keepsakes[index].descriptor >= 0 && !strchr(keepsakes[index].name, '.')) {
                restore_kept(&restoring, &keepsakes[index], pass == 0);
            }
        }
    }
    for (size_t index = 0; index < count; index++) {
        if (keepsakes[index].descriptor >= 0) {
            discard(cache, &keepsakes[index]);
        }
    }
}
