/*
 * The client's half of a loader. It owns the position, and sets the pace: it asks for a window of
 * batches beyond those handed over, less those that are dropped but not yet safe to overwrite. So a
 * trainer that runs ahead of its GPU waits here, and only batches that it keeps make the ring grow.
 */
#include "client/loader.h"

#include "base/memory.h"
#include "base/size.h"
#include "client/batch.h"
#include "client/gpu.h"

#include <stdlib.h>

/* An event has no descriptor to sleep on, so a fence is looked at this often. */
#define FENCE_POLL_NANOSECONDS UINT64_C(100000)

/* A client that takes a window in less time than this waits mostly for threads to wake. */
#define FAST_WINDOW_NANOSECONDS UINT64_C(20000000)

/* Two windows of batches, since one may come in a burst. */
struct lap {
    uint64_t began_at;
    uint64_t batches;
    double waited_before;
};

struct gf_loader {
    struct connection *connection;
    int device;
    bool has_stream;
    bool is_glance;
    struct batch_source *source;
    struct segment_list segments;
    struct recycler *recycler;
    gf_loader_stats stats;
    struct lap lap;

    gf_position position;
    struct batch *ready;
    struct batch **ready_end;

    /* Batches are counted within a generation, which begins at `start`. */
    uint64_t generation;
    gf_position start;
    uint64_t demanded;
    uint64_t received;
    uint64_t handed;

    uint64_t demands_sent;
    bool must_demand;   /* even if nothing has changed */
    struct error stall; /* why the daemon can do no more with all that it has been sent */
    struct error lost;  /* what ended the connection */
};

/* ---- From the daemon ---- */

static bool accept_segment(gf_loader *loader, const Gpufeed__Segment *message, struct error *error)
{
    struct segment_list *segments = &loader->segments;
    if (!reserve_items(&segments->mappings, &segments->capacity, segments->count + 1,
                       sizeof(struct mapping *), error)) {
        return false;
    }
    struct mapping *mapping = mapping_receive(loader->connection, message, loader->device, error);
    if (!mapping) {
        return false;
    }
    segments->mappings[segments->count++] = mapping;
    loader->stats.slot_bytes += mapping->bytes;
    return true;
}

static bool accept_group(gf_loader *loader, const Gpufeed__Group *group, struct error *error)
{
    for (size_t index = 0; index < group->n_batches; index++) {
        struct batch *batch = batch_create(group->batches[index], loader->source, &loader->segments,
                                           loader->recycler, error);
        if (!batch) {
            return false;
        }
        if (group->generation == loader->generation) {
            *loader->ready_end = batch;
            loader->ready_end = &batch->following;
            loader->received++;
        } else {
            gf_batch_release(&batch->public);
        }
    }
    return true;
}

static bool accept_reply(gf_loader *loader, Gpufeed__Reply *reply, struct error *error)
{
    bool accepted = true;
    switch (reply->kind_case) {
    case GPUFEED__REPLY__KIND_SEGMENT:
        accepted = accept_segment(loader, reply->segment, error);
        break;
    case GPUFEED__REPLY__KIND_GROUP:
        accepted = accept_group(loader, reply->group, error);
        break;
    case GPUFEED__REPLY__KIND_STALLED:
        if (reply->stalled->demands == loader->demands_sent) {
            error_from_wire(&loader->stall, reply->stalled->error);
        }
        break;
    default:
        return reply_reject(reply, error);
    }
    reply_free(reply);
    return accepted;
}

/* Reads until a batch is ready or nothing more has come. */
static void receive(gf_loader *loader)
{
    struct error error;
    while (!loader->ready && !loader->lost.code) {
        Gpufeed__Reply *reply = NULL;
        if (!connection_poll(loader->connection, &reply, &error) ||
            (reply && !accept_reply(loader, reply, &error))) {
            loader->lost = error;
        }
        if (!reply) {
            return;
        }
    }
}

/* ---- To the daemon ---- */

