#include "daemon/cache/cache.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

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
    free(CONTAINER_OF(task, struct dataset, disposal));
}

void cache_discard(struct cache *cache, struct dataset *dataset)
{
    if (dataset) {
        dataset->disposal = (struct task){.run = empty_dataset, .done = free_dataset};
        pool_submit(cache->errands, &dataset->disposal);
    }
}

void dataset_release(struct dataset *dataset)
{
    if (dataset && !--dataset->references) {
        DL_DELETE(dataset->cache->datasets, dataset);
        cache_discard(dataset->cache, dataset);
    }
}

static void retire(struct dataset *dataset)
{
    if (dataset->is_current) {
        dataset->is_current = false;
        dataset_release(dataset);
    }
}

void cache_clear(struct cache *cache)
{
    struct dataset *dataset = NULL;
    struct dataset *following = NULL;
    DL_FOREACH_SAFE(cache->datasets, dataset, following) {
        retire(dataset);
    }
}

static bool share_a_name(const struct dataset *one, const struct dataset *other)
{
    return one->is_published == other->is_published && !strcmp(one->name, other->name);
}

struct dataset *cache_adopt(struct cache *cache, struct dataset *dataset)
{
    struct dataset *equal = NULL;
    struct dataset *other = NULL;
    DL_FOREACH(cache->datasets, other) {
        if (share_a_name(other, dataset) && other->signature == dataset->signature &&
            other->version == dataset->version) {
            equal = other;
        }
    }
    if (equal) {
        cache_discard(cache, dataset);
        dataset = equal;
    } else {
        dataset->cache = cache;
        DL_APPEND(cache->datasets, dataset);
    }
    dataset_retain(dataset);

    if (*dataset->name && !dataset->is_current) {
        struct dataset *following = NULL;
        DL_FOREACH_SAFE(cache->datasets, other, following) {
            if (share_a_name(other, dataset)) {
                retire(other);
            }
        }
        dataset->is_current = true;
        dataset_retain(dataset);
    }
    return dataset;
}

struct dataset *cache_find_published(const struct cache *cache, const char *name)
{
    struct dataset *dataset = NULL;
    DL_FOREACH(cache->datasets, dataset) {
        if (dataset->is_current && dataset->is_published && !strcmp(dataset->name, name)) {
            return dataset;
        }
    }
    return NULL;
}
