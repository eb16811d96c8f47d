/* The datasets that the daemon has, and which of them are the same. The loop owns all of it. */
#pragma once

#include "daemon/cache/dataset.h"

/* Called once, when something has next entered or left a cache, or has failed to. */
struct watcher {
    void (*wake)(struct watcher *watcher);
    struct watcher *next;
};

struct cache {
    const struct devices *devices;
    struct pool *errands; /* for what blocks without computing: allocating and freeing */
    struct spool_folder folder;
    struct dataset *datasets;
    struct table *tables;
    struct upload *uploads;

    uint64_t clock;  /* counts events, to tell which came first */
    size_t releases; /* errands that are giving the memory of a dataset or of a loader back */
    size_t closing_loaders;   /* whose memory has yet to come back */
    uint64_t loader_gone_at;  /* when the last one's had, by uv_hrtime */
    uint64_t unpacking_bytes; /* of the arrays that are being unpacked into caches */
    struct watcher *watchers;
    _Atomic uint64_t last_id; /* of a record */

    /* A dataset has lost its name, or is going. */
    void (*withdrawn)(struct cache *cache, const struct dataset *dataset);
};

/* Lets go of every dataset. Each goes when its last user has. */
void cache_clear(struct cache *cache);

/*
 * Takes a new dataset, and returns a reference to the one that is to be used: an equal one that
 * the cache already has, or else this one, which displaces any other of its name. Published data
 * with no name lives only while it is referenced.
 */
struct dataset *cache_adopt(struct cache *cache, struct dataset *dataset);

/* The same, but it displaces nothing, and lives only while it is referenced. */
struct dataset *cache_adopt_unnamed(struct cache *cache, struct dataset *dataset);

/* As cache_adopt would, for a catalog that is only listed, if an equal one has been described. */
struct dataset *cache_recall(struct cache *cache, uint64_t origin, uint64_t version);

/* Disposes of a dataset that was never adopted, off the loop. */
void cache_discard(struct cache *cache, struct dataset *dataset);

/* Not a new reference. NULL if that user has published nothing under the name. */
struct dataset *cache_find_published(const struct cache *cache, uid_t owner, const char *name);

void cache_watch(struct cache *cache, struct watcher *watcher);
void cache_wake(struct cache *cache);

struct dataset *dataset_retain(struct dataset *dataset);
void dataset_release(struct dataset *dataset);

/* Takes the cache's own reference away, so that the dataset goes with its last client. */
void dataset_retire(struct dataset *dataset);

/* Holds a restored dataset that no name leads to, for the clients that had it open. */
void dataset_await_claim(struct dataset *dataset);
void dataset_end_wait(struct dataset *dataset);

/* Whether nothing but the cache refers to it. */
bool dataset_is_forgotten(const struct dataset *dataset);

/* A dataset that is merely open is idle. One that a loader, a view or a load reads is in use. */
void dataset_add_user(struct dataset *dataset);
void dataset_remove_user(struct dataset *dataset);
