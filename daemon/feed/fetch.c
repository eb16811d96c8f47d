#include "base/memory.h"
#include "daemon/cache/eviction.h"
#include "daemon/cache/windows.h"
#include "daemon/feed/fetching.h"
#include "daemon/feed/unpack.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static void rewind_sweep(struct fetch *fetch)
{
    fetch->cursor = 0;
    fetch->put_some_off = false;
    fetch->loaded_some = false;
    memset(fetch->prospects, 0, sizeof fetch->prospects);
    fetch->room_at_best = room_after_idle(fetch->intake->cache, fetch->request.device, NULL);
}

static void wake(struct watcher *watcher)
{
    fetch_advance(CONTAINER_OF(watcher, struct fetch, watcher));
}

void fetch_advance(struct fetch *fetch)
{
    while (!fetch->cancelled) {
        fetch_sweep(fetch);
        if (fetch->waves_under_way || !fetch->put_some_off) {
            break;
        }
        bool awaits_others = !fetch->loaded_some;
        rewind_sweep(fetch);
        if (awaits_others) {
            fetch->has_waited = true;
            cache_watch(fetch->intake->cache, &fetch->watcher);
            return;
        }
    }
    if (fetch->cancelled) {
        /* Others may be waiting for the chunks in it. */
        fetch_send_wave(fetch);
    }
    if (!fetch->waves_under_way) {
        fetch->request.done(fetch->request.context);
    }
}

struct fetch *fetch_create(struct intake *intake, const struct fetch_request *request,
                           struct error *error)
{
    size_t sample_count = request->column_count * request->row_count;
    struct fetch *fetch =
        allocate(1, sizeof *fetch + sample_count * sizeof fetch->samples[0], error);
    if (!fetch) {
        return NULL;
    }
    fetch->request = *request;
    fetch->intake = intake;
    fetch->watcher.wake = wake;
    fetch->sample_count = sample_count;
    fetch->waves_if_alone = intake->waves_submitted;
    fetch->began_alone = !intake->waves_under_way && !intake->host->ledger.in_transit;
    fetch->ticket = intake->cache->clock;
    for (size_t index = 0; index < request->column_count; index++) {
        visit_begin(column_base(request->columns[index]));
    }
    return fetch;
}

void fetch_inherit(struct fetch *fetch, const struct fetch *earlier)
{
    fetch->had_misses = earlier->had_misses;
    fetch->has_waited = earlier->has_waited;
    fetch->misses = earlier->misses;
    fetch->reading_nanoseconds = earlier->reading_nanoseconds;
    fetch->decoding_nanoseconds = earlier->decoding_nanoseconds;
}

void fetch_start(struct fetch *fetch)
{
    rewind_sweep(fetch);
    fetch_advance(fetch);
}

void fetch_forget_row(struct fetch *fetch, size_t place)
{
    for (size_t index = place; index < fetch->sample_count; index += fetch->request.row_count) {
        fetch->samples[index] = (struct sample){.whereabouts = SAMPLE_MISSING};
    }
}

void fetch_cancel(struct fetch *fetch)
{
    fetch->cancelled = true;
}

const struct sample *fetch_samples(const struct fetch *fetch, size_t column)
{
    return fetch->samples + column * fetch->request.row_count;
}

uint64_t fetch_own_bytes(const struct fetch *fetch)
{
    return fetch->own_bytes;
}

bool fetch_had_misses(const struct fetch *fetch)
{
    return fetch->had_misses;
}

uint64_t fetch_misses(const struct fetch *fetch)
{
    return fetch->misses;
}

Gpufeed__Delay fetch_delay(const struct fetch *fetch)
{
    if (!fetch->had_misses && !fetch->has_waited) {
        return GPUFEED__DELAY__MAKING;
    }
    return fetch->decoding_nanoseconds > fetch->reading_nanoseconds ? GPUFEED__DELAY__DECODING
                                                                    : GPUFEED__DELAY__READING;
}

bool fetch_was_alone(const struct fetch *fetch)
{
    return fetch->began_alone && fetch->waves_if_alone == fetch->intake->waves_submitted;
}

struct progress fetch_progress(const struct fetch *fetch)
{
    const struct fetch_request *request = &fetch->request;
    struct progress progress = {"reading", request->columns[0]->dataset->name, "samples",
                                .total = request->row_count};
    for (size_t index = 0; index < request->column_count; index++) {
        if (unpack_progress(request->columns[index], &progress)) {
            return progress;
        }
    }
    for (size_t index = 0; index < fetch->sample_count; index++) {
        progress.done += fetch->samples[index].whereabouts != SAMPLE_MISSING;
    }
    progress.done /= MAX(request->column_count, 1);
    return progress;
}

void fetch_destroy(struct fetch *fetch)
{
    if (!fetch) {
        return;
    }
    struct wave *wave = NULL;
    struct wave *following = NULL;
    DL_FOREACH_SAFE(fetch->kept, wave, following) {
        wave_destroy(wave);
    }
    for (size_t index = 0; index < fetch->request.column_count; index++) {
        visit_end(column_base(fetch->request.columns[index]), fetch->ticket);
    }
    free(fetch);
}
