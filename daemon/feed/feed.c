#include "daemon/feed/feed.h"

#include "base/memory.h"
#include "daemon/device/lane.h"
#include "daemon/feed/job.h"
#include "proto/messages.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <utlist.h>

/* The first group is one batch, so that it comes quickly. Each is then this many times the last. */
enum {
    RAMP = 4
};

struct feed {
    struct workshop workshop;

    /* What the client has asked for. */
    uint64_t demands;
    uint64_t generation;
    uint64_t demanded;
    uint64_t full_group_size;

    /* How far that has got. */
    struct position position; /* of the first batch that has not been begun */
    uint64_t begun;
    uint64_t group_size;
    struct job *jobs; /* oldest first */
    bool was_behind;  /* when the last of them began */
    struct feed_tally tally;

    struct setback setback; /* while there is one, no job is begun */
    bool is_setback_told;
    uint64_t setbacks_began_at; /* 0 once a group has come out */
    bool needs_hold;            /* its transit needs more than the cache would leave */

    bool uses_index_lanes;
    bool ended; /* by an error, or by being destroyed */
    bool destroyed;
    struct task disposal;
};

static struct feed *feed_of(struct workshop *workshop)
{
    return CONTAINER_OF(workshop, struct feed, workshop);
}

static void abandon_from(struct job *job)
{
    for (; job; job = job->next) {
        job_abandon(job);
    }
}

static void rewind_to(struct job *job, size_t first)
{
    struct feed *feed = feed_of(job->workshop);
    feed->position = job->group.batches[first].position;
    feed->begun = job->first_batch + first;
    abandon_from(first ? job->next : job);
    if (job->setback.kind) {
        feed->setback = job->setback;
        feed->is_setback_told = false;
        feed->group_size = job->setback.kind == SETBACK_SLOTS ? feed->group_size : 1;
    }
}

static void say_nothing(void *context, const Gpufeed__Reply *reply, int descriptor)
{
}

static void end(struct feed *feed)
{
    feed->ended = true;
    feed->workshop.outlet.send = say_nothing;
    abandon_from(feed->jobs);
}

static void end_with(struct feed *feed, const struct error *error)
{
    announce_error(&feed->workshop.outlet, error);
    end(feed);
}

/* Their memory is kept only while some loader has misses. */
static void use_index_lanes(struct feed *feed, bool uses)
{
    if (uses != feed->uses_index_lanes) {
        (uses ? lanes_add_user : lanes_remove_user)(feed->workshop.plan->device->index_lanes);
    }
    feed->uses_index_lanes = uses;
}

/* ---- The pump ---- */

static void deliver(struct feed *feed, const struct job *job)
{
    const struct group *group = &job->group;
    struct error error;
    if (!announce_group(&feed->workshop.outlet, group, feed->generation, job_delay(job),
                        &feed->workshop.ring, &error)) {
        end_with(feed, &error);
        return;
    }
    use_index_lanes(feed, group->fetch && fetch_had_misses(group->fetch));
    feed->setbacks_began_at = 0;
    feed->tally.batches += group->batch_count;
    feed->tally.samples += group->row_count;
    feed->tally.misses += group->fetch ? MIN(fetch_misses(group->fetch), group->row_count) : 0;
    for (size_t index = 0; index < group->batch_count; index++) {
        feed->tally.skipped += group->batches[index].skipped;
    }
}

static void deliver_finished(struct feed *feed)
{
    while (feed->jobs && feed->jobs->stage == STAGE_FINISHED) {
        struct job *job = feed->jobs;
        if (job->is_abandoned) {
            group_put_slots(&job->group, &feed->workshop.ring);
        } else {
            deliver(feed, job);
        }
        DL_DELETE(feed->jobs, job);
        job_destroy(job);
    }
}

/* Once all that came before is out, nothing more will happen until the client's next demand. */
static void meet_setback(struct feed *feed)
{
    struct workshop *workshop = &feed->workshop;
    if (!feed->setback.kind || feed->is_setback_told || feed->jobs || feed->ended) {
        return;
    }
    if (setback_has_passed(&feed->setback, &workshop->ring)) {
        feed->setback.kind = SETBACK_NONE;
        return;
    }
    feed->setbacks_began_at = feed->setbacks_began_at ? feed->setbacks_began_at : uv_hrtime();
    feed->needs_hold |= feed->setback.kind == SETBACK_TRANSIT;
    const struct error error =
        setback_resolve(&feed->setback, &workshop->ring, workshop->plan, feed->setbacks_began_at);
    announce_stall(&workshop->outlet, feed->demands, &error);
    feed->is_setback_told = true;
}

