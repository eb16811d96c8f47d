/* The daemon's state as JSON. docs/cache.md describes the keys. */
#include "daemon/server/json.h"
#include "daemon/server/requests.h"

#include <unistd.h>
#include <utlist.h>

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

static json_t *describe_dataset(const struct dataset *dataset, const struct devices *devices)
{
    uint64_t samples = 0;
    for (size_t field = 0; field < dataset->catalog->field_count; field++) {
        samples = MAX(samples, dataset->catalog->fields[field].rows);
    }
    uint64_t on_gpus = 0;
    for (size_t index = 1; index < devices->count; index++) {
        on_gpus += dataset_bytes_on(dataset, devices->all[index]);
    }
    return json_pack("{so ss sI sb sI sI sI sI sI sI sI sI}", "name", json_text(dataset->name),
                     "format", dataset->catalog->format, "samples", (json_int_t)samples, "in_use",
                     dataset->users > 0, "device_bytes", (json_int_t)on_gpus, "host_bytes",
                     (json_int_t)dataset_bytes_on(dataset, devices->host), "folder_bytes",
                     (json_int_t)dataset_spooled_bytes(dataset), "table_bytes",
                     (json_int_t)dataset->table_bytes, "file_bytes",
                     (json_int_t)dataset->file_bytes, "bytes_read", (json_int_t)dataset->bytes_read,
                     "indexed_on_gpu", (json_int_t)dataset->indexed_on_gpu, "ignored_files",
                     (json_int_t)dataset->catalog->ignored);
}

static json_t *describe_loader(const struct peer *peer)
{
    const struct feed_status status = feed_status(peer->feed);
    const struct plan *plan = status.plan;
    return json_pack("{si so ss sI sI sI sI}", "pid", peer->credentials.pid, "dataset",
                     json_text(plan->columns[0]->dataset->name), "device", plan->device->id,
                     "batch_size", (json_int_t)plan->order.batch_size, "batches",
                     (json_int_t)status.batches, "skipped", (json_int_t)status.skipped,
                     "slot_bytes", (json_int_t)status.slot_bytes);
}

static json_t *describe_server(const struct server *server)
{
    json_t *datasets = json_array();
    const struct dataset *dataset = NULL;
    DL_FOREACH(server->cache.datasets, dataset) {
        datasets = json_with(datasets, describe_dataset(dataset, server->devices));
    }
    json_t *loaders = json_array();
    const struct peer *peer = NULL;
    DL_FOREACH(server->peers, peer) {
        loaders = peer->feed ? json_with(loaders, describe_loader(peer)) : loaders;
    }
    return json_pack("{si ss so si ss so so so}", "pid", getpid(), "version", GPUFEED_VERSION,
                     "socket", json_text(server->listener.address.sun_path), "threads",
                     (int)pool_threads(server->devices->host->pool), "reads",
                     reader_method(server->intake.reader), "memory",
                     describe_memory(&server->cache), "datasets", datasets, "loaders", loaders);
}

void serve_status(struct peer *peer)
{
    json_reply(peer, GPUFEED__REPLY__KIND_STATUS, describe_server(peer->server));
}
