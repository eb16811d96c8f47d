#include "daemon/feed/unpack.h"

#include "base/log.h"
#include "base/memory.h"
#include "daemon/cache/eviction.h"
#include "daemon/feed/bands.h"

#include <stdlib.h>

struct unpack {
    struct task task;
    struct column *column;
    struct device *device;
    uint64_t ticket;
    struct bands bands;

    bool is_spooled;
    struct spool *spool;
    bool overflows;
    struct error error;
    struct placement placements[]; /* for each chunk, unless it is spooled */
};

/* ---- On an unpacker's thread ---- */

static bool store_chunks(struct unpack *job, uint64_t first_row, const struct payload *band,
                         struct error *error)
{
    const struct column *column = job->column;
    struct device *host = job->device->host;
    for (uint64_t row = 0; row < band->rows; row += column->chunk_rows) {
        uint64_t chunk = (first_row + row) / column->chunk_rows;
        const struct arrival arrival = {
            .chunk = chunk,
            .address = band->buffer.data + row * column->row_bytes,
            .bytes = column_chunk_bytes(column, chunk),
            .device = host,
        };
        struct placement *placement = &job->placements[chunk];
        if (!column_store(column, &arrival, job->device, placement, error) ||
            (!placement->device && !column_store(column, &arrival, host, placement, error))) {
            return false;
        }
        if (!placement->device) {
            job->overflows = true;
            return fail(error, ERROR_INTERRUPTED, "the caches are full");
        }
    }
    return true;
}

static bool take_band(void *context, uint64_t first_row, const struct payload *band,
                      struct error *error)
{
    struct unpack *job = context;
    if (job->spool) {
        return spool_write(job->spool, first_row * job->column->row_bytes, band->buffer.data,
                           band->buffer.size, error);
    }
    return device_finish(job->device, store_chunks(job, first_row, band, error), error);
}

static void unpack(struct task *task, unsigned thread)
{
    struct unpack *job = CONTAINER_OF(task, struct unpack, task);
    const struct column *column = job->column;
    struct error error;
    if (job->is_spooled) {
        job->spool =
            spool_create(&column->dataset->cache->folder, column_cached_bytes(column), &error);
        if (!job->spool) {
            job->error = error;
            error_prefix(&job->error, "it fits in no cache, and must be unpacked to storage");
            return;
        }
    }
    if (!bands_read(&job->bands, &error)) {
        job->error = error;
        spool_destroy(job->spool);
        job->spool = NULL;
    }
}

/* ---- On the loop ---- */

static void record_failure(struct column *column, const struct error *cause)
{
    struct unpacking *unpacking = &column->unpacking;
    *unpacking->failure = *cause;
    dataset_blame(column, 0, unpacking->failure);
    unpacking->failed_at = ++column->dataset->cache->clock;
}

static void set_job(struct column *column, struct unpack *job, const struct device *device)
{
    column->unpacking.job = job;
    column_settle_purpose(column, device);
    column_settle_purpose(column, device->host);
}

static uint64_t room_for(const struct column *column, const struct device *device)
{
    return column_bytes_on(column, device) + ledger_room(&device->ledger, FOR_KEEPS);
}

/* The folder could not take it. Whoever asked may have caches in use give way, and ask again. */
static void turn_to_the_caches(struct column *column, struct device *device)
{
    struct device *host = device->host;
    uint64_t bytes = column_cached_bytes(column);
    uint64_t room = room_for(column, host) + (device == host ? 0 : room_for(column, device));
    ledger_note_refusal(&host->ledger, MAX(bytes - MIN(bytes, room), 1));
    column->unpacking.overflows = false;
}

