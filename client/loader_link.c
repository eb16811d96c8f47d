/* A loader's life, in which it may be fed by one daemon after another. */
#include "base/memory.h"
#include "base/size.h"
#include "client/gpu.h"
#include "client/loader.h"
#include "client/recovery.h"

#include <inttypes.h>
#include <stdlib.h>

/* Batches that are still referenced keep their segments, which no daemon writes to again. */
static void link_close(struct link *link)
{
    connection_close(link->connection);
    recycler_close(link->recycler);
    for (size_t index = 0; index < link->segments.count; index++) {
        mapping_release(link->segments.mappings[index]);
    }
    free((void *)link->segments.mappings);
}

/* Takes the link's connection only if it succeeds. */
static bool take_over(gf_loader *loader, struct link *link, const Gpufeed__Started *started,
                      struct error *error)
{
    link->recycler = recycler_create(loader->device, loader->fencing, started->n_fields, error);
    if (!link->recycler) {
        return false;
    }
    link->window_size_max = started->window_size_max;
    link_close(&loader->link);
    loader->link = *link;
    loader->stats.slot_bytes = 0;
    loader->stats.group_size = MAX(started->group_size, 1);
    loader->stats.window_size = MAX(started->window_size, 1);
    return true;
}

static bool link_up(const struct endpoint *endpoint, uint64_t token, void *context,
                    struct error *error)
{
    gf_loader *loader = context;
    char device[CUDA_UUID_SIZE];
    Gpufeed__Feed request = *loader->request;
    request.token = token;
    request.device = device;
    struct link link = {.generation = 1, .start = loader->position};
    link.connection =
        device_identify(loader->device, device, error) ? connection_open(endpoint, error) : NULL;
    Gpufeed__Reply *reply = link.connection
                                ? connection_insist(link.connection, &REQUEST(FEED, feed, &request),
                                                    GPUFEED__REPLY__KIND_STARTED, error)
                                : NULL;
    if (!reply || !take_over(loader, &link, reply->started, error)) {
        reply_free(reply);
        connection_close(link.connection);
        return false;
    }
    if (loader->source) {
        reply_free(reply);
        return true;
    }
    loader->source = batch_source_create(reply, error);
    return loader->source != NULL;
}

static bool has_classic_slots(const struct link *link)
{
    return link->segments.count && link->segments.mappings[0]->kind == MAPPING_CLASSIC;
}

bool loader_reconnect(gf_loader *loader, struct error *error)
{
    if (has_classic_slots(&loader->link)) {
        *error = loader->link.lost;
        error_append(error, ", and classic slots with it; make a new loader");
        return false;
    }
    if (++loader->deaths == DEATHS_MAX) {
        loader->deaths = 0;
        return fail(error, ERROR_CONNECTION,
                    "the daemon died %d times in a row over the batch from sample %" PRIu64
                    " of epoch %" PRIu64 "; see its log",
                    DEATHS_MAX, loader->position.samples, loader->position.epoch);
    }
    if (loader->deaths > 1) {
        loader->careful_batches = loader->stats.window_size + 1;
    }
    /* Refreshed first, since only that wait for a daemon is bounded. */
    if (!dataset_refresh(loader->dataset, error) ||
        !dataset_persist(loader->dataset, link_up, loader, error)) {
        loader->deaths--;
        return false;
    }
    loader->stats.reconnections++;
    return true;
}

gf_loader *loader_start(const gf_dataset *dataset, const Gpufeed__Feed *request, int device,
                        struct fencing fencing, struct error *error)
{
    gf_loader *loader = allocate(1, sizeof *loader, error);
    if (!loader) {
        return NULL;
    }
    loader->dataset = dataset_share(dataset);
    loader->request = message_copy(&request->base, error);
    loader->device = device;
    loader->fencing = fencing;
    loader->ready_end = &loader->ready;
    if (!loader->request || (device != GF_HOST && !mappings_collect(error)) ||
        !dataset_persist(dataset, link_up, loader, error)) {
        gf_loader_close(loader);
        return NULL;
    }
    return loader;
}

void gf_loader_close(gf_loader *loader)
{
    if (!loader) {
        return;
    }
    loader_discard_ready(loader);
    link_close(&loader->link);
    batch_source_release(loader->source);
    gpufeed__feed__free_unpacked(loader->request, NULL);
    gf_dataset_close(loader->dataset);
    free(loader);
}
