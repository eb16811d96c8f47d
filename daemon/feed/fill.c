#include "daemon/feed/fill.h"

#include "base/memory.h"
#include "daemon/cache/eviction.h"
#include "daemon/device/lane.h"
#include "daemon/feed/unpack.h"

#include <stdlib.h>

/* A stretch is fetched at once, a row for each chunk. What no cache takes is held until its end. */
#define STRETCH_BYTES_MAX (256 * MIB)

enum {
    STRETCH_MAX = 4096,
    RETRIES_MAX = 200,
    RETRY_MILLISECONDS = 20,
};

struct fill {
    struct fill_request request;
    struct intake *intake;
    uv_timer_t turn; /* each stretch begins on a fresh turn, so that a warm fill blocks nobody */
    bool is_cancelled;
    struct error failure;

    size_t column;
    uint64_t cursor; /* among the column's chunks, or the request's rows */
    uint64_t stretch_limit;
    unsigned retries;
    uint64_t began_at;
    struct fetch *fetch;
    uint64_t rows[STRETCH_MAX];
    size_t row_count;
};

static void begin_stretch(uv_timer_t *timer);

static struct column *column_of(const struct fill *fill)
{
    return fill->request.columns[fill->column];
}

static uint64_t count_items(const struct fill *fill, const struct column *column)
{
    return fill->request.rows ? fill->request.row_count : column->chunk_count;
}

static uint64_t item_rows(const struct fill *fill, const struct column *column)
{
    return fill->request.rows ? 1 : column->chunk_rows;
}

static void leave_datasets(const struct fill *fill)
{
    for (size_t index = 0; index < fill->request.column_count; index++) {
        dataset_remove_user(fill->request.columns[index]->dataset);
    }
}

static void finish(uv_handle_t *handle)
{
    struct fill *fill = CONTAINER_OF(handle, struct fill, turn);
    if (!fill->is_cancelled) {
        leave_datasets(fill);
    }
    lanes_remove_user(fill->request.device->index_lanes);
    fill->request.done(fill->request.context, fill->failure.code ? &fill->failure : NULL);
    free(fill);
}

/* Returns how many of the stretch are dealt with. It stops at one that found no memory. */
static size_t review_stretch(struct fill *fill, struct error *shortage)
{
    const struct column *column = column_of(fill);
    const struct sample *samples = fetch_samples(fill->fetch, 0);
    for (size_t index = 0; index < fill->row_count; index++) {
        const struct sample *sample = &samples[index];
        uint64_t row = fill->rows[index];
        uint64_t count = MIN(item_rows(fill, column), column->field->rows - row);
        if (sample->whereabouts != SAMPLE_FAILED ||
            (sample_is_bad(sample) &&
             fill->request.bad(fill->request.context, row, count, sample->error))) {
            continue;
        }
        *(sample->error->code == ERROR_MEMORY ? shortage : &fill->failure) = *sample->error;
        return index;
    }
    return fill->row_count;
}

/* Returns how long to wait before the next stretch. */
static uint64_t meet_shortage(struct fill *fill, const struct error *shortage, bool was_alone)
{
    if (fill->row_count > 1) {
        fill->stretch_limit = fill->row_count / 2;
        return 0;
    }
    bool may_pass = evict_for_refusals(fill->intake->cache, fill->began_at) || !was_alone;
    if (!may_pass || ++fill->retries > RETRIES_MAX) {
        fill->failure = *shortage;
    }
    return RETRY_MILLISECONDS;
}

static void stretch_fetched(void *context)
{
    struct fill *fill = context;
    struct error shortage = {0};
    fill->cursor += fill->is_cancelled ? 0 : review_stretch(fill, &shortage);
    bool was_alone = fetch_was_alone(fill->fetch);
    fetch_destroy(fill->fetch);
    fill->fetch = NULL;

    uint64_t pause = 0;
    if (shortage.code) {
        pause = meet_shortage(fill, &shortage, was_alone);
    } else {
        fill->retries = 0;
        fill->stretch_limit = MIN(fill->stretch_limit * 2, STRETCH_MAX);
    }
    /* libuv runs a timer of 0 again in the same turn. */
    uv_timer_start(&fill->turn, begin_stretch, pause + 1, 0);
}

