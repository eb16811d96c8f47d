#include "daemon/cache/eviction.h"

#include "base/log.h"
#include "base/memory.h"

#include <utlist.h>

#define FOR_EACH_COLUMN(dataset, each)                \
    for (struct column * (each) = (dataset)->columns; \
         (each) < (dataset)->columns + (dataset)->catalog->field_count; (each)++)

/* ---- One column's retreat ---- */

static bool holds_nothing(const struct dataset *dataset)
{
    const struct devices *devices = dataset->cache->devices;
    uint64_t bytes = dataset_spooled_bytes(dataset);
    for (size_t index = 0; index < devices->count; index++) {
        bytes += dataset_bytes_on(dataset, devices->all[index]);
    }
    return !bytes;
}

static void free_leavers(struct task *task, unsigned thread)
{
    struct column *column = CONTAINER_OF(task, struct column, retreat.task);
    for (size_t index = 0; index < column->devices->count; index++) {
        if (column->replicas[index].is_leaving) {
            region_truncate(column->replicas[index].region);
        }
    }
    spool_destroy(column->retreat.spool);
}

static void leavers_freed(struct task *task)
{
    struct column *column = CONTAINER_OF(task, struct column, retreat.task);
    for (size_t index = 0; index < column->devices->count; index++) {
        struct replica *replica = &column->replicas[index];
        if (replica->is_leaving) {
            replica->is_leaving = false;
            replica->region->limit = replica->region->capacity;
            replica->region->device->full_until = 0;
        }
    }
    column->retreat.spool = NULL;
    column->retreat.is_under_way = false;
    column->unpacking.overflows = false;

    struct dataset *dataset = column->dataset;
    struct cache *cache = dataset->cache;
    /* One reference is the cache's, and one this retreat's. */
    if (dataset->references == 2 && holds_nothing(dataset)) {
        dataset_retire(dataset);
    }
    dataset_release(dataset);
    cache_wake(cache);
}

static void free_if_unvisited(struct column *column)
{
    if (!column->retreat.old_visits) {
        column->retreat.task = (struct task){.run = free_leavers, .done = leavers_freed};
        pool_submit(column->dataset->cache->errands, &column->retreat.task);
    }
}

void visit_begin(struct column *column)
{
    column->retreat.visits++;
}

void visit_end(struct column *column, uint64_t ticket)
{
    struct retreat *retreat = &column->retreat;
    retreat->visits--;
    if (ticket < retreat->begun_at) {
        retreat->old_visits--;
        free_if_unvisited(column);
    }
}

/* What it would need of the cache folder, if it is an array in use that was unpacked elsewhere. */
static uint64_t folder_need(const struct column *column)
{
    if (!column->dataset->users || column->field->layout != LAYOUT_WHOLE || column->spool) {
        return 0;
    }
    bool has_detour = encoding_has(&column->field->encoding, codec_transpose);
    return column_cached_bytes(column) * (has_detour ? 2 : 1);
}

/* Such arrays give way only while the folder could take them all. */
static bool has_nowhere_to_go(const struct column *column)
{
    if (!folder_need(column)) {
        return false;
    }
    const struct cache *cache = column->dataset->cache;
    uint64_t needed = 0;
    const struct dataset *dataset = NULL;
    DL_FOREACH(cache->datasets, dataset) {
        FOR_EACH_COLUMN(dataset, other)
        {
            needed += other->chunks ? folder_need(other) : 0;
        }
    }
    return needed > ledger_room(&cache->folder.ledger, FOR_TRANSIT);
}

/* What a retreat that began now could free on a device. */
static uint64_t loose_bytes(const struct column *column, const struct device *device)
{
    bool is_bound =
        column->retreat.is_under_way || column_is_kept(column, device) || has_nowhere_to_go(column);
    return is_bound ? 0 : column_bytes_on(column, device);
}

static void mark_leaving(struct column *column, const struct device *device, uint64_t limit)
{
    column_limit(column, device, limit);
    column->replicas[device->index].is_leaving = true;
}