/* How many more batches to ask for. Short of starving, it asks only for whole groups. */
static uint64_t appetite(const gf_loader *loader, bool is_starving)
{
    const gf_loader_stats *stats = &loader->stats;
    uint64_t wanted = loader->handed + (loader->ready != NULL) + stats->window_size;
    wanted -= MIN(wanted, recycler_backlog(loader->recycler));
    /* Until a generation's first batch, slots of the last may be on their way here, uncounted. */
    if (loader->is_glance || (loader->generation > 1 && !loader->received)) {
        wanted = MIN(wanted, 1);
    }
    uint64_t more = wanted - MIN(wanted, loader->demanded);
    return is_starving ? more : more - more % stats->group_size;
}

/* Widens the window if the last lap was short and spent waiting. */
static void set_pace(gf_loader *loader)
{
    gf_loader_stats *stats = &loader->stats;
    uint64_t widest = loader->source->started->started->window_size_max;
    if (stats->window_size >= widest || ++loader->lap.batches < 2 * stats->window_size) {
        return;
    }
    uint64_t now = monotonic_nanoseconds();
    uint64_t elapsed = now - loader->lap.began_at;
    double waited = 1e9 * (stats->waited - loader->lap.waited_before);
    if (elapsed < 2 * FAST_WINDOW_NANOSECONDS && waited > (double)elapsed / 10) {
        stats->window_size = MIN(2 * stats->window_size, widest);
        stats->group_size = MAX(stats->group_size, stats->window_size / WIDE_WINDOW_GROUPS);
    }
    loader->lap = (struct lap){.began_at = now, .waited_before = stats->waited};
}

/* Gives back the slots that are safe, and asks for what there is then room for. */
static bool replenish(gf_loader *loader, struct error *error)
{
    bool is_starving =
        !loader->ready && (loader->received == loader->demanded || loader->stall.code);
    struct safe_slots safe;
    if (!recycler_fence(loader->recycler, is_starving ? 1 : loader->stats.group_size, error) ||
        !recycler_poll(loader->recycler, &safe, error)) {
        return false;
    }
    uint64_t more = appetite(loader, is_starving);
    if (!more && !safe.count && !loader->must_demand) {
        return true;
    }

    Gpufeed__Position start = GPUFEED__POSITION__INIT;
    start.epoch = loader->start.epoch;
    start.samples = loader->start.samples;
    Gpufeed__Demand demand = GPUFEED__DEMAND__INIT;
    demand.generation = loader->generation;
    demand.start = &start;
    demand.batches = loader->demanded + more;
    demand.window_size = (uint32_t)loader->stats.window_size;
    demand.n_slots = safe.count;
    demand.slots = safe.slots;
    if (!connection_send(loader->connection, &REQUEST(DEMAND, demand, &demand), error)) {
        return false;
    }
    recycler_sent(loader->recycler);
    loader->demanded += more;
    loader->demands_sent++;
    loader->must_demand = false;
    loader->stall.code = ERROR_NONE;
    return true;
}

/* ---- Taking batches ---- */

static bool await_batch(gf_loader *loader, struct error *error)
{
    for (;;) {
        receive(loader);
        if (!loader->ready && loader->stall.code == ERROR_BUSY) {
            /* The daemon is making room, and tries again at the next demand. */
            loader->must_demand = true;
            if (!endpoint_pause(&loader->connection->endpoint, error)) {
                return false;
            }
        }
        if (!loader->lost.code && !replenish(loader, error)) {
            return false;
        }
        if (loader->ready) {
            return true;
        }
        bool awaits_fence = recycler_backlog(loader->recycler) > 0;
        if (loader->lost.code || (loader->stall.code && !awaits_fence)) {
            *error = loader->lost.code ? loader->lost : loader->stall;
            loader->must_demand = true;
            return false;
        }

        uint64_t began = monotonic_nanoseconds();
        bool awaits_daemon = loader->received < loader->demanded && !loader->stall.code;
        if (!connection_wait(loader->connection,
                             awaits_fence ? FENCE_POLL_NANOSECONDS : PATIENCE_NANOSECONDS, error)) {
            return false;
        }
        loader->stats.waited += awaits_daemon ? (double)(monotonic_nanoseconds() - began) / 1e9 : 0;
    }
}

static struct batch *take_ready(gf_loader *loader)
{
    struct batch *batch = loader->ready;
    loader->ready = batch->following;
    if (!loader->ready) {
        loader->ready_end = &loader->ready;
    }
    return batch;
}

static bool check_usable(const gf_loader *loader, struct error *error)
{
    return !loader->connection->is_inherited ||
           fail(error, ERROR_INVALID,
                "this loader belongs to the process that this one was forked from; make one here");
}

