#include "daemon/feed/job.h"

#include "base/memory.h"
#include "daemon/feed/direct.h"
#include "daemon/feed/mixing.h"
#include "daemon/feed/render.h"

#include <stdlib.h>

/* On the host, less than this is not worth another thread. */
#define SLICE_BYTES (512 * KIB)
/* Nor is less than this worth another turn on a GPU. */
#define STAGING_SLICE_BYTES (16 * MIB)

enum {
    UNEVEN_SLICES = 4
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

static void seek_slots(struct job *job, bool may_grow);
static void provide_slots(struct job *job, bool may_grow);

static void enter_stage(struct job *job, enum stage stage)
{
    uint64_t now = uv_hrtime();
    job->spent[job->stage] += now - job->stage_began_at;
    job->stage_began_at = now;
    job->stage = stage;
}

/* ---- Ending early ---- */

/* A want of memory is no fault of the samples, so their batches are put off, never failed. */
static void put_off(struct job *job, enum setback_kind kind, const struct error *error)
{
    const struct group *group = &job->group;
    const struct ring *ring = &job->workshop->ring;
    job->setback = (struct setback){
        .kind = kind,
        .job_began_at = job->began_at,
        .may_be_own_doing = group->batch_count > 1 || job->prev != job,
        .was_contended = group->fetch && !fetch_was_alone(group->fetch),
        .growth = job->growth,
        .slots_taken = ring->fields[job->growth.field].taken_count,
        .error = error ? *error : (struct error){0},
    };
    enter_stage(job, STAGE_FINISHED);
    job->workshop->rewind(job, 0);
}

static void fail_job(struct job *job)
{
    if (job->group.error.code == ERROR_MEMORY && !job->is_abandoned) {
        put_off(job, SETBACK_MEMORY, &job->group.error);
        return;
    }
    group_put_slots(&job->group, &job->workshop->ring);
    group_fail(&job->group);
    enter_stage(job, STAGE_FINISHED);
}

/* Leaves all but the first batches to a later job. */
static void shorten(struct job *job, size_t count)
{
    if (count < job->group.batch_count) {
        job->workshop->rewind(job, count);
        group_truncate(&job->group, count);
    }
}

/* ---- Render ---- */

static void render_slice(struct task *task, unsigned thread)
{
    struct slice *slice = CONTAINER_OF(task, struct slice, task);
    const struct job *job = slice->job;
    slice->failed = !job->is_abandoned && !render_rows(&job->group, slice->first, slice->end,
                                                       &job->is_abandoned, thread, &slice->error);
}

static void mix_slice(struct task *task, unsigned thread)
{
    struct slice *slice = CONTAINER_OF(task, struct slice, task);
    const struct job *job = slice->job;
    const struct share share = {(uint64_t)(slice - job->slices), job->mixing_slices};
    slice->failed = !job->is_abandoned && !mix_group(&job->group, share, thread, &slice->error);
}

/* A batch's rows may have been rendered by several threads, so this waits for them all. */
static void begin_mixing(struct job *job)
{
    struct device *device = job->group.plan->device;
    job->mixing_slices =
        device_is_host(device) ? MIN(job->slice_count, pool_threads(device->pool)) : 1;
    job->slices_left = job->mixing_slices;
    for (size_t index = 0; index < job->mixing_slices; index++) {
        job->slices[index].task.run = mix_slice;
        pool_submit(device->pool, &job->slices[index].task);
    }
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
    } else if (job->group.plan->mixer.count && !job->mixing_slices) {
        begin_mixing(job);
        return;
    } else {
        enter_stage(job, STAGE_FINISHED);
    }
    job->workshop->changed(job->workshop);
}

/*
 * A GPU takes a group whole, unless a client is waiting for its rows to be copied into staging. The
 * host's threads get several slices each if rows differ in cost.
 */
static size_t count_slices(const struct group *group)
{
    const struct plan *plan = group->plan;
    if (!device_is_host(plan->device)) {
        uint64_t loads =
            group->is_overdue ? fetch_own_bytes(group->fetch) / STAGING_SLICE_BYTES : 1;
        return clamp(loads, 1, MIN(pool_threads(plan->device->pool), group->row_count));
    }
    uint64_t each = 1;
    for (size_t field = 0; field < plan->field_count; field++) {
        each = plan->columns[field]->is_dense ? each : UNEVEN_SLICES;
    }
    uint64_t slice_rows = divide_up(SLICE_BYTES, plan->stored_bytes + plan->sample_bytes + 1);
    return clamp(group->row_count / slice_rows, 1, each * pool_threads(plan->device->pool));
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
    job->slice_count = count;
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

/* ---- Fetch ---- */

static void fetched(void *context)
{
    struct job *job = context;
    struct group *group = &job->group;
    if (!job->is_abandoned && group_replace_bad(group)) {
        fetch_start(group->fetch);
        return;
    }
    group->is_direct = group->is_direct || direct_suits(group);
    size_t count = job->is_abandoned ? 0 : group_measure(group);
    if (job->is_abandoned) {
        enter_stage(job, STAGE_FINISHED);
    } else if (!count) {
        put_off(job, SETBACK_TRANSIT, group->batches[0].error);
    } else {
        shorten(job, count);
        seek_slots(job, true);
    }
    job->workshop->changed(job->workshop);
}

/* The fetch may end the job before this returns. */
static void fetch_rows(struct job *job, const uint64_t *rows, size_t count, void (*done)(void *job))
{
    struct group *group = &job->group;
    const struct plan *plan = group->plan;
    const struct fetch_request request = {
        .device = plan->device,
        .columns = plan->columns,
        .column_count = plan->field_count,
        .rows = rows,
        .row_count = count,
        .glance = plan->glance,
        .is_urgent = group->is_overdue && !plan->glance,
        .done = done,
        .context = job,
    };
    struct fetch *earlier = group->fetch;
    group->fetch = fetch_create(job->workshop->intake, &request, &group->error);
    if (group->fetch && earlier) {
        fetch_inherit(group->fetch, earlier);
    }
    fetch_destroy(earlier);
    if (!group->fetch) {
        fail_job(job);
        return;
    }
    enter_stage(job, STAGE_FETCH);
    fetch_start(group->fetch);
}

static void envoys_fetched(void *context)
{
    struct job *job = context;
    struct group *group = &job->group;
    struct workshop *workshop = job->workshop;
    group->is_direct = direct_suits(group);
    if (group->is_direct || job->is_abandoned) {
        fetched(job);
        return;
    }
    /* Some chunk is bad or found no room, which each of its rows must find out. */
    fetch_rows(job, group->rows, group->row_count, fetched);
    workshop->changed(workshop);
}

static void begin_fetch(struct job *job)
{
    struct group *group = &job->group;
    group->is_direct = direct_suits(group);
    const size_t envoys = group->is_direct ? 0 : direct_choose_envoys(group);
    if (envoys) {
        fetch_rows(job, group->envoys, envoys, envoys_fetched);
    } else {
        /* Even a fetch of nothing keeps eviction off. */
        fetch_rows(job, group->rows, group->is_direct ? 0 : group->row_count, fetched);
    }
}

/* ---- Slots ---- */

static void grow(struct task *task, unsigned thread)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    growth_allocate(&job->growth, job->group.plan);
}

