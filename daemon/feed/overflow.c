#include "daemon/feed/overflow.h"

#include "base/log.h"
#include "base/memory.h"
#include "daemon/cache/eviction.h"

#include <stdlib.h>

struct opening {
    struct task task;
    struct column *column;
    struct spool *spool;
    struct error error;
};

static void open_spool(struct task *task, unsigned thread)
{
    struct opening *opening = CONTAINER_OF(task, struct opening, task);
    opening->spool = spool_create(&opening->column->dataset->cache->folder, 0, &opening->error);
}

void overflow_give_up(struct column *column, const char *reason)
{
    if (!column->is_spool_full) {
        log_warning(
            "%s: field '%s' fits in no cache, so chunks are decoded for each of their rows: "
            "%s",
            column->dataset->name, column->field->name, reason);
    }
    column->is_spool_full = true;
}

static void spool_opened(struct task *task)
{
    struct opening *opening = CONTAINER_OF(task, struct opening, task);
    struct column *column = opening->column;
    struct cache *cache = column->dataset->cache;
    column->awaits_spool = false;
    if (opening->spool) {
        column_set_spool(column, opening->spool);
    } else {
        overflow_give_up(column, opening->error.message);
    }
    free(opening);
    dataset_release(column->dataset);
    cache_wake(cache);
}

static bool begin_opening(struct column *column)
{
    struct error error;
    struct opening *opening = allocate(1, sizeof *opening, &error);
    if (!opening) {
        return false;
    }
    opening->task = (struct task){.run = open_spool, .done = spool_opened};
    opening->column = column;
    column->awaits_spool = true;
    dataset_retain(column->dataset);
    pool_submit(column->dataset->cache->errands, &opening->task);
    return true;
}

enum overflow overflow_seek(struct column *column, uint64_t chunk)
{
    struct cache *cache = column->dataset->cache;
    if (column->is_spool_full) {
        return OVERFLOW_IS_FULL;
    }
    if (!column->spool) {
        return column->awaits_spool || begin_opening(column) ? OVERFLOW_IS_COMING
                                                             : OVERFLOW_IS_FULL;
    }
    const uint64_t bytes = column_chunk_bytes(column, chunk);
    if (bytes <= ledger_room(&cache->folder.ledger, FOR_TRANSIT)) {
        return OVERFLOW_HAS_ROOM;
    }
    if (evict_idle_spool(cache, bytes)) {
        return OVERFLOW_IS_COMING;
    }
    overflow_give_up(column,
                     "the cache folder is full; start the daemon with a larger --cache-size");
    return OVERFLOW_IS_FULL;
}
