/*
 * A loader owns the position, and sets the pace: it asks for a window of
 * batches beyond those handed over, less those that are dropped but not yet safe to overwrite. So a
 * trainer that runs ahead of its GPU waits here, and only batches that it keeps make the ring grow.
 */
#include "client/loader.h"

#include "base/memory.h"
#include "base/size.h"
#include "client/gpu.h"

#include <stdlib.h>

/* An event has no descriptor to sleep on, so a fence is looked at this often. */
#define FENCE_POLL_NANOSECONDS UINT64_C(100000)

/* A client that takes a window in less time than this waits mostly for threads to wake. */
#define FAST_WINDOW_NANOSECONDS UINT64_C(20000000)

/* So that a long wait shows in the daemon's status while it lasts. */
#define TELL_SECONDS 0.25

/* ---- From the daemon ---- */

static bool accept_segment(gf_loader *loader, const Gpufeed__Segment *message, struct error *error)
{
    struct segment_list *segments = &loader->link.segments;
    if (!reserve_items(&segments->mappings, &segments->capacity, segments->count + 1,
                       sizeof(struct mapping *), error)) {
        return false;
    }
    struct mapping *mapping =
        mapping_receive(loader->link.connection, message, loader->device, error);
    if (!mapping) {
        return false;
    }
    segments->mappings[segments->count++] = mapping;
    loader->stats.slot_bytes += mapping->bytes;
    return true;
}

