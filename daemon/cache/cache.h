/* The datasets that the daemon has, and which of them are the same. The loop owns all of it. */
#pragma once

#include "daemon/cache/dataset.h"

struct cache {
    const struct devices *devices;
    struct pool *errands; /* for what blocks without computing: allocating and freeing */
    struct dataset *datasets;
    struct table *tables;
    struct upload *uploads;
};

/* Lets go of every dataset. Each goes when its last user has. */
void cache_clear(struct cache *cache);

/*
 * Takes a new dataset, and returns a reference to the one that is to be used: an equal one that
 * the cache already has, or else this one, which displaces any other of its name. Published data
 * with no name lives only while it is referenced.
 */
struct dataset *cache_adopt(struct cache *cache, struct dataset *dataset);

/* Disposes of a dataset that was never adopted, off the loop. */
void cache_discard(struct cache *cache, struct dataset *dataset);

/* Not a new reference. NULL if nothing is published under the name. */
struct dataset *cache_find_published(const struct cache *cache, const char *name);

struct dataset *dataset_retain(struct dataset *dataset);
void dataset_release(struct dataset *dataset);
