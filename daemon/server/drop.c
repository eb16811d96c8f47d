/* Forgets a dataset. Whoever has it open keeps what they have. */
#include "base/memory.h"
#include "daemon/cache/eviction.h"
#include "daemon/server/json.h"
#include "daemon/server/requests.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/* The answer waits until the memory is back, since the next thing may be a job that needs it. */
struct dropping {
    struct watcher watcher;
    struct peer *peer;
    json_t *report;
};

static void answer_when_freed(struct watcher *watcher)
{
    struct dropping *dropping = CONTAINER_OF(watcher, struct dropping, watcher);
    struct cache *cache = &dropping->peer->server->cache;
    if (eviction_is_under_way(cache)) {
        cache_watch(cache, watcher);
        return;
    }
    json_reply(dropping->peer, GPUFEED__REPLY__KIND_REPORT, dropping->report);
    peer_release(dropping->peer);
    free(dropping);
}

static struct dataset *find_named(const struct cache *cache, const char *name)
{
    struct dataset *dataset = NULL;
    DL_FOREACH(cache->datasets, dataset) {
        if (*name && !strcmp(dataset->name, name) && dataset->is_current) {
            return dataset;
        }
    }
    /* One that was dropped while it was open may have filled its caches again. */
    DL_FOREACH(cache->datasets, dataset) {
        if (*name && !strcmp(dataset->name, name) && !dataset->is_published) {
            return dataset;
        }
    }
    return NULL;
}

void serve_drop(struct peer *peer, const Gpufeed__Drop *request)
{
    struct cache *cache = &peer->server->cache;
    struct dataset *dataset = find_named(cache, request->name);
    dataset = dataset ? dataset : find_named(cache, request->path);
    struct error error;
    error_set(&error, ERROR_NOT_FOUND,
              "the daemon has no dataset '%s'; `gpufeed status` lists those that it has",
              request->name);
    struct dropping *dropping = dataset ? allocate(1, sizeof *dropping, &error) : NULL;
    if (!dropping) {
        peer_refuse(peer, &error);
        return;
    }
    bool stays = dataset->users || (dataset->is_published && dataset->references > 1);
    dropping->report = json_pack("{so sb}", "name", json_text(dataset->name), "in_use", stays);
    dropping->peer = peer_retain(peer);
    dropping->watcher.wake = answer_when_freed;
    evict_dataset(dataset);
    answer_when_freed(&dropping->watcher);
}