/* After what is to leave has been marked. */
static void begin_retreat(struct column *column)
{
    struct retreat *retreat = &column->retreat;
    retreat->is_under_way = true;
    retreat->begun_at = ++column->dataset->cache->clock;
    retreat->old_visits = retreat->visits;
    dataset_retain(column->dataset);
    free_if_unvisited(column);
}

static bool mark_spool_leaving(struct column *column)
{
    if (!column->spool || column->retreat.is_under_way) {
        return false;
    }
    column->retreat.spool = column->spool;
    column_set_spool(column, NULL);
    return true;
}

/* ---- Idle datasets ---- */

static uint64_t dataset_loose_bytes(const struct dataset *dataset, const struct device *device)
{
    uint64_t bytes = 0;
    FOR_EACH_COLUMN(dataset, column)
    {
        bytes += loose_bytes(column, device);
    }
    return bytes;
}

/* What evicting a dataset frees, if it is idle. Once nothing else is left, its tables go too. */
static uint64_t yield_of(const struct dataset *dataset, const struct device *device)
{
    if (dataset->users) {
        return 0;
    }
    if (device_is_host(device) && dataset_is_forgotten(dataset) && holds_nothing(dataset)) {
        return dataset->table_bytes;
    }
    return dataset_loose_bytes(dataset, device);
}

static bool is_retreating(const struct dataset *dataset)
{
    FOR_EACH_COLUMN(dataset, column)
    {
        if (column->retreat.is_under_way) {
            return true;
        }
    }
    return false;
}

/* Whether any dataset is in retreat, or any that is idle. */
static bool any_retreats(const struct cache *cache, bool must_be_idle)
{
    const struct dataset *dataset = NULL;
    DL_FOREACH(cache->datasets, dataset) {
        if (!(must_be_idle && dataset->users) && is_retreating(dataset)) {
            return true;
        }
    }
    return false;
}

static struct dataset *older(struct dataset *one, struct dataset *other)
{
    return one && one->used_at < other->used_at ? one : other;
}

/* Returns the bytes that will come free, which are none if no idle dataset has any. */
static uint64_t evict_oldest(struct cache *cache, const struct device *device)
{
    struct dataset *oldest = NULL;
    struct dataset *dataset = NULL;
    DL_FOREACH(cache->datasets, dataset) {
        oldest = yield_of(dataset, device) ? older(oldest, dataset) : oldest;
    }
    if (!oldest) {
        return 0;
    }
    uint64_t bytes = yield_of(oldest, device);
    if (holds_nothing(oldest)) {
        dataset_retire(oldest);
        return bytes;
    }
    log_info("%s: evicting %s of %s, which is idle", device->name, size_text(bytes).text,
             oldest->name);
    FOR_EACH_COLUMN(oldest, column)
    {
        if (loose_bytes(column, device)) {
            mark_leaving(column, device, 0);
            begin_retreat(column);
        }
    }
    return bytes;
}

bool evict_idle(struct cache *cache, struct device *device)
{
    return any_retreats(cache, true) || evict_oldest(cache, device);
}

/* A stash goes only with its catalog. */
static uint64_t loose_stash_bytes(const struct dataset *dataset)
{
    return dataset_is_forgotten(dataset) ? stash_bytes(&dataset->catalog->stash) : 0;
}

bool evict_idle_spool(struct cache *cache, uint64_t bytes)
{
    if (any_retreats(cache, true) || cache->releases) {
        return true;
    }
    uint64_t room = ledger_room(&cache->folder.ledger, FOR_TRANSIT);
    struct dataset *oldest = NULL;
    struct dataset *dataset = NULL;
    DL_FOREACH(cache->datasets, dataset) {
        uint64_t spooled =
            dataset->users ? 0 : dataset_spooled_bytes(dataset) + loose_stash_bytes(dataset);
        oldest = spooled ? older(oldest, dataset) : oldest;
        room += spooled;
    }
    if (!oldest || room < bytes) {
        return false;
    }
    log_info("the cache folder: evicting %s of %s, which is idle",
             size_text(dataset_spooled_bytes(oldest) + loose_stash_bytes(oldest)).text,
             oldest->name);
    if (loose_stash_bytes(oldest)) {
        evict_dataset(oldest);
        return true;
    }
    FOR_EACH_COLUMN(oldest, column)
    {
        if (mark_spool_leaving(column)) {
            begin_retreat(column);
        }
    }
    return true;
}