static void unpacked(struct task *task)
{
    struct unpack *job = CONTAINER_OF(task, struct unpack, task);
    struct column *column = job->column;
    struct dataset *dataset = column->dataset;
    struct cache *cache = dataset->cache;
    dataset->bytes_read += job->bands.bytes_read;
    cache->unpacking_bytes -= job->is_spooled ? 0 : column_cached_bytes(column);
    set_job(column, NULL, job->device);
    column->unpacking.overflows |= job->overflows;

    if (job->spool) {
        column_set_spool(column, job->spool);
        log_info("%s: field '%s' fits in no cache, and was unpacked into %s of %s", dataset->name,
                 column->field->name, size_text(job->spool->bytes).text, cache->folder.path);
    } else if (!job->error.code) {
        for (uint64_t chunk = 0; chunk < column->chunk_count; chunk++) {
            column_record(column, chunk, job->placements[chunk], column_chunk_bytes(column, chunk),
                          (struct picture){0});
        }
    } else if (job->error.code != ERROR_INTERRUPTED) {
        record_failure(column, &job->error);
    }
    if (job->is_spooled && job->error.code == ERROR_MEMORY) {
        turn_to_the_caches(column, job->device);
    }

    visit_end(column, job->ticket);
    free(job);
    dataset_release(dataset);
    cache_wake(cache);
}

static uint64_t room_at_best(const struct column *column, const struct device *device)
{
    const struct dataset *dataset = column->dataset;
    return column_bytes_on(column, device) + room_after_idle(dataset->cache, device, dataset);
}

/* Decides where the field goes. False if it is to be asked again once room has been made. */
static bool choose_place(struct column *column, struct device *device, bool *is_spooled)
{
    struct cache *cache = column->dataset->cache;
    struct device *host = device->host;
    uint64_t bytes = column_cached_bytes(column);
    uint64_t at_best =
        room_at_best(column, device) + (device == host ? 0 : room_at_best(column, host));
    bool may_fit = bytes <= at_best || eviction_is_under_way(cache);

    uint64_t room = room_for(column, device);
    if (may_fit && bytes > room && evict_idle(cache, device)) {
        return false;
    }
    room += device == host ? 0 : room_for(column, host);
    if (may_fit && bytes > room && evict_idle(cache, host)) {
        return false;
    }
    *is_spooled = bytes > room || column->unpacking.overflows || column->retreat.is_under_way;
    if (!*is_spooled) {
        /* Others may be counting on the same room. */
        return bytes + cache->unpacking_bytes <= room;
    }

    uint64_t spooled = bytes + bands_detour_bytes(column);
    bool lacks_room = spooled > ledger_room(&cache->folder.ledger, FOR_TRANSIT);
    return !(lacks_room && evict_idle_spool(cache, spooled));
}

static void begin(struct intake *intake, struct column *column, struct device *device,
                  bool is_spooled)
{
    struct error error;
    size_t placements = is_spooled ? 0 : column->chunk_count;
    struct unpack *job = allocate(1, sizeof *job + placements * sizeof job->placements[0], &error);
    if (!job) {
        record_failure(column, &error);
        return;
    }
    job->task = (struct task){.run = unpack, .done = unpacked};
    job->column = column;
    job->device = device;
    job->is_spooled = is_spooled;
    job->ticket = intake->cache->clock;
    job->bands.column = column;
    job->bands.take = take_band;
    job->bands.context = job;

    intake->cache->unpacking_bytes += is_spooled ? 0 : column_cached_bytes(column);
    set_job(column, job, device);
    dataset_retain(column->dataset);
    visit_begin(column);
    pool_submit(intake->unpackers, &job->task);
}

static const struct error *known_failure(const struct column *column, uint64_t ticket)
{
    const struct unpacking *unpacking = &column->unpacking;
    bool stands = unpacking->failure->code == ERROR_DATA || unpacking->failed_at > ticket;
    return stands ? unpacking->failure : NULL;
}

const struct error *unpack_demand(struct intake *intake, struct column *column,
                                  struct device *device, uint64_t ticket)
{
    bool is_spooled = false;
    if (!known_failure(column, ticket) && !column->unpacking.job &&
        choose_place(column, device, &is_spooled)) {
        begin(intake, column, device, is_spooled);
    }
    return known_failure(column, ticket);
}

bool unpack_progress(const struct column *column, struct progress *progress)
{
    const struct unpack *job = column->unpacking.job;
    if (job) {
        *progress = (struct progress){"unpacking", column->dataset->name, "bytes",
                                      job->bands.bytes_done, column_cached_bytes(column)};
    }
    return job != NULL;
}
