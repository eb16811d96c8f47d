#include "daemon/cache/cache.h"

#include "base/memory.h"
#include "daemon/cache/record.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/* Even the smallest holds a descriptor, and eviction looks through them all. */
enum {
    FORGOTTEN_DATASETS_MAX = 256
};

void cache_watch(struct cache *cache, struct watcher *watcher)
{
    LL_PREPEND(cache->watchers, watcher);
}

void cache_wake(struct cache *cache)
{
    struct watcher *watchers = cache->watchers;
    cache->watchers = NULL;

    struct watcher *watcher = NULL;
    struct watcher *following = NULL;
    LL_FOREACH_SAFE(watchers, watcher, following) {
        watcher->wake(watcher);
    }
}

void dataset_add_user(struct dataset *dataset)
{
    dataset->users++;
}

void dataset_remove_user(struct dataset *dataset)
{
    dataset->users--;
    dataset->used_at = ++dataset->cache->clock;
}

struct dataset *dataset_retain(struct dataset *dataset)
{
    dataset->references++;
    return dataset;
}

static void empty_dataset(struct task *task, unsigned thread)
{
    dataset_empty(CONTAINER_OF(task, struct dataset, disposal));
}

static void free_dataset(struct task *task)
{
    struct dataset *dataset = CONTAINER_OF(task, struct dataset, disposal);
    struct cache *cache = dataset->cache;
    free(dataset);
    cache->releases--;
    cache_wake(cache);
}

void cache_discard(struct cache *cache, struct dataset *dataset)
{
    if (dataset) {
        cache->releases++;
        dataset->disposal = (struct task){.run = empty_dataset, .done = free_dataset};
        pool_submit(cache->errands, &dataset->disposal);
    }
}

void dataset_release(struct dataset *dataset)
{
    if (dataset && !--dataset->references) {
        DL_DELETE(dataset->cache->datasets, dataset);
        dataset->cache->withdrawn(dataset->cache, dataset);
        cache_discard(dataset->cache, dataset);
    }
}

void dataset_retire(struct dataset *dataset)
{
    if (dataset->is_current) {
        dataset->is_current = false;
        record_update(dataset);
        dataset->cache->withdrawn(dataset->cache, dataset);
        dataset_release(dataset);
    }
}

void dataset_await_claim(struct dataset *dataset)
{
    dataset->references += !dataset->awaits_claim;
    dataset->awaits_claim = true;
}

void dataset_end_wait(struct dataset *dataset)
{
    if (dataset->awaits_claim) {
        dataset->awaits_claim = false;
        dataset_release(dataset);
    }
}

bool dataset_is_forgotten(const struct dataset *dataset)
{
    return dataset->is_current && !dataset->is_published && dataset->references == 1;
}

static void limit_forgotten(struct cache *cache)
{
    size_t count = 0;
    struct dataset *oldest = NULL;
    struct dataset *dataset = NULL;
    DL_FOREACH(cache->datasets, dataset) {
        if (dataset_is_forgotten(dataset)) {
            count++;
            oldest = oldest && oldest->used_at < dataset->used_at ? oldest : dataset;
        }
    }
    if (count > FORGOTTEN_DATASETS_MAX) {
        dataset_retire(oldest);
    }
}

void cache_clear(struct cache *cache)
{
    struct dataset *dataset = NULL;
    struct dataset *following = NULL;
    DL_FOREACH_SAFE(cache->datasets, dataset, following) {
        dataset_retain(dataset);
        dataset_end_wait(dataset);
        dataset_retire(dataset);
        dataset_release(dataset);
    }
}

static bool share_a_name(const struct dataset *one, const struct dataset *other)
{
    return one->is_published == other->is_published && one->owner == other->owner &&
           one->origin == other->origin && !strcmp(one->name, other->name);
}

static bool are_equal(const struct dataset *one, const struct dataset *other)
{
    if (!share_a_name(one, other) || one->signature != other->signature ||
        one->version != other->version || !group_lists_equal(one->groups, other->groups) ||
        one->catalog->field_count != other->catalog->field_count) {
        return false;
    }
    /* A restored one may have been cut up by another release. */
    for (size_t field = 0; field < one->catalog->field_count; field++) {
        if (one->columns[field].chunk_rows != other->columns[field].chunk_rows) {
            return false;
        }
    }
    return true;
}

static struct dataset *take_up(struct cache *cache, struct dataset *dataset)
{
    dataset_retain(dataset);
    dataset->used_at = ++cache->clock;
    limit_forgotten(cache);
    record_update(dataset);
    return dataset;
}

struct dataset *cache_adopt_unnamed(struct cache *cache, struct dataset *dataset)
{
    struct dataset *equal = NULL;
    struct dataset *other = NULL;
    DL_FOREACH(cache->datasets, other) {
        equal = are_equal(other, dataset) ? other : equal;
    }
    if (equal) {
        if (dataset_lacks_files(equal)) {
            dataset_trade_catalogs(equal, dataset);
        }
        cache_discard(cache, dataset);
        dataset = equal;
    } else {
        DL_APPEND(cache->datasets, dataset);
    }
    return take_up(cache, dataset);
}

static struct dataset *give_name(struct cache *cache, struct dataset *dataset)
{
    if (*dataset->name && !dataset->is_current) {
        struct dataset *other = NULL;
        struct dataset *following = NULL;
        DL_FOREACH_SAFE(cache->datasets, other, following) {
            if (share_a_name(other, dataset)) {
                dataset_retire(other);
            }
        }
        dataset->is_current = true;
        dataset_retain(dataset);
        record_update(dataset);
    }
    return dataset;
}

struct dataset *cache_adopt(struct cache *cache, struct dataset *dataset)
{
    return give_name(cache, cache_adopt_unnamed(cache, dataset));
}

struct dataset *cache_recall(struct cache *cache, uint64_t origin, uint64_t version)
{
    struct dataset *dataset = NULL;
    DL_FOREACH(cache->datasets, dataset) {
        if (dataset->origin == origin && dataset->version == version && !dataset->is_published &&
            !dataset_lacks_files(dataset)) {
            return give_name(cache, take_up(cache, dataset));
        }
    }
    return NULL;
}

struct dataset *cache_find_published(const struct cache *cache, uid_t owner, const char *name)
{
    struct dataset *dataset = NULL;
    DL_FOREACH(cache->datasets, dataset) {
        if (dataset->is_current && dataset->is_published && dataset->owner == owner &&
            !strcmp(dataset->name, name)) {
            return dataset;
        }
    }
    return NULL;
}
