#include "daemon/device/lane.h"

#include "base/memory.h"
#include "daemon/device/segment.h"

#include <stdlib.h>

/* Memory that is handed out from the front and taken back all at once. */
struct arena {
    struct device *device;
    struct segment *segment;
    uint64_t used;
    uint64_t limit;
};

struct lane {
    struct lanes *lanes;
    struct arena staging;
    struct arena scratch;
};

struct lanes {
    struct pool *pool;
    pthread_rwlock_t lock; /* shared by threads at work; held alone to take their memory away */
    struct task trim;
    size_t users;
    bool trimming;
    bool trim_again;
    size_t count;
    struct lane all[];
};

static void arena_free(struct arena *arena)
{
    segment_destroy(arena->segment);
    arena->segment = NULL;
}

static uint64_t arena_size(const struct arena *arena)
{
    return arena->segment ? arena->segment->bytes : 0;
}

/* Empties the arena and makes room for `bytes`; if it can, for well more than it ran out at. */
static bool arena_restart(struct arena *arena, uint64_t bytes, struct error *error)
{
    uint64_t wanted = arena->used + bytes;
    arena->used = 0;
    if (arena_size(arena) >= MAX(bytes, MIN(wanted, arena->limit))) {
        return true;
    }
    uint64_t ample = MAX(bytes, MIN(2 * wanted, arena->limit));
    uint64_t affordable = arena_size(arena) + ledger_room(&arena->device->ledger, FOR_WORK) / 2;
    if (arena_size(arena) >= bytes && ample > affordable) {
        return true;
    }
    arena_free(arena);
    arena->segment = ample <= affordable ? segment_create(arena->device, ample, error) : NULL;
    if (!arena->segment) {
        arena->segment = segment_create(arena->device, bytes, error);
    }
    return arena->segment != NULL;
}

static uint8_t *arena_take(struct arena *arena, uint64_t bytes)
{
    uint8_t *memory = bytes ? arena->segment->address + arena->used : NULL;
    arena->used += bytes;
    return memory;
}

static void free_all(struct lanes *lanes)
{
    for (size_t index = 0; index < lanes->count; index++) {
        arena_free(&lanes->all[index].staging);
        arena_free(&lanes->all[index].scratch);
    }
}

static void trim(struct task *task, unsigned thread)
{
    struct lanes *lanes = CONTAINER_OF(task, struct lanes, trim);
    pthread_rwlock_wrlock(&lanes->lock);
    free_all(lanes);
    pthread_rwlock_unlock(&lanes->lock);
}

static void trim_if_unused(struct lanes *lanes)
{
    lanes->trim_again = !lanes->users && lanes->trimming;
    if (lanes->count && !lanes->users && !lanes->trimming) {
        lanes->trimming = true;
        pool_submit(lanes->pool, &lanes->trim);
    }
}

static void trimmed(struct task *task)
{
    struct lanes *lanes = CONTAINER_OF(task, struct lanes, trim);
    lanes->trimming = false;
    if (lanes->trim_again) {
        trim_if_unused(lanes);
    }
}

struct lanes *lanes_create(struct device *device, struct pool *pool, size_t count,
                           struct lane_needs limits, struct error *error)
{
    struct lanes *lanes = allocate(1, sizeof *lanes + count * sizeof lanes->all[0], error);
    if (!lanes) {
        return NULL;
    }
    lanes->pool = pool;
    lanes->trim = (struct task){.run = trim, .done = trimmed};
    lanes->count = count;

    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&lanes->lock, &attributes);

    for (size_t index = 0; index < count; index++) {
        lanes->all[index] = (struct lane){
            .lanes = lanes,
            .staging = {.device = device->host, .limit = limits.staging},
            .scratch = {.device = device, .limit = limits.staging + limits.scratch},
        };
    }
    return lanes;
}

void lanes_destroy(struct lanes *lanes)
{
    if (!lanes) {
        return;
    }
    free_all(lanes);
    pthread_rwlock_destroy(&lanes->lock);
    free(lanes);
}

void lanes_add_user(struct lanes *lanes)
{
    lanes->users++;
}

void lanes_remove_user(struct lanes *lanes)
{
    lanes->users--;
    trim_if_unused(lanes);
}

struct lane *lane_enter(struct lanes *lanes, unsigned thread)
{
    if (thread >= lanes->count) {
        return NULL;
    }
    pthread_rwlock_rdlock(&lanes->lock);
    return &lanes->all[thread];
}

struct lane *lane_enter_alone(struct lanes *lanes, unsigned thread)
{
    pthread_rwlock_wrlock(&lanes->lock);
    free_all(lanes);
    return &lanes->all[thread];
}

bool lane_leave(struct lane *lane, struct error *error)
{
    struct device *device = lane->scratch.device;
    bool finished = device->operations->wait(device, error);
    lane->staging.used = 0;
    lane->scratch.used = 0;
    pthread_rwlock_unlock(&lane->lanes->lock);
    return finished;
}

struct lane_needs lane_limits(const struct lane *lane)
{
    return (struct lane_needs){lane->staging.limit, lane->scratch.limit - lane->staging.limit};
}

bool lane_claim(struct lane *lane, struct lane_needs needs, struct claim *claim,
                struct error *error)
{
    struct device *device = lane->scratch.device;
    uint64_t staging = round_up(MAX(needs.staging, 1), LANE_ALIGNMENT);
    uint64_t mirror = device_is_host(device) ? 0 : staging;
    uint64_t scratch = round_up(needs.scratch, LANE_ALIGNMENT);

    if (lane->staging.used + staging > arena_size(&lane->staging) ||
        lane->scratch.used + mirror + scratch > arena_size(&lane->scratch)) {
        if (!device->operations->wait(device, error) ||
            !arena_restart(&lane->staging, staging, error) ||
            !arena_restart(&lane->scratch, mirror + scratch, error)) {
            return false;
        }
        if (mirror) {
            segment_pin(lane->staging.segment, device);
        }
    }
    claim->staging = arena_take(&lane->staging, staging);
    claim->staged = mirror ? arena_take(&lane->scratch, mirror) : claim->staging;
    claim->scratch = arena_take(&lane->scratch, scratch);
    claim->staging_bytes = needs.staging;
    return true;
}

bool lane_upload(struct lane *lane, const struct claim *claim, struct error *error)
{
    struct device *device = lane->scratch.device;
    return claim->staged == claim->staging ||
           device->operations->copy(device, claim->staged, claim->staging, claim->staging_bytes,
                                    error);
}
