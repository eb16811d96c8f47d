/* The daemon's state as JSON. docs/guide.md describes the keys. */
#include "base/text.h"
#include "daemon/server/requests.h"
#include "proto/messages.h"

#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

/* json_pack turns a NULL part into a NULL whole, so running out of memory is noticed at the end. */

static json_t *text(const char *raw)
{
    char printable[4 * PATH_MAX];
    text_printable(printable, sizeof printable, raw);
    return json_string(printable);
}

static json_t *append(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) < 0) {
        json_decref(list);
        return NULL;
    }
    return list;
}

static json_t *describe_memory(const struct devices *devices)
{
    json_t *gpus = json_array();
    for (size_t index = 1; index < devices->count; index++) {
        const struct device *gpu = devices->all[index];
        gpus = append(gpus, json_pack("{ss so sI sI}", "uuid", gpu->id, "name", text(gpu->name),
                                      "used", (json_int_t)gpu->ledger.used, "budget",
                                      (json_int_t)gpu->ledger.budget));
    }
    const struct ledger *host = &devices->host->ledger;
    return json_pack("{s{sI sI} so}", "host", "used", (json_int_t)host->used, "budget",
                     (json_int_t)host->budget, "devices", gpus);
}

static json_t *describe_dataset(const struct dataset *dataset, const struct devices *devices)
{
    uint64_t samples = 0;
    uint64_t bytes[2] = {0}; /* on the host, and on all GPUs */
    for (size_t field = 0; field < dataset->catalog->field_count; field++) {
        const struct column *column = &dataset->columns[field];
        samples = MAX(samples, column->field->rows);
        for (size_t index = 0; index < devices->count; index++) {
            bytes[index > 0] += column_bytes_on(column, devices->all[index]);
        }
    }
    return json_pack("{so ss sI sI sI sI sI sI}", "name", text(dataset->name), "format",
                     dataset->catalog->format, "samples", (json_int_t)samples, "device_bytes",
                     (json_int_t)bytes[1], "host_bytes", (json_int_t)bytes[0], "file_bytes",
                     (json_int_t)dataset->file_bytes, "bytes_read", (json_int_t)dataset->bytes_read,
                     "ignored_files", (json_int_t)dataset->catalog->ignored);
}

static json_t *describe_loader(const struct peer *peer)
{
    const struct feed_status status = feed_status(peer->feed);
    const struct plan *plan = status.plan;
    return json_pack("{si so ss sI sI sI}", "pid", peer->credentials.pid, "dataset",
                     text(plan->columns[0]->dataset->name), "device", plan->device->id,
                     "batch_size", (json_int_t)plan->order.batch_size, "batches",
                     (json_int_t)status.batches, "slot_bytes", (json_int_t)status.slot_bytes);
}

static json_t *describe_server(const struct server *server)
{
    json_t *datasets = json_array();
    const struct dataset *dataset = NULL;
    DL_FOREACH(server->cache.datasets, dataset) {
        datasets = append(datasets, describe_dataset(dataset, server->devices));
    }
    json_t *loaders = json_array();
    const struct peer *peer = NULL;
    DL_FOREACH(server->peers, peer) {
        loaders = peer->feed ? append(loaders, describe_loader(peer)) : loaders;
    }
    return json_pack("{si ss so si ss so so so}", "pid", getpid(), "version", GPUFEED_VERSION,
                     "socket", text(server->listener.address.sun_path), "threads",
                     (int)pool_threads(server->devices->host->pool), "reads",
                     reader_method(server->intake.reader), "memory",
                     describe_memory(server->devices), "datasets", datasets, "loaders", loaders);
}

void serve_status(struct peer *peer)
{
    json_t *status = describe_server(peer->server);
    char *json = json_dumps(status, JSON_INDENT(2));
    if (json) {
        peer_reply(peer, &REPLY(STATUS, status, json));
    } else {
        peer_refuse(peer, &(struct error){ERROR_MEMORY, "out of memory"});
    }
    free(json);
    json_decref(status);
}
