#include "daemon/feed/feed.h"

#include "base/memory.h"
#include "daemon/device/lane.h"
#include "daemon/feed/growth.h"
#include "daemon/feed/render.h"

#include <inttypes.h>
#include <stdlib.h>
#include <utlist.h>

/* On the host, less than this is not worth another thread. */
#define SLICE_BYTES (512 * KIB)

/* The first group is one batch, so that it comes quickly. Each is then this many times the last. */
enum {
    RAMP = 4
};

enum stage {
    STAGE_DRAW,
    STAGE_FETCH,
    STAGE_GROW,
    STAGE_STALLED,
    STAGE_RENDER,
    STAGE_FINISHED,
};

/* Rows of a group that one thread renders. */
struct slice {
    struct task task;
    struct job *job;
    uint64_t first;
    uint64_t end;
    bool failed;
    struct error error;
};

/* A group on its way through the stages. */
struct job {
    struct feed *feed;
    struct group group;
    uint64_t first_batch;      /* in its generation */
    _Atomic bool is_abandoned; /* nobody wants it, so it only has to come to an end */
    enum stage stage;
    struct task task;

    struct growth growth;
    struct slice *slices;
    size_t slices_left;

    struct job *prev;
    struct job *next;
};

struct feed {
    struct cache *cache;
    struct intake *intake;
    struct pool *drawers;
    struct outlet outlet;
    struct plan *plan;
    struct ring ring;

    /* What the client has asked for. */
    uint64_t demands;
    uint64_t generation;
    uint64_t demanded;

    /* How far that has got. */
    struct position position; /* of the first batch that has not been begun */
    uint64_t begun;
    uint64_t group_size;
    struct job *jobs;      /* oldest first */
    struct job *preparing; /* the one that does not have its slots yet */
    struct error shortage; /* of memory, for which it waits before it begins another */
    uint64_t stall_told_at;
    uint64_t announced;

    bool ended; /* by an error, or by being destroyed */
    bool destroyed;
    struct task disposal;
};

static void pump(struct feed *feed);
static void prepare(struct job *job, bool may_grow);
static void seek_slots(struct job *job, bool may_grow);

static void enter_stage(struct job *job, enum stage stage)
{
    job->stage = stage;
    if (stage >= STAGE_RENDER && job->feed->preparing == job) {
        job->feed->preparing = NULL;
    }
}

/* Hurries a job and all later ones to their end. */
static void abandon_from(struct job *job)
{
    for (; job; job = job->next) {
        job->is_abandoned = true;
        if (job->stage == STAGE_FETCH) {
            fetch_cancel(job->group.fetch);
        } else if (job->stage == STAGE_STALLED) {
            enter_stage(job, STAGE_FINISHED);
        }
    }
}

/* Leaves a job's batches from `first` on, and all later jobs', to be begun again. */
static void rewind_to(struct job *job, size_t first)
{
    struct feed *feed = job->feed;
    feed->position = job->group.batches[first].position;
    feed->begun = job->first_batch + first;
    abandon_from(first ? job->next : job);
}

/* A want of memory is no fault of the samples, so their batches are put off, never failed. */
static void put_off(struct job *job, const struct error *error)
{
    job->feed->shortage = *error;
    job->feed->group_size = 1;
    rewind_to(job, 0);
    enter_stage(job, STAGE_FINISHED);
}

/* ---- Render ---- */

static void render_slice(struct task *task, unsigned thread)
{
    struct slice *slice = CONTAINER_OF(task, struct slice, task);
    slice->failed = !slice->job->is_abandoned && !render_rows(&slice->job->group, slice->first,
                                                              slice->end, thread, &slice->error);
}

static void fail_job(struct job *job)
{
    if (job->group.error.code == ERROR_MEMORY && !job->is_abandoned) {
        put_off(job, &job->group.error);
        return;
    }
    group_put_slots(&job->group, &job->feed->ring);
    group_fail(&job->group);
    enter_stage(job, STAGE_FINISHED);
}