gf_status gf_loader_next(gf_loader *loader, gf_batch **result)
{
    struct error *error = last_error();
    bool may_collect = loader->device != GF_HOST && !loader->has_stream;
    if (!check_usable(loader, error) || (may_collect && !mappings_collect(error)) ||
        !await_batch(loader, error)) {
        return status_of(false);
    }
    struct batch *batch = take_ready(loader);
    loader->position = batch->next;
    loader->handed++;
    set_pace(loader);
    if (batch->error) {
        *error = *batch->error;
        gf_batch_release(&batch->public);
        return status_of(false);
    }
    loader->stats.batches++;
    loader->stats.skipped += batch->public.skipped;
    *result = &batch->public;
    return GF_OK;
}

static void discard_ready(gf_loader *loader)
{
    while (loader->ready) {
        gf_batch_release(&take_ready(loader)->public);
    }
}

gf_position gf_loader_tell(const gf_loader *loader)
{
    return loader->position;
}

gf_status gf_loader_seek(gf_loader *loader, gf_position position)
{
    if (!check_usable(loader, last_error())) {
        return status_of(false);
    }
    if (position.epoch == loader->position.epoch && position.samples == loader->position.samples) {
        return GF_OK;
    }
    discard_ready(loader);
    loader->position = position;
    loader->start = position;
    loader->generation += loader->demands_sent > 0;
    loader->demanded = 0;
    loader->received = 0;
    loader->handed = 0;
    loader->must_demand = true;
    return GF_OK;
}

/* ---- Life ---- */

static bool start(gf_loader *loader, const struct endpoint *endpoint, Gpufeed__Feed *request,
                  struct fencing fencing, struct error *error)
{
    char device[CUDA_UUID_SIZE];
    if (!device_identify(loader->device, device, error) ||
        (loader->device != GF_HOST && !mappings_collect(error))) {
        return false;
    }
    loader->connection = connection_open(endpoint, error);
    if (!loader->connection) {
        return false;
    }
    request->device = device;
    Gpufeed__Reply *reply = connection_insist(loader->connection, &REQUEST(FEED, feed, request),
                                              GPUFEED__REPLY__KIND_STARTED, error);
    request->device = NULL;
    loader->source = reply ? batch_source_create(reply, error) : NULL;
    if (!loader->source) {
        return false;
    }
    const Gpufeed__Started *started = reply->started;
    loader->stats.group_size = MAX(started->group_size, 1);
    loader->stats.window_size = MAX(started->window_size, 1);
    loader->recycler = recycler_create(loader->device, fencing, started->n_fields, error);
    return loader->recycler != NULL;
}

gf_loader *loader_start(const struct endpoint *endpoint, Gpufeed__Feed *request, int device,
                        struct fencing fencing, struct error *error)
{
    gf_loader *loader = allocate(1, sizeof *loader, error);
    if (!loader) {
        return NULL;
    }
    loader->device = device;
    loader->has_stream = fencing.stream || fencing.join;
    loader->is_glance = request->glance;
    loader->ready_end = &loader->ready;
    loader->generation = 1;
    if (!start(loader, endpoint, request, fencing, error)) {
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
    connection_close(loader->connection);
    discard_ready(loader);
    recycler_close(loader->recycler);
    for (size_t index = 0; index < loader->segments.count; index++) {
        mapping_release(loader->segments.mappings[index]);
    }
    free((void *)loader->segments.mappings);
    batch_source_release(loader->source);
    free(loader);
}

uint64_t gf_loader_length(const gf_loader *loader)
{
    return loader->source->started->started->length;
}

const char *gf_loader_field(const gf_loader *loader, size_t index)
{
    const Gpufeed__Started *started = loader->source->started->started;
    return index < started->n_fields ? started->fields[index] : NULL;
}

const gf_loader_stats *gf_loader_statistics(const gf_loader *loader)
{
    return &loader->stats;
}

bool gf_loader_segment(const gf_loader *loader, size_t index, void **address, size_t *bytes)
{
    if (index >= loader->segments.count) {
        return false;
    }
    *address = loader->segments.mappings[index]->address;
    *bytes = loader->segments.mappings[index]->bytes;
    return true;
}