/*
 * A group's last reads leave most threads idle, so the next may be drawn and fetched beside it.
 * That takes ample memory, and free slots for all, since either may be the first to finish.
 */
static bool may_fetch_beside(const struct feed *feed)
{
    const struct plan *plan = feed->workshop.plan;
    uint64_t batches = feed->group_size;
    for (const struct job *job = feed->jobs; job; job = job->next) {
        if (job->stage == STAGE_GROW) {
            return false;
        }
        batches += job->group.batch_count - job->group.slotted_count;
    }
    for (size_t field = 0; field < plan->field_count; field++) {
        if (shape_varies(&plan->recipes[field].shape) ||
            ring_free_slots(&feed->workshop.ring, field) < batches) {
            return false;
        }
    }
    uint64_t room = ledger_room(&feed->workshop.intake->host->ledger, FOR_WORK);
    return feed->jobs->first_batch && !feed->needs_hold &&
           batches * plan->order.batch_size <= room / 2 / MAX(plan->stored_bytes, 1);
}

static bool may_begin_job(const struct feed *feed)
{
    if (feed->ended || feed->setback.kind || feed->begun >= feed->demanded) {
        return false;
    }
    for (const struct job *job = feed->jobs; job; job = job->next) {
        if (job->stage < STAGE_RENDER) {
            return may_fetch_beside(feed);
        }
    }
    const struct job *last = feed->jobs ? feed->jobs->prev : NULL;
    /* Uncached rows stay in memory until their group is out, and the next needs as much. */
    uint64_t room = ledger_room(&feed->workshop.intake->host->ledger, FOR_WORK);
    return !last || !last->group.fetch || fetch_own_bytes(last->group.fetch) <= room / 2;
}

static bool begin_job(struct feed *feed, struct error *error)
{
    size_t count = MIN(feed->group_size, feed->demanded - feed->begun);
    struct job *job = job_begin(&feed->workshop, feed->position, count, error);
    if (!job) {
        return false;
    }
    job->first_batch = feed->begun;
    feed->position = job->group.batches[count - 1].next;
    feed->begun += count;
    /*
     * A feed that keeps up has finished each group before it is asked for the next. Once is not
     * enough to go by: a slow group holds back those after it, and then they all come out at once.
     */
    job->group.is_overdue = feed->jobs || feed->was_behind || !job->first_batch;
    feed->was_behind = feed->jobs != NULL;
    feed->group_size = MIN(feed->group_size * RAMP, feed->full_group_size);
    DL_APPEND(feed->jobs, job);
    if (feed->needs_hold) {
        ledger_prolong(&feed->workshop.intake->host->ledger);
    }
    return true;
}

static void free_ring(struct task *task, unsigned thread)
{
    struct workshop *workshop = &CONTAINER_OF(task, struct feed, disposal)->workshop;
    ring_finalize(&workshop->ring);
    ledger_refund(workshop->plan->quota, workshop->ring.bytes, FOR_WORK);
}

static void free_feed(struct task *task)
{
    struct feed *feed = CONTAINER_OF(task, struct feed, disposal);
    struct cache *cache = feed->workshop.intake->cache;
    lanes_remove_user(feed->workshop.plan->device->lanes);
    /* Abandoned jobs may have used them, and they are trimmed only when a user leaves. */
    use_index_lanes(feed, true);
    use_index_lanes(feed, false);
    plan_destroy(feed->workshop.plan);
    free(feed);
    cache->releases--;
    cache->closing_loaders--;
    cache->loader_gone_at = uv_hrtime();
    cache_wake(cache);
}