static void grown(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, task);
    struct workshop *workshop = job->workshop;
    struct growth *growth = &job->growth;
    bool added = growth->segment && ring_add(&workshop->ring, growth->field, growth->segment,
                                             growth->slot_bytes, &growth->error);
    if (added) {
        announce_segment(&workshop->outlet, growth->segment);
    } else {
        growth_undo(growth, workshop->plan);
    }

    if (!job->group.fetch) {
        provide_slots(job, added);
        return;
    }
    if (job->is_abandoned) {
        enter_stage(job, STAGE_FINISHED);
    } else {
        seek_slots(job, added);
    }
    workshop->changed(workshop);
}

/* A field that has just failed to grow is not tried again. */
static bool begin_growth(struct job *job, struct shortage shortage, bool may_grow)
{
    struct workshop *workshop = job->workshop;
    if ((!may_grow && shortage.field == job->growth.field) ||
        !growth_plan(&job->growth, &workshop->ring, workshop->plan, shortage)) {
        return false;
    }
    enter_stage(job, STAGE_GROW);
    job->task = (struct task){.run = grow, .done = grown};
    pool_submit(workshop->intake->cache->errands, &job->task);
    return true;
}

/* After the fetch. Only fields whose shapes vary can still be short of slots. */
static void seek_slots(struct job *job, bool may_grow)
{
    struct group *group = &job->group;
    struct shortage shortage;
    if (!group_take_slots(group, &job->workshop->ring, &shortage) &&
        begin_growth(job, shortage, may_grow)) {
        return;
    }
    if (!group->slotted_count) {
        put_off(job, SETBACK_SLOTS, NULL);
        return;
    }
    shorten(job, group->slotted_count);
    begin_rendering(job);
}

/* Before the fetch, because slots outrank the cache, and nothing is to be read in vain. */
static void provide_slots(struct job *job, bool may_grow)
{
    struct workshop *workshop = job->workshop;
    struct shortage shortage = {0};
    if (!job->is_abandoned && !group_count_slots(&job->group, &workshop->ring, &shortage) &&
        begin_growth(job, shortage, may_grow)) {
        return;
    }
    if (job->is_abandoned) {
        enter_stage(job, STAGE_FINISHED);
    } else if (shortage.batches == job->group.batch_count) {
        put_off(job, SETBACK_SLOTS, NULL);
    } else {
        shorten(job, job->group.batch_count - shortage.batches);
        begin_fetch(job);
    }
    workshop->changed(workshop);
}

/* ---- Draw ---- */

static void draw(struct task *task, unsigned thread)
{
    group_draw(&CONTAINER_OF(task, struct job, task)->group);
}

static void drawn(struct task *task)
{
    provide_slots(CONTAINER_OF(task, struct job, task), true);
}

struct job *job_begin(struct workshop *workshop, struct position start, size_t count,
                      struct error *error)
{
    struct job *job = allocate(1, sizeof *job, error);
    if (!job) {
        return NULL;
    }
    if (!group_initialize(&job->group, workshop->plan, start, count, error)) {
        job_destroy(job);
        return NULL;
    }
    job->workshop = workshop;
    job->began_at = uv_hrtime();
    job->stage_began_at = job->began_at;
    job->task = (struct task){.run = draw, .done = drawn};
    pool_submit(workshop->drawers, &job->task);
    return job;
}

Gpufeed__Delay job_delay(const struct job *job)
{
    uint64_t making = job->spent[STAGE_DRAW] + job->spent[STAGE_RENDER];
    if (job->spent[STAGE_GROW] > MAX(making, job->spent[STAGE_FETCH])) {
        return GPUFEED__DELAY__MEMORY;
    }
    if (!job->group.fetch || making >= job->spent[STAGE_FETCH]) {
        return GPUFEED__DELAY__MAKING;
    }
    return fetch_delay(job->group.fetch);
}

void job_abandon(struct job *job)
{
    job->is_abandoned = true;
    if (job->stage == STAGE_FETCH) {
        fetch_cancel(job->group.fetch);
    }
}

void job_destroy(struct job *job)
{
    group_finalize(&job->group);
    free(job->slices);
    free(job);
}
