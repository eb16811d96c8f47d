/*
 * Taking memory back from caches. An idle dataset gives way to anything, whole and oldest first.
 * One in use gives way only to what cannot do without: slots, scratch, published data and views. It
 * then retreats from the end of its region, a segment at a time. Published data never goes,
 * though its copies on other devices do.
 *
 * Workers use a cache's addresses with no lock. So a retreat first forgets the chunks, then waits
 * for the visits that began before that, and only then frees the memory. The loop runs all of this.
 */
#pragma once

#include "daemon/cache/cache.h"

/* Addresses found in a column last until the visit ends. Its ticket is the clock at its start. */
void visit_begin(struct column *column);
void visit_end(struct column *column, uint64_t ticket);

/*
 * Each of these returns whether room is on its way. After the first two, the cache wakes its
 * watchers when it has come, and no visit to a dataset in use holds that up.
 */
bool evict_idle(struct cache *cache, struct device *device);
bool evict_idle_spool(struct cache *cache, uint64_t bytes); /* if that can make so much room */

/* Frees at least `bytes`, or nothing if it cannot, and keeps the caches from taking them back. */
bool evict_bytes(struct cache *cache, struct device *device, uint64_t bytes);

/* The same for whatever work has been refused memory since `since`, by uv_hrtime. */
bool evict_for_refusals(struct cache *cache, uint64_t since);

/* Whether any memory is on its way back. The cache wakes its watchers as each part comes. */
bool eviction_is_under_way(const struct cache *cache);

/* The room that a cache would have if all idle datasets but one went. */
uint64_t room_after_idle(const struct cache *cache, const struct device *device,
                         const struct dataset *but);

/* The same if all went that can. */
uint64_t room_after_eviction(const struct cache *cache, const struct device *device);

/* Forgets the dataset's name, and frees at once all of it that no client needs. */
void evict_dataset(struct dataset *dataset);