static bool accept_group(gf_loader *loader, const Gpufeed__Group *group, struct error *error)
{
    loader->link.delay =
        (unsigned)group->delay < DELAY_COUNT ? group->delay : GPUFEED__DELAY__MAKING;
    for (size_t index = 0; index < group->n_batches; index++) {
        struct batch *batch = batch_create(group->batches[index], loader->source,
                                           &loader->link.segments, loader->link.recycler, error);
        if (!batch) {
            return false;
        }
        if (group->generation == loader->link.generation) {
            *loader->ready_end = batch;
            loader->ready_end = &batch->following;
            loader->link.received++;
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
        if (reply->stalled->demands == loader->link.demands_sent) {
            error_from_wire(&loader->link.stall, reply->stalled->error);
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
    while (!loader->ready && !loader->link.lost.code) {
        Gpufeed__Reply *reply = NULL;
        if (!connection_poll(loader->link.connection, &reply, &error) ||
            (reply && !accept_reply(loader, reply, &error))) {
            loader->link.lost = error;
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
    uint64_t wanted = loader->link.handed + (loader->ready != NULL) + stats->window_size;
    wanted -= MIN(wanted, recycler_backlog(loader->link.recycler));
    /* Until a generation's first batch, slots of the last may be on their way here, uncounted. */
    if (loader->request->glance || (loader->link.generation > 1 && !loader->link.received)) {
        wanted = MIN(wanted, 1);
    }
    if (loader->careful_batches) {
        wanted = MIN(wanted, loader->link.handed + 1);
    }
    uint64_t more = wanted - MIN(wanted, loader->link.demanded);
    return is_starving ? more : more - more % stats->group_size;
}

/* Widens the window if the last lap was short and spent waiting. */
static void set_pace(gf_loader *loader)
{
    gf_loader_stats *stats = &loader->stats;
    uint64_t widest = loader->link.window_size_max;
    if (stats->window_size >= widest || ++loader->link.lap.batches < 2 * stats->window_size) {
        return;
    }
    uint64_t now = monotonic_nanoseconds();
    uint64_t elapsed = now - loader->link.lap.began_at;
    double waited = 1e9 * (stats->waited - loader->link.lap.waited_before);
    if (elapsed < 2 * FAST_WINDOW_NANOSECONDS && waited > (double)elapsed / 10) {
        stats->window_size = MIN(2 * stats->window_size, widest);
        stats->group_size = MAX(stats->group_size, stats->window_size / WIDE_WINDOW_GROUPS);
    }
    loader->link.lap = (struct lap){.began_at = now, .waited_before = stats->waited};
}

/* Gives back the slots that are safe, and asks for what there is then room for. */
static bool replenish(gf_loader *loader, struct error *error)
{
    bool is_starving = !loader->ready &&
                       (loader->link.received == loader->link.demanded || loader->link.stall.code);
    struct safe_slots safe;
    if (!recycler_fence(loader->link.recycler, is_starving ? 1 : loader->stats.group_size, error) ||
        !recycler_poll(loader->link.recycler, &safe, error)) {
        return false;
    }
    uint64_t more = appetite(loader, is_starving);
    if (!more && !safe.count && !loader->link.must_demand) {
        return true;
    }

    Gpufeed__Position start = GPUFEED__POSITION__INIT;
    start.epoch = loader->link.start.epoch;
    start.samples = loader->link.start.samples;
    Gpufeed__Demand demand = GPUFEED__DEMAND__INIT;
    demand.generation = loader->link.generation;
    demand.start = &start;
    demand.batches = loader->link.demanded + more;
    demand.window_size = (uint32_t)loader->stats.window_size;
    demand.n_waited = DELAY_COUNT;
    demand.waited = loader->link.waited;
    demand.n_slots = safe.count;
    demand.slots = safe.slots;
    if (!connection_send(loader->link.connection, &REQUEST(DEMAND, demand, &demand), error)) {
        return false;
    }
    recycler_sent(loader->link.recycler);
    loader->link.demanded += more;
    loader->link.demands_sent++;
    loader->link.waited_untold = 0;
    loader->link.must_demand = false;
    loader->link.stall.code = ERROR_NONE;
    return true;
}

/* ---- Taking batches ---- */

static void note_wait(gf_loader *loader, Gpufeed__Delay delay, uint64_t began)
{
    struct link *link = &loader->link;
    gf_loader_stats *stats = &loader->stats;
    double *const totals[DELAY_COUNT] = {&stats->waited_reading, &stats->waited_decoding,
                                         &stats->waited_making, &stats->waited_for_memory};
    double seconds = (double)(monotonic_nanoseconds() - began) / 1e9;
    stats->waited += seconds;
    *totals[delay] += seconds;
    link->waited[delay] += seconds;
    link->waited_untold += seconds;
    link->must_demand |= link->waited_untold > TELL_SECONDS;
}

/* With no batch ready: finds the next daemon, or gives this one time to make room. */
static bool meet_trouble(gf_loader *loader, struct error *error)
{
    if (loader->link.lost.code == ERROR_CONNECTION) {
        return loader_reconnect(loader, error);
    }
    if (loader->link.stall.code != ERROR_BUSY) {
        return true;
    }
    /* It tries again at the next demand. */
    loader->link.must_demand = true;
    uint64_t began = monotonic_nanoseconds();
    bool goes_on = endpoint_pause(&loader->dataset->endpoint, error);
    note_wait(loader, GPUFEED__DELAY__MEMORY, began);
    return goes_on;
}

static bool await_batch(gf_loader *loader, struct error *error)
{
    for (;;) {
        receive(loader);
        if (!loader->ready && !meet_trouble(loader, error)) {
            return false;
        }
        if (!loader->link.lost.code && !replenish(loader, error)) {
            return false;
        }
        if (loader->ready) {
            return true;
        }
        bool awaits_fence = recycler_backlog(loader->link.recycler) > 0;
        if (loader->link.lost.code || (loader->link.stall.code && !awaits_fence)) {
            *error = loader->link.lost.code ? loader->link.lost : loader->link.stall;
            loader->link.must_demand = true;
            return false;
        }

        uint64_t began = monotonic_nanoseconds();
        bool awaits_daemon =
            loader->link.received < loader->link.demanded && !loader->link.stall.code;
        if (!connection_wait(loader->link.connection,
                             awaits_fence ? FENCE_POLL_NANOSECONDS : PATIENCE_NANOSECONDS, error)) {
            return false;
        }
        if (awaits_daemon) {
            note_wait(loader, loader->link.delay, began);
        }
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
    return !loader->link.connection->is_inherited ||
           fail(error, ERROR_INVALID,
                "this loader belongs to the process that this one was forked from; make one here");
}

gf_status gf_loader_next(gf_loader *loader, gf_batch **result)
{
    struct error *error = last_error();
    bool may_collect =
        loader->device != GF_HOST && !loader->fencing.stream && !loader->fencing.join;
    if (!check_usable(loader, error) || (may_collect && !mappings_collect(error)) ||
        !await_batch(loader, error)) {
        return status_of(false);
    }
    struct batch *batch = take_ready(loader);
    loader->position = batch->next;
    loader->link.handed++;
    loader->deaths = 0;
    loader->careful_batches -= loader->careful_batches > 0;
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

void loader_discard_ready(gf_loader *loader)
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
    loader_discard_ready(loader);
    loader->position = position;
    loader->link.start = position;
    loader->link.generation += loader->link.demands_sent > 0;
    loader->link.demanded = 0;
    loader->link.received = 0;
    loader->link.handed = 0;
    loader->link.must_demand = true;
    return GF_OK;
}

/* ---- Describing ---- */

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
    if (index >= loader->link.segments.count) {
        return false;
    }
    *address = loader->link.segments.mappings[index]->address;
    *bytes = loader->link.segments.mappings[index]->bytes;
    return true;
}
