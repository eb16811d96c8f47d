/* Forgets a dataset. Whoever has it open keeps what they have. */
#include "base/memory.h"
#include "daemon/cache/eviction.h"
#include "daemon/server/json.h"
#include "daemon/server/requests.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>
#include <zlib.h>

/* Python names a table TITLE@PLACE-STATE-OPTIONS, where PLACE is the CRC-32 of its path. */
#define TABLE_PLACE "@01234567-"
#define TABLE_ENDING TABLE_PLACE "0123456789ab-0123456789ab"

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

/* What is the peer's own comes first, then what has the name now. */
static int rank(const struct peer *peer, const struct dataset *dataset, const char *name)
{
    /* Files that were dropped while they were open may have filled their caches again. */
    if (!*name || strcmp(dataset->name, name) != 0 || !access_may_see(peer, dataset) ||
        (dataset->is_published && !dataset->is_current)) {
        return 0;
    }
    return 1 + dataset->is_current +
           (dataset->is_published && dataset->owner == peer->identity.user);
}

static struct dataset *find_named(const struct peer *peer, const char *name)
{
    struct dataset *best = NULL;
    struct dataset *dataset = NULL;
    DL_FOREACH(peer->server->cache.datasets, dataset) {
        best = rank(peer, dataset, name) > (best ? rank(peer, best, name) : 0) ? dataset : best;
    }
    return best;
}

static bool is_table_from(const struct dataset *dataset, const char *path)
{
    const char *ending = strrchr(dataset->name, '@');
    if (!*path || !dataset->is_published || !dataset->is_current || !ending ||
        strlen(ending) != strlen(TABLE_ENDING)) {
        return false;
    }
    char place[sizeof TABLE_PLACE];
    snprintf(place, sizeof place, "@%08x-",
             (unsigned)crc32_z(0, (const Bytef *)path, strlen(path)));
    return !strncmp(ending, place, strlen(place));
}

static struct dataset *find_table(const struct peer *peer, const char *path)
{
    struct dataset *dataset = NULL;
    DL_FOREACH(peer->server->cache.datasets, dataset) {
        if (is_table_from(dataset, path) && access_may_see(peer, dataset) &&
            access_may_drop(peer, dataset)) {
            break;
        }
    }
    return dataset;
}

/* Returns whether its memory stays for now. */
static bool evict(struct dataset *dataset)
{
    bool stays = dataset->users || (dataset->is_published && dataset->references > 1);
    evict_dataset(dataset);
    return stays;
}

/* The same files may be open with other options. */
static void evict_siblings(const struct peer *peer, const struct dataset *chosen)
{
    struct dataset *dataset = NULL;
    struct dataset *following = NULL;
    DL_FOREACH_SAFE(peer->server->cache.datasets, dataset, following) {
        if (dataset != chosen && !chosen->is_published && !dataset->is_published &&
            dataset->is_current && !strcmp(dataset->name, chosen->name) &&
            access_may_drop(peer, dataset)) {
            evict_dataset(dataset);
        }
    }
}

void serve_drop(struct peer *peer, const Gpufeed__Drop *request)
{
    const struct configured_dataset *entry = access_find_name(peer->server->config, request->name);
    struct dataset *dataset = find_named(peer, request->name);
    dataset = dataset ? dataset : find_named(peer, entry ? entry->path : request->path);
    struct dataset *table = dataset ? NULL : find_table(peer, request->path);
    dataset = dataset ? dataset : table;
    struct error error;
    error_set(&error, ERROR_NOT_FOUND,
              "the daemon has no dataset '%s'; `gpufeed status` lists those that it has",
              request->name);
    if (dataset && !access_may_drop(peer, dataset)) {
        error_set(&error, ERROR_PERMISSION,
                  "'%s' is not this user's alone, so only an administrator may drop it",
                  request->name);
        dataset = NULL;
    }
    struct dropping *dropping = dataset ? allocate(1, sizeof *dropping, &error) : NULL;
    if (!dropping) {
        peer_refuse(peer, &error);
        return;
    }
    json_t *name = json_text(table ? request->path : dataset->name);
    evict_siblings(peer, dataset);
    bool stays = evict(dataset);
    /* A table is published once for each set of options. */
    while (table && (table = find_table(peer, request->path))) {
        stays |= evict(table);
    }
    dropping->report = json_pack("{so sb}", "name", name, "in_use", stays);
    dropping->peer = peer_retain(peer);
    dropping->watcher.wake = answer_when_freed;
    answer_when_freed(&dropping->watcher);
}