/* Does whatever the feed's state now allows. Every event ends by calling it, and then returns. */
static void pump(struct workshop *workshop)
{
    struct feed *feed = feed_of(workshop);
    deliver_finished(feed);
    meet_setback(feed);

    struct error error;
    while (may_begin_job(feed)) {
        if (!begin_job(feed, &error)) {
            end_with(feed, &error);
        }
    }
    if (feed->destroyed && !feed->jobs) {
        struct cache *cache = workshop->intake->cache;
        cache->releases++;
        feed->disposal = (struct task){.run = free_ring, .done = free_feed};
        pool_submit(cache->errands, &feed->disposal);
    }
}

/* ---- The feed ---- */

struct feed *feed_create(struct intake *intake, struct pool *drawers, struct plan *plan,
                         struct outlet outlet, struct error *error)
{
    struct feed *feed = allocate(1, sizeof *feed, error);
    struct ring ring = {0};
    if (!feed || !ring_initialize(&ring, plan->field_count, error)) {
        plan_destroy(plan);
        free(feed);
        return NULL;
    }
    ring.size = plan->glance ? 1 : plan->window_size + BATCHES_IN_USE;
    feed->full_group_size = plan->group_size;
    feed->workshop = (struct workshop){intake, drawers, plan, ring, outlet, rewind_to, pump};
    lanes_add_user(plan->device->lanes);
    for (size_t field = 0; field < plan->field_count; field++) {
        dataset_add_user(plan->columns[field]->dataset);
    }
    announce_start(&outlet, plan);
    return feed;
}

void feed_destroy(struct feed *feed)
{
    if (!feed) {
        return;
    }
    const struct plan *plan = feed->workshop.plan;
    for (size_t field = 0; field < plan->field_count; field++) {
        dataset_remove_user(plan->columns[field]->dataset);
    }
    feed->workshop.intake->cache->closing_loaders++;
    feed->destroyed = true;
    end(feed);
    pump(&feed->workshop);
}

static void begin_generation(struct feed *feed, const Gpufeed__Demand *demand)
{
    struct position start = {0};
    if (demand->start) {
        start = (struct position){demand->start->epoch, demand->start->samples};
    }
    feed->generation = demand->generation;
    feed->position = order_settle(&feed->workshop.plan->order, start);
    feed->demanded = 0;
    feed->begun = 0;
    feed->group_size = 1;
    abandon_from(feed->jobs);
}

static void widen_window(struct feed *feed, uint64_t size)
{
    struct workshop *workshop = &feed->workshop;
    size = MIN(size, workshop->plan->window_size_max);
    if (size > workshop->plan->window_size) {
        workshop->ring.size = MAX(workshop->ring.size, size + BATCHES_IN_USE);
        feed->full_group_size = MAX(feed->full_group_size, size / WIDE_WINDOW_GROUPS);
    }
}

bool feed_demand(struct feed *feed, const Gpufeed__Demand *demand, struct error *error)
{
    if (!demand->generation || demand->generation < feed->generation) {
        return fail(error, ERROR_INVALID, "generation %" PRIu64 " is past", demand->generation);
    }
    for (size_t index = 0; index < demand->n_slots; index++) {
        if (!ring_take_back(&feed->workshop.ring, demand->slots[index], error)) {
            return false;
        }
    }
    for (size_t delay = 0; delay < MIN(demand->n_waited, DELAY_COUNT); delay++) {
        /* No JSON has a NaN or an infinity. */
        feed->tally.waited[delay] = fmin(fmax(demand->waited[delay], 0), UINT32_MAX);
    }
    feed->demands++;
    feed->setback.kind = SETBACK_NONE;
    if (demand->generation > feed->generation) {
        begin_generation(feed, demand);
    }
    widen_window(feed, demand->window_size);
    feed->demanded = MAX(feed->demanded, demand->batches);
    pump(&feed->workshop);
    return true;
}

struct feed_status feed_status(const struct feed *feed)
{
    return (struct feed_status){feed->workshop.plan, feed->tally, feed->workshop.ring.bytes,
                                feed->jobs != NULL};
}

bool feed_progress(const struct feed *feed, uint64_t since, struct progress *progress)
{
    const struct job *job = feed->jobs;
    if (!job || job->stage != STAGE_FETCH || job->began_at > since) {
        return false;
    }
    *progress = fetch_progress(job->group.fetch);
    if (job->group.envoys) {
        progress->done = progress->done * job->group.row_count / MAX(progress->total, 1);
        progress->total = job->group.row_count;
    }
    return true;
}