static void slice_rendered(struct task *task)
{
    struct slice *slice = CONTAINER_OF(task, struct slice, task);
    struct job *job = slice->job;
    if (slice->failed) {
        job->group.error = slice->error;
    }
    if (--job->slices_left) {
        return;
    }
    if (job->group.error.code) {
        fail_job(job);
    } else {
        enter_stage(job, STAGE_FINISHED);
    }
    pump(job->feed);
}

/* A GPU takes a group whole. The host's threads get several slices each, as images differ in cost.
 */
static size_t count_slices(const struct group *group)
{
    const struct plan *plan = group->plan;
    if (!device_is_host(plan->device)) {
        return 1;
    }
    uint64_t bytes = 0;
    for (size_t field = 0; field < plan->field_count; field++) {
        bytes += column_stored_row_bytes(plan->columns[field]);
    }
    uint64_t slice_rows = divide_up(SLICE_BYTES, bytes + plan->sample_bytes + 1);
    return clamp(group->row_count / slice_rows, 1, UINT64_C(4) * pool_threads(plan->device->pool));
}

static void begin_rendering(struct job *job)
{
    struct group *group = &job->group;
    size_t count = count_slices(group);
    job->slices = allocate(count, sizeof *job->slices, &group->error);
    if (!job->slices) {
        fail_job(job);
        return;
    }
    enter_stage(job, STAGE_RENDER);
    job->slices_left = count;
    for (size_t index = 0; index < count; index++) {
        struct slice *slice = &job->slices[index];
        slice->task = (struct task){.run = render_slice, .done = slice_rendered};
        slice->job = job;
        slice->first = group->row_count * index / count;
        slice->end = group->row_count * (index + 1) / count;
        pool_submit(group->plan->device->pool, &slice->task);
    }
}

/* ---- Slots ---- */

/* Makes what it has slots for, and leaves the rest to a later group. With none, it waits. */
static void make_do(struct job *job)
{
    struct group *group = &job->group;
    if (!group->slotted_count) {
        enter_stage(job, STAGE_STALLED);
        return;
    }
    rewind_to(job, group->slotted_count);
    group_truncate(group, group->slotted_count);
    begin_rendering(job);
}

static void grow(struct task *task, unsigned thread)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    growth_allocate(&job->growth, job->group.plan);
}

static void grown(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    struct feed *feed = job->feed;
    struct growth *growth = &job->growth;
    bool added = growth->segment && ring_add(&feed->ring, growth->field, growth->segment,
                                             growth->slot_bytes, &growth->error);
    if (!added) {
        segment_destroy(growth->segment);
    } else if (!feed->ended) {
        announce_segment(&feed->outlet, growth->segment);
    }

    if (!job->group.fetch) {
        prepare(job, added);
        return;
    }
    if (!job->is_abandoned) {
        seek_slots(job, added);
    } else {
        enter_stage(job, STAGE_FINISHED);
    }
    pump(feed);
}

static void begin_growth(struct job *job)
{
    enter_stage(job, STAGE_GROW);
    job->task = (struct task){.run = grow, .done = grown};
    pool_submit(job->feed->cache->errands, &job->task);
}

static void seek_slots(struct job *job, bool may_grow)
{
    struct feed *feed = job->feed;
    struct shortage shortage;
    if (group_take_slots(&job->group, &feed->ring, &shortage)) {
        begin_rendering(job);
    } else if ((may_grow || shortage.field != job->growth.field) &&
               growth_plan(&job->growth, &feed->ring, &job->group, shortage)) {
        begin_growth(job);
    } else {
        make_do(job);
    }
}

/* ---- Draw and fetch ---- */

static void fetched(void *context)
{
    struct job *job = context;
    struct group *group = &job->group;
    size_t count = job->is_abandoned ? 0 : group_measure(group);
    if (job->is_abandoned) {
        enter_stage(job, STAGE_FINISHED);
    } else if (!count) {
        put_off(job, group->batches[0].error);
    } else {
        if (count < group->batch_count) {
            rewind_to(job, count);
            group_truncate(group, count);
        }
        seek_slots(job, true);
    }
    pump(job->feed);
}