static uint64_t room_without(const struct device *device, uint64_t freed)
{
    uint64_t excess = ledger_lack(&device->ledger, 1, FOR_KEEPS);
    return freed - MIN(freed, excess) + ledger_room(&device->ledger, FOR_KEEPS);
}

uint64_t room_after_idle(const struct cache *cache, const struct device *device,
                         const struct dataset *but)
{
    uint64_t bytes = 0;
    const struct dataset *dataset = NULL;
    DL_FOREACH(cache->datasets, dataset) {
        bytes += dataset == but ? 0 : yield_of(dataset, device);
    }
    return room_without(device, bytes);
}

void evict_dataset(struct dataset *dataset)
{
    const struct devices *devices = dataset->cache->devices;
    FOR_EACH_COLUMN(dataset, column)
    {
        bool is_leaving = !dataset->users && mark_spool_leaving(column);
        for (size_t index = 0; !dataset->users && index < devices->count; index++) {
            if (loose_bytes(column, devices->all[index])) {
                mark_leaving(column, devices->all[index], 0);
                is_leaving = true;
            }
        }
        if (is_leaving) {
            begin_retreat(column);
        }
    }
    dataset_retire(dataset);
}

/* ---- Datasets in use ---- */

/* Takes from the column that has the most, which is the one that misses a segment least. */
static uint64_t shed(struct cache *cache, const struct device *device, uint64_t bytes)
{
    struct column *largest = NULL;
    uint64_t most = 0;
    struct dataset *dataset = NULL;
    DL_FOREACH(cache->datasets, dataset) {
        FOR_EACH_COLUMN(dataset, column)
        {
            if (loose_bytes(column, device) > most) {
                largest = column;
                most = loose_bytes(column, device);
            }
        }
    }
    if (!largest) {
        return 0;
    }
    uint64_t limit = region_find_limit(largest->replicas[device->index].region, &bytes);
    log_info("%s: %s gives up %s of its cache, for what cannot do without", device->name,
             largest->dataset->name, size_text(bytes).text);
    mark_leaving(largest, device, limit);
    begin_retreat(largest);
    return bytes;
}

static uint64_t evictable_bytes(const struct cache *cache, const struct device *device)
{
    uint64_t bytes = 0;
    const struct dataset *dataset = NULL;
    DL_FOREACH(cache->datasets, dataset) {
        bytes += dataset->users ? dataset_loose_bytes(dataset, device) : yield_of(dataset, device);
    }
    return bytes;
}

uint64_t room_after_eviction(const struct cache *cache, const struct device *device)
{
    return room_without(device, evictable_bytes(cache, device));
}

bool eviction_is_under_way(const struct cache *cache)
{
    return cache->releases || any_retreats(cache, false);
}

bool evict_bytes(struct cache *cache, struct device *device, uint64_t bytes)
{
    /* That may well be enough, and if not the caller will be back. */
    if (eviction_is_under_way(cache)) {
        ledger_prolong(&device->ledger);
        return true;
    }
    if (!bytes || evictable_bytes(cache, device) < bytes) {
        return false;
    }
    ledger_hold(&device->ledger, ledger_room(&device->ledger, FOR_WORK) + bytes);
    for (uint64_t freed = 1; bytes && freed; bytes -= MIN(bytes, freed)) {
        freed = evict_oldest(cache, device);
        freed = freed ? freed : shed(cache, device, bytes);
    }
    return true;
}

bool evict_for_refusals(struct cache *cache, uint64_t since)
{
    bool is_coming = false;
    for (size_t index = 0; index < cache->devices->count; index++) {
        struct device *device = cache->devices->all[index];
        if (device->ledger.refused_at >= since) {
            is_coming |= evict_bytes(cache, device, device->ledger.shortfall);
        }
    }
    return is_coming;
}