static void choose_rows(struct fill *fill)
{
    const struct column *column = column_of(fill);
    uint64_t bytes = MIN(STRETCH_BYTES_MAX, fill->intake->host->ledger.budget / 32);
    uint64_t items = bytes / MAX(column_stored_row_bytes(column), 1);
    fill->row_count =
        MIN(clamp(items, 1, fill->stretch_limit), count_items(fill, column) - fill->cursor);
    for (size_t index = 0; index < fill->row_count; index++) {
        uint64_t item = fill->cursor + index;
        fill->rows[index] =
            fill->request.rows ? fill->request.rows[item] : item * column->chunk_rows;
    }
}

static void begin_stretch(uv_timer_t *timer)
{
    struct fill *fill = CONTAINER_OF(timer, struct fill, turn);
    const struct fill_request *request = &fill->request;
    if (fill->cursor == count_items(fill, column_of(fill))) {
        fill->column++;
        fill->cursor = 0;
    }
    if (fill->column < request->column_count && !fill->is_cancelled && !fill->failure.code) {
        choose_rows(fill);
        const struct fetch_request stretch = {
            .device = request->device,
            .columns = &request->columns[fill->column],
            .column_count = 1,
            .rows = fill->rows,
            .row_count = fill->row_count,
            .is_by_chunk = !request->rows,
            .is_urgent = true,
            .done = stretch_fetched,
            .context = fill,
        };
        fill->began_at = uv_hrtime();
        fill->fetch = fetch_create(fill->intake, &stretch, &fill->failure);
    }
    if (fill->fetch) {
        fetch_start(fill->fetch);
    } else {
        uv_close((uv_handle_t *)timer, finish);
    }
}

struct fill *fill_start(struct intake *intake, const struct fill_request *request,
                        struct error *error)
{
    struct fill *fill = allocate(1, sizeof *fill, error);
    if (!fill) {
        return NULL;
    }
    fill->request = *request;
    fill->intake = intake;
    fill->stretch_limit = STRETCH_MAX;
    for (size_t index = 0; index < request->column_count; index++) {
        dataset_add_user(request->columns[index]->dataset);
    }
    lanes_add_user(request->device->index_lanes);
    uv_timer_init(intake->loop, &fill->turn);
    uv_timer_start(&fill->turn, begin_stretch, 0, 0);
    return fill;
}

void fill_cancel(struct fill *fill)
{
    fill->is_cancelled = true;
    error_set(&fill->failure, ERROR_INTERRUPTED, "nobody waits for it any more");
    leave_datasets(fill);
    if (fill->fetch) {
        fetch_cancel(fill->fetch);
    }
}

struct progress fill_progress(const struct fill *fill)
{
    const struct fill_request *request = &fill->request;
    struct progress progress = {"loading", request->columns[0]->dataset->name, "bytes", 0, 0};
    if (fill->fetch && unpack_progress(column_of(fill), &progress)) {
        return progress;
    }
    for (size_t index = 0; index < request->column_count; index++) {
        const struct column *column = request->columns[index];
        uint64_t rows = request->rows ? request->row_count : column->field->rows;
        uint64_t items = index < fill->column ? count_items(fill, column) : 0;
        if (index == fill->column) {
            items = fill->cursor + (fill->fetch ? fetch_progress(fill->fetch).done : 0);
        }
        progress.done +=
            MIN(items * item_rows(fill, column), rows) * column_stored_row_bytes(column);
        progress.total += rows * column_stored_row_bytes(column);
    }
    return progress;
}
