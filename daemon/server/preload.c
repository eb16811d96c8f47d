#include "daemon/server/preload.h"

#include "base/log.h"
#include "base/memory.h"
#include "daemon/cache/record.h"
#include "daemon/feed/fill.h"
#include "daemon/formats/format.h"
#include "daemon/server/requests.h"

#include <stdlib.h>

/* No client is there to give up on a sample that kills the daemon. */
enum {
    ATTEMPTS_MAX = 3
};

struct preload {
    struct task task;
    struct server *server;
    struct config *config;
    size_t entry;
    size_t gpu; /* among the entry's */

    struct scan_watch watch; /* which also says whether all of it is cancelled */
    struct dataset *dataset;
    struct column *columns[FIELDS_MAX];
    size_t column_count;
    struct fill *fill;
    bool has_bad;
    struct error error;
};

static void begin_entry(struct preload *preload);
static void begin_device(struct preload *preload);

static const struct configured_dataset *entry_of(const struct preload *preload)
{
    return &preload->config->datasets[preload->entry];
}

static void end_entry(struct preload *preload, const struct error *failure)
{
    if (failure && !preload->watch.is_cancelled) {
        log_error("cannot preload %s: %s", entry_of(preload)->name, failure->message);
    } else if (!preload->watch.is_cancelled) {
        log_info("preloaded %s", entry_of(preload)->name);
    }
    dataset_release(preload->dataset);
    preload->dataset = NULL;
    preload->entry++;
    begin_entry(preload);
}

static bool note_bad(void *context, uint64_t row, uint64_t count, const struct error *error)
{
    struct preload *preload = context;
    if (!preload->has_bad) {
        log_warning("%s; `gpufeed load %s` lists all that are bad", error->message,
                    entry_of(preload)->name);
    }
    preload->has_bad = true;
    return true;
}

static void filled(void *context, const struct error *failure)
{
    struct preload *preload = context;
    preload->fill = NULL;
    preload->dataset->record->preloads_begun = 0;
    if (failure || preload->watch.is_cancelled ||
        ++preload->gpu >= entry_of(preload)->preload_gpus.count) {
        end_entry(preload, failure);
    } else {
        begin_device(preload);
    }
}

static struct device *find_device(const struct preload *preload, struct error *error)
{
    const struct devices *devices = preload->server->devices;
    const struct gpu_list *gpus = &entry_of(preload)->preload_gpus;
    if (!gpus->count) {
        return devices->host;
    }
    for (size_t index = 1; index < devices->count; index++) {
        if (devices->all[index]->ordinal == gpus->ordinals[preload->gpu]) {
            return devices->all[index];
        }
    }
    error_set(error, ERROR_DEVICE, "the daemon has no GPU %d", gpus->ordinals[preload->gpu]);
    return NULL;
}

static bool prepare(struct preload *preload, struct device *device, struct error *error)
{
    struct dataset *dataset = preload->dataset;
    preload->column_count = 0;
    for (size_t field = 0; field < dataset->catalog->field_count; field++) {
        struct column *column = &dataset->columns[field];
        if (column->field->problem) {
            continue;
        }
        if (!column_prepare(column, device, error)) {
            return false;
        }
        preload->columns[preload->column_count++] = column;
    }
    if (!preload->column_count) {
        return fail(error, ERROR_DATA, "it has no field that can be served");
    }
    return dataset->record->preloads_begun < ATTEMPTS_MAX ||
           fail(error, ERROR_DATA,
                "the daemon has died %d times in trying; mend its files, or drop it and reload",
                ATTEMPTS_MAX);
}

static void begin_device(struct preload *preload)
{
    struct error error;
    struct device *device = find_device(preload, &error);
    if (device && prepare(preload, device, &error)) {
        const struct fill_request request = {
            .device = device,
            .columns = preload->columns,
            .column_count = preload->column_count,
            .bad = note_bad,
            .done = filled,
            .context = preload,
        };
        preload->fill = fill_start(&preload->server->intake, &request, &error);
    }
    if (preload->fill) {
        preload->dataset->record->preloads_begun++;
    } else {
        end_entry(preload, &error);
    }
}

static void scan(struct task *task, unsigned thread)
{
    struct preload *preload = CONTAINER_OF(task, struct preload, task);
    const struct configured_dataset *entry = entry_of(preload);
    const struct scan_request request = {&entry->path, 1, false, &entry->options, &preload->watch};
    struct catalog *catalog = format_scan(&request, &preload->error);
    if (catalog) {
        preload->dataset = dataset_create(&preload->server->cache, catalog, NULL, &preload->error);
    }
}

static void scanned(struct task *task)
{
    struct preload *preload = CONTAINER_OF(task, struct preload, task);
    if (preload->dataset) {
        preload->dataset = cache_adopt(&preload->server->cache, preload->dataset);
    }
    if (!preload->dataset || preload->watch.is_cancelled) {
        end_entry(preload, &preload->error);
    } else {
        begin_device(preload);
    }
}

static void begin_entry(struct preload *preload)
{
    struct server *server = preload->server;
    while (preload->entry < preload->config->dataset_count && !entry_of(preload)->preloads) {
        preload->entry++;
    }
    if (preload->entry < preload->config->dataset_count && !preload->watch.is_cancelled) {
        preload->gpu = 0;
        preload->has_bad = false;
        preload->task = (struct task){.run = scan, .done = scanned};
        pool_submit(server->scanners, &preload->task);
        return;
    }
    server->preload = server->preload == preload ? NULL : server->preload;
    config_release(preload->config);
    free(preload);
}

void preload_cancel(struct server *server)
{
    struct preload *preload = server->preload;
    server->preload = NULL;
    if (preload) {
        preload->watch.is_cancelled = true;
    }
    if (preload && preload->fill) {
        fill_cancel(preload->fill);
    }
}

void preload_start(struct server *server)
{
    preload_cancel(server);
    struct error error;
    struct preload *preload = allocate(1, sizeof *preload, &error);
    if (!preload) {
        log_error("cannot preload: %s", error.message);
        return;
    }
    preload->server = server;
    preload->config = config_retain(server->config);
    scan_equip(server, server->config, &preload->watch);
    server->preload = preload;
    begin_entry(preload);
}