static void draw(struct task *task, unsigned thread)
{
    group_draw(&CONTAINER_OF(task, struct job, task)->group);
}

static void begin_fetch(struct job *job)
{
    struct group *group = &job->group;
    const struct plan *plan = group->plan;
    const struct fetch_request request = {
        .device = plan->device,
        .columns = plan->columns,
        .column_count = plan->field_count,
        .rows = group->rows,
        .row_count = group->row_count,
        .glance = plan->glance,
        .done = fetched,
        .context = job,
    };
    group->fetch =
        !job->is_abandoned ? fetch_create(job->feed->intake, &request, &group->error) : NULL;
    if (!group->fetch) {
        fail_job(job);
        pump(job->feed);
        return;
    }
    enter_stage(job, STAGE_FETCH);
    fetch_start(group->fetch);
}

/* Slots outrank the cache, so a field gets its first before any fetch can fill the budget. */
static void prepare(struct job *job, bool may_grow)
{
    if (may_grow && !job->is_abandoned &&
        growth_plan_first(&job->growth, &job->feed->ring, &job->group)) {
        begin_growth(job);
    } else {
        begin_fetch(job);
    }
}

static void drawn(struct task *task)
{
    prepare(CONTAINER_OF(task, struct job, task), true);
}

static void destroy_job(struct job *job)
{
    group_finalize(&job->group);
    free(job->slices);
    free(job);
}

static bool begin_job(struct feed *feed, struct error *error)
{
    struct job *job = allocate(1, sizeof *job, error);
    size_t count = MIN(feed->group_size, feed->demanded - feed->begun);
    if (!job) {
        return false;
    }
    if (!group_initialize(&job->group, feed->plan, feed->position, count, error)) {
        destroy_job(job);
        return false;
    }
    job->feed = feed;
    job->first_batch = feed->begun;
    feed->position = job->group.batches[count - 1].next;
    feed->begun += count;
    feed->group_size = MIN(feed->group_size * RAMP, feed->plan->group_size);
    feed->preparing = job;
    DL_APPEND(feed->jobs, job);

    job->task = (struct task){.run = draw, .done = drawn};
    pool_submit(feed->drawers, &job->task);
    return true;
}

/* ---- The feed ---- */

static void end_with(struct feed *feed, const struct error *error)
{
    announce_error(&feed->outlet, error);
    feed->ended = true;
    abandon_from(feed->jobs);
}

static void deliver_finished(struct feed *feed)
{
    while (feed->jobs && feed->jobs->stage == STAGE_FINISHED) {
        struct job *job = feed->jobs;
        struct error error;
        if (job->is_abandoned) {
            group_put_slots(&job->group, &feed->ring);
        } else if (announce_group(&feed->outlet, &job->group, feed->generation, &feed->ring,
                                  &error)) {
            feed->announced += job->group.batch_count;
            feed->shortage.code = ERROR_NONE;
        } else {
            end_with(feed, &error);
        }
        DL_DELETE(feed->jobs, job);
        destroy_job(job);

        /* A group that failed or was abandoned has just freed its slots. */
        if (feed->jobs && feed->jobs->stage == STAGE_STALLED) {
            seek_slots(feed->jobs, false);
        }
    }
}

/* Once all that came before is out, nothing more will happen until the client's next demand. */
static void report_stall(struct feed *feed)
{
    struct job *job = feed->jobs;
    bool is_stalled = job ? job->stage == STAGE_STALLED : feed->shortage.code != ERROR_NONE;
    if (!is_stalled || feed->ended || feed->stall_told_at == feed->demands) {
        return;
    }
    struct error error =
        job ? growth_explain(&job->growth, &feed->ring, feed->plan) : feed->shortage;
    /* What other loaders have in transit will soon be free. */
    if (!job && feed->intake->host->ledger.in_transit) {
        error.code = ERROR_BUSY;
    }
    announce_stall(&feed->outlet, feed->demands, &error);
    feed->stall_told_at = feed->demands;
}

