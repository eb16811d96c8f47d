/* Forgets a dataset. Whoever has it open keeps what they have. */
#include "daemon/cache/eviction.h"
#include "daemon/server/json.h"
#include "daemon/server/requests.h"

#include <string.h>
#include <utlist.h>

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
    if (!dataset) {
        struct error error;
        error_set(&error, ERROR_NOT_FOUND,
                  "the daemon has no dataset '%s'; `gpufeed status` lists those that it has",
                  request->name);
        peer_refuse(peer, &error);
        return;
    }
    bool stays = dataset->users || (dataset->is_published && dataset->references > 1);
    json_t *report = json_pack("{so sb}", "name", json_text(dataset->name), "in_use", stays);
    evict_dataset(dataset);
    json_reply(peer, GPUFEED__REPLY__KIND_REPORT, report);
}
