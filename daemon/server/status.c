/* The daemon's state as JSON. docs/cache.md describes the keys. */
#include "daemon/server/json.h"
#include "daemon/server/requests.h"

#include <unistd.h>
#include <utlist.h>

static const char *const delay_names[DELAY_COUNT] = {"reading", "decoding", "making", "memory"};

static json_t *describe_memory(const struct cache *cache)
{
    const struct devices *devices = cache->devices;
    json_t *gpus = json_array();
    for (size_t index = 1; index < devices->count; index++) {
        const struct device *gpu = devices->all[index];
        gpus = json_with(gpus, json_pack("{ss so sI sI}", "uuid", gpu->id, "name",
                                         json_text(gpu->name), "used", (json_int_t)gpu->ledger.used,
                                         "budget", (json_int_t)gpu->ledger.budget));
    }
    const struct ledger *host = &devices->host->ledger;
    const struct ledger *folder = &cache->folder.ledger;
    return json_pack("{s{sI sI} so s{so sI sI}}", "host", "used", (json_int_t)host->used, "budget",
                     (json_int_t)host->budget, "devices", gpus, "folder", "path",
                     json_text(cache->folder.path), "used", (json_int_t)folder->used, "budget",
                     (json_int_t)folder->budget);
}

static json_t *name_of(const struct server *server, const struct dataset *dataset)
{
    const struct configured_dataset *entry = access_find_configured(server->config, dataset);
    return json_text(entry ? entry->name : dataset->name);
}

static json_t *describe_dataset(const struct server *server, const struct dataset *dataset)
{
    const struct devices *devices = server->devices;
    uint64_t samples = 0;
    for (size_t field = 0; field < dataset->catalog->field_count; field++) {
        samples = MAX(samples, dataset->catalog->fields[field].rows);
    }
    uint64_t on_gpus = 0;
    for (size_t index = 1; index < devices->count; index++) {
        on_gpus += dataset_bytes_on(dataset, devices->all[index]);
    }
    uint64_t in_folder = dataset_spooled_bytes(dataset) + stash_bytes(&dataset->catalog->stash);
    return json_pack(
        "{so so so ss sI sb sI sI sI sI sI sI sI sI}", "name", name_of(server, dataset), "path",
        *dataset->catalog->root == '/' ? json_text(dataset->catalog->root) : json_null(), "user",
        dataset->is_published ? json_integer(dataset->owner) : json_null(), "format",
        dataset->catalog->format, "samples", (json_int_t)samples, "in_use", dataset->users > 0,
        "device_bytes", (json_int_t)on_gpus, "host_bytes",
        (json_int_t)dataset_bytes_on(dataset, devices->host), "folder_bytes", (json_int_t)in_folder,
        "table_bytes", (json_int_t)dataset->table_bytes, "file_bytes",
        (json_int_t)dataset->file_bytes, "bytes_read", (json_int_t)dataset->bytes_read,
        "indexed_on_gpu", (json_int_t)dataset->indexed_on_gpu, "ignored_files",
        (json_int_t)dataset->catalog->ignored);
}

static json_t *describe_loader(const struct peer *peer)
{
    const struct feed_status status = feed_status(peer->feed);
    const struct plan *plan = status.plan;
    const struct feed_tally *tally = &status.tally;
    json_t *delays = json_object();
    double waited = 0;
    for (size_t delay = 0; delays && delay < DELAY_COUNT; delay++) {
        waited += tally->waited[delay];
        if (json_object_set_new(delays, delay_names[delay], json_real(tally->waited[delay])) < 0) {
            json_decref(delays);
            delays = NULL;
        }
    }
    return json_pack("{sI si sI so ss sI sI sI sI sI sI sf so}", "id", (json_int_t)peer->id, "pid",
                     peer->identity.process, "user", (json_int_t)peer->identity.user, "dataset",
                     name_of(peer->server, plan->columns[0]->dataset), "device", plan->device->id,
                     "batch_size", (json_int_t)plan->order.batch_size, "batches",
                     (json_int_t)tally->batches, "samples", (json_int_t)tally->samples, "misses",
                     (json_int_t)tally->misses, "skipped", (json_int_t)tally->skipped, "slot_bytes",
                     (json_int_t)status.slot_bytes, "waited", waited, "waited_for", delays);
}

json_t *status_describe(const struct server *server, const struct peer *peer)
{
    json_t *datasets = json_array();
    const struct dataset *dataset = NULL;
    DL_FOREACH(server->cache.datasets, dataset) {
        if (!peer || access_may_see(peer, dataset)) {
            datasets = json_with(datasets, describe_dataset(server, dataset));
        }
    }
    json_t *loaders = json_array();
    json_int_t connections = 0;
    const struct peer *other = NULL;
    DL_FOREACH(server->peers, other) {
        bool is_shown = !peer || peer->user->is_trusted || other->user == peer->user;
        connections += is_shown;
        loaders = is_shown && other->feed ? json_with(loaders, describe_loader(other)) : loaders;
    }
    const char *config = server->config->path;
    return json_pack("{si ss so so sf sb si ss sI so so so}", "pid", getpid(), "version",
                     GPUFEED_VERSION, "socket", json_text(server->listener.address.sun_path),
                     "config", config ? json_text(config) : json_null(), "uptime",
                     (double)(uv_hrtime() - server->started_at) / 1e9, "keeps_cache",
                     server->manager.is_present, "threads",
                     (int)pool_threads(server->devices->host->pool), "reads",
                     reader_method(server->intake.reader), "connections", connections, "memory",
                     describe_memory(&server->cache), "datasets", datasets, "loaders", loaders);
}

void serve_status(struct peer *peer)
{
    json_reply(peer, GPUFEED__REPLY__KIND_STATUS, status_describe(peer->server, peer));
}