/* Rows that no cache takes stay in memory until their group is out, and the next needs as much. */
static bool may_begin_job(const struct feed *feed)
{
    if (feed->ended || feed->preparing || feed->shortage.code || feed->begun >= feed->demanded) {
        return false;
    }
    const struct fetch *last = feed->jobs ? feed->jobs->prev->group.fetch : NULL;
    return !last || fetch_own_bytes(last) <= ledger_room(&feed->intake->host->ledger, FOR_WORK) / 2;
}

static void free_ring(struct task *task, unsigned thread)
{
    ring_finalize(&CONTAINER_OF(task, struct feed, disposal)->ring);
}

static void free_feed(struct task *task)
{
    struct feed *feed = CONTAINER_OF(task, struct feed, disposal);
    lanes_remove_user(feed->plan->device->lanes);
    plan_destroy(feed->plan);
    free(feed);
}

/* Does whatever the feed's state now allows. Every event ends by calling it, and then returns. */
static void pump(struct feed *feed)
{
    deliver_finished(feed);
    report_stall(feed);

    struct error error;
    if (may_begin_job(feed) && !begin_job(feed, &error)) {
        end_with(feed, &error);
    }
    if (feed->destroyed && !feed->jobs) {
        feed->disposal = (struct task){.run = free_ring, .done = free_feed};
        pool_submit(feed->cache->errands, &feed->disposal);
    }
}

struct feed *feed_create(struct cache *cache, struct intake *intake, struct pool *drawers,
                         const Gpufeed__Feed *request, struct outlet outlet, struct error *error)
{
    struct feed *feed = allocate(1, sizeof *feed, error);
    if (!feed) {
        return NULL;
    }
    feed->plan = plan_create(cache, request, error);
    if (!feed->plan || !ring_initialize(&feed->ring, feed->plan->field_count, error)) {
        plan_destroy(feed->plan);
        free(feed);
        return NULL;
    }
    feed->cache = cache;
    feed->intake = intake;
    feed->drawers = drawers;
    feed->outlet = outlet;
    lanes_add_user(feed->plan->device->lanes);
    announce_start(&feed->outlet, feed->plan);
    return feed;
}

void feed_destroy(struct feed *feed)
{
    if (feed) {
        feed->ended = true;
        feed->destroyed = true;
        abandon_from(feed->jobs);
        pump(feed);
    }
}

static void begin_generation(struct feed *feed, const Gpufeed__Demand *demand)
{
    struct position start = {0};
    if (demand->start) {
        start = (struct position){demand->start->epoch, demand->start->samples};
    }
    feed->generation = demand->generation;
    feed->position = order_settle(&feed->plan->order, start);
    feed->demanded = 0;
    feed->begun = 0;
    feed->group_size = 1;
    abandon_from(feed->jobs);
}

bool feed_demand(struct feed *feed, const Gpufeed__Demand *demand, struct error *error)
{
    if (!demand->generation || demand->generation < feed->generation) {
        return fail(error, ERROR_INVALID, "generation %" PRIu64 " is past", demand->generation);
    }
    for (size_t index = 0; index < demand->n_slots; index++) {
        if (!ring_take_back(&feed->ring, demand->slots[index], error)) {
            return false;
        }
    }
    feed->demands++;
    feed->shortage.code = ERROR_NONE;
    if (demand->generation > feed->generation) {
        begin_generation(feed, demand);
    }
    feed->demanded = MAX(feed->demanded, demand->batches);

    if (feed->preparing && feed->preparing->stage == STAGE_STALLED) {
        seek_slots(feed->preparing, true);
    }
    pump(feed);
    return true;
}

struct feed_status feed_status(const struct feed *feed)
{
    return (struct feed_status){feed->plan, feed->announced, feed->ring.bytes};
}
