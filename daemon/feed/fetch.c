#include "daemon/feed/fetch.h"

#include "base/memory.h"
#include "daemon/cache/eviction.h"
#include "daemon/cache/windows.h"
#include "daemon/feed/overflow.h"
#include "daemon/feed/unpack.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#define WAVE_BYTES_MAX (4 * MIB)

enum prospect {
    PROSPECT_UNKNOWN,
    PROSPECT_NONE,
    PROSPECT_OF_ROOM,
};

/*
 * A fetch sweeps over its samples. Each is found in a cache, or given a load, or put off because
 * its chunk, or room for it, is on its way. Sweeps repeat until none is put off.
 */
struct fetch {
    struct fetch_request request;
    struct intake *intake;
    bool cancelled;
    uint64_t ticket;         /* of its visits */
    uint64_t waves_if_alone; /* what the intake's count would be if nobody else had any */
    bool began_alone;
    bool had_misses;
    bool has_waited; /* for what others load */
    uint64_t misses;
    uint64_t reading_nanoseconds;
    uint64_t decoding_nanoseconds;

    size_t cursor; /* among the samples */
    bool put_some_off;
    bool loaded_some;
    enum prospect prospects[2]; /* in this sweep: on a GPU, and on the host */
    uint64_t room_at_best;      /* on the request's device, if idle datasets went */
    struct wave *filling;
    size_t waves_under_way;
    struct wave *kept; /* their loads hold samples or errors */
    uint64_t own_bytes;
    struct watcher watcher;

    struct error error; /* of samples that failed before they had a load */
    size_t sample_count;
    struct sample samples[]; /* column by column */
};

static void advance(struct fetch *fetch);

/* ---- Finding ---- */

static uint64_t offset_in_chunk(const struct column *column, uint64_t chunk, uint64_t row)
{
    return (row - chunk * column->chunk_rows) * column->row_bytes;
}

/* `rows` is 1, or a window's, which may lie in several chunks. */
static bool find(const struct fetch *fetch, const struct column *column, uint64_t row,
                 uint64_t rows, const struct device *device, struct sample *sample)
{
    uint64_t chunk = row / column->chunk_rows;
    const uint8_t *address = column_find(column, device, chunk);
    for (uint64_t next = chunk + 1; address && next * column->chunk_rows < row + rows; next++) {
        address = column_find(column, device, next) ? address : NULL;
    }
    if (!address) {
        return false;
    }
    sample->address = address + offset_in_chunk(column, chunk, row);
    sample->bytes = rows * column->row_bytes;
    if (!column->is_dense) {
        sample->bytes = column->chunks[chunk].bytes;
        sample->picture = column->chunks[chunk].picture;
    }
    sample->whereabouts = device == fetch->request.device ? SAMPLE_ON_DEVICE : SAMPLE_ON_HOST;
    if (sample->whereabouts == SAMPLE_ON_HOST) {
        const struct region *region = column->replicas[device->index].region;
        sample->segment =
            region_segment(region, (uint64_t)(sample->address - region->base), sample->bytes);
    }
    return true;
}

/* ---- Loads that have ended ---- */

/* Rows of several files are not bad together. Which are must not depend on what was loaded at once.
 */
static void fail_samples(struct fetch *fetch, const struct load *load)
{
    const bool may_differ = load->rows > 1 && load->column->field->part_count &&
                            !fetch->request.is_by_chunk && load->error->code != ERROR_MEMORY;
    const struct sample outcome = may_differ ? (struct sample){.is_apart = true}
                                             : (struct sample){SAMPLE_FAILED, .error = load->error};
    size_t row_count = fetch->request.row_count;
    struct sample *samples = fetch->samples + load->sample / row_count * row_count;
    for (size_t index = 0; index < row_count; index++) {
        if (!samples[index].whereabouts &&
            fetch->request.rows[index] - load->first_row < load->rows) {
            samples[index] = outcome;
        }
    }
    fetch->put_some_off |= may_differ;
}

static enum whereabouts in_host_memory(const struct fetch *fetch)
{
    return device_is_host(fetch->request.device) ? SAMPLE_ON_DEVICE : SAMPLE_ON_HOST;
}

/* A load that keeps has only filled a cache. The window is sought again, and any error met then. */
static bool settle_window(struct fetch *fetch, struct load *load)
{
    struct sample *sample = &fetch->samples[load->sample];
    struct buffer *buffer = &load->payload.buffer;
    if (load->keeps) {
        sample->is_apart |= !load->placement.device && !load->is_spooled;
        buffer_destroy(buffer);
    } else if (load->error) {
        *sample = (struct sample){SAMPLE_FAILED, .error = load->error};
    } else {
        *sample =
            (struct sample){in_host_memory(fetch), .address = buffer->data, .bytes = buffer->size};
    }
    return !load->keeps;
}

/* Settles the samples that a load was made for. Returns whether they point into it. */
static bool settle(struct fetch *fetch, const struct load *load)
{
    const struct column *column = load->column;
    uint64_t row = fetch->request.rows[load->sample % fetch->request.row_count];
    struct sample *samples = &fetch->samples[load->sample];
    if (load->error) {
        fail_samples(fetch, load);
        return true;
    }
    if (load->placement.device) {
        find(fetch, column, row, 1, load->placement.device, samples);
        return false;
    }
    const struct buffer *buffer = &load->payload.buffer;
    if (!buffer->data) {
        /* It went to the spool, or straight from a lane to a place that eviction has taken since.
         */
        fetch->put_some_off = true;
        return false;
    }
    for (uint64_t index = 0; index < (load->keeps ? 1 : load->rows); index++) {
        samples[index] = (struct sample){
            .whereabouts = in_host_memory(fetch),
            .picture = load->payload.picture,
            .address = buffer->data + (row + index - load->first_row) * column->row_bytes,
            .bytes = column->is_dense ? column->row_bytes : buffer->size,
        };
    }
    return true;
}

static void wave_ended(struct wave *wave)
{
    struct fetch *fetch = wave->context;
    bool is_needed = false;
    fetch->reading_nanoseconds += wave->read_at - wave->admitted_at;
    fetch->decoding_nanoseconds += uv_hrtime() - wave->read_at;
    for (size_t index = 0; index < wave->load_count; index++) {
        struct load *load = &wave->loads[index];
        fetch->misses += load->bytes_read ? (load->keeps || load->is_window ? 1 : load->rows) : 0;
        is_needed |= load->is_window ? settle_window(fetch, load) : settle(fetch, load);
        fetch->own_bytes += load->payload.buffer.charged;
    }
    if (is_needed) {
        DL_APPEND(fetch->kept, wave);
    } else {
        wave_destroy(wave);
    }
    fetch->waves_under_way--;
    advance(fetch);
}

/* ---- Making loads ---- */

static void send_wave(struct fetch *fetch)
{
    if (fetch->filling) {
        fetch->waves_under_way++;
        fetch->loaded_some = true;
        fetch->had_misses = true;
        fetch->waves_if_alone++;
        intake_submit(fetch->intake, fetch->filling);
        fetch->filling = NULL;
    }
}

/* Rows that are asked for in their stored order are read together. */
static bool extend_last_load(struct fetch *fetch, const struct load *load)
{
    struct wave *wave = fetch->filling;
    struct load *last = wave ? &wave->loads[wave->load_count - 1] : NULL;
    if (!last || last->keeps || load->keeps || last->is_apart || load->is_apart ||
        last->column != load->column || last->holder != load->holder ||
        last->spool != load->spool || last->sample + last->rows != load->sample ||
        last->first_row + last->rows != load->first_row ||
        load->sample % fetch->request.row_count == 0 ||
        load->first_row % load->column->chunk_rows == 0) {
        return false;
    }
    last->rows++;
    last->held_bytes += load->held_bytes;
    wave->bytes += load->column->row_bytes;
    return true;
}

/*
 * Few enough that even a small fetch is shared out: rows among readers, and pictures among workers.
 * Those waves shrink toward the end, so that the workers finish together.
 */
static size_t wave_loads(const struct fetch *fetch, const struct column *column)
{
    size_t rows = fetch->request.row_count;
    if (column->is_dense) {
        return clamp(rows / ((size_t)2 * reader_threads(fetch->intake->reader)), 1, WAVE_LOADS_MAX);
    }
    /* A launch that indexes a wave takes as long as one for a single picture. */
    if (fetch->request.is_urgent && !device_is_host(fetch->request.device)) {
        return WAVE_LOADS_MAX;
    }
    return clamp((rows - fetch->cursor % rows) / intake_width(fetch->intake), 1, WAVE_LOADS_MAX);
}

static uint64_t wave_bytes(const struct fetch *fetch)
{
    return MIN(WAVE_BYTES_MAX, fetch->intake->host->ledger.budget / 64);
}

static bool add_load(struct fetch *fetch, const struct load *load)
{
    if (extend_last_load(fetch, load)) {
        return true;
    }
    if (fetch->filling && (fetch->filling->load_count >= wave_loads(fetch, load->column) ||
                           fetch->filling->bytes >= wave_bytes(fetch))) {
        send_wave(fetch);
    }
    if (!fetch->filling) {
        fetch->filling = allocate(1, sizeof *fetch->filling, &fetch->error);
        if (!fetch->filling) {
            return false;
        }
        fetch->filling->device = fetch->request.device;
        fetch->filling->is_urgent = fetch->request.is_urgent;
        fetch->filling->done = wave_ended;
        fetch->filling->context = fetch;
    }
    fetch->filling->loads[fetch->filling->load_count++] = *load;
    /* A row of a band takes all of it to decode. */
    bool is_band = load->column->is_banded && !load->holder && !load->spool;
    fetch->filling->bytes += MAX(load->rows, is_band ? load->column->chunk_rows : 0) *
                             column_stored_row_bytes(load->column);
    return true;
}

/* What is to be done about a chunk that the request's device lacks. */
enum course {
    COURSE_WAIT,     /* it is on its way, or room for it is */
    COURSE_USE_HOST, /* which has it */
    COURSE_KEEP,     /* load all of it into a cache */
    COURSE_SPOOL,    /* or into the spool */
    COURSE_PASS,     /* load only the rows that are wanted, for this once */
};

/* Takes the rows from the cache or the spool that has their chunk, if any does. */
static void choose_origin(struct load *load)
{
    const struct column *column = load->column;
    uint64_t chunk = load->first_row / column->chunk_rows;
    const uint64_t end = divide_up(load->first_row + load->rows, column->chunk_rows);
    if (end > chunk + 1) {
        while (chunk < end && column_spool_of(column, chunk)) {
            chunk++;
        }
        load->spool = chunk == end ? column->spool : NULL;
        return;
    }
    load->holder = column_holder(column, chunk);
    if (!load->holder) {
        load->spool = column_spool_of(column, chunk);
        return;
    }
    load->held =
        column_find(column, load->holder, chunk) + offset_in_chunk(column, chunk, load->first_row);
    load->held_bytes =
        column->is_dense ? load->rows * column->row_bytes : column->chunks[chunk].bytes;
    load->payload.picture = column->chunks[chunk].picture;
}

/* For the sample at the cursor. `load` has its column, and the rows that are wanted. */
static void begin_load(struct fetch *fetch, struct load load, enum course course)
{
    struct column *column = load.column;
    struct device *device = fetch->request.device;
    uint64_t chunk = load.first_row / column->chunk_rows;
    load.sample = fetch->cursor;
    load.keeps = course != COURSE_PASS;
    if (load.keeps) {
        load.first_row = chunk * column->chunk_rows;
        load.rows = column_rows_in(column, chunk);
    }
    choose_origin(&load);
    load.tries_device = column_takes_copies(column, device);
    load.tries_host = !device_is_host(device) && load.holder != device->host &&
                      column_takes_copies(column, device->host);
    load.tries_spool = course == COURSE_SPOOL ? column->spool : NULL;
    if (add_load(fetch, &load)) {
        column->chunks[chunk].loading |= load.keeps;
    } else {
        fetch->samples[fetch->cursor] = (struct sample){SAMPLE_FAILED, .error = &fetch->error};
    }
}

/* Arrays that are being unpacked were promised their room. */
static bool fits_in(const struct fetch *fetch, const struct column *column, uint64_t chunk,
                    const struct device *device)
{
    uint64_t promised = fetch->intake->cache->unpacking_bytes;
    return column_has_room(column, device, chunk) &&
           (!promised || promised + column->replicas[device->index].region->segment_bytes <=
                             ledger_room(&device->ledger, FOR_KEEPS));
}

/*
 * Has an idle dataset make way, if there is one. That begins while the waves under way still fit,
 * since a chunk that finds its room gone must be read again.
 */
static bool awaits_room(struct fetch *fetch, const struct column *column, uint64_t chunk,
                        struct device *device, bool fits)
{
    enum prospect *prospect = &fetch->prospects[device_is_host(device)];
    if (*prospect) {
        return *prospect == PROSPECT_OF_ROOM;
    }
    uint64_t under_way = MIN(intake_width(fetch->intake) * wave_bytes(fetch),
                             fetch->request.row_count * column_chunk_bytes(column, chunk));
    bool is_needless = fits && column_has_leeway(column, device, fetch->request.device, under_way);
    bool is_useless =
        !device_is_host(device) && column_cost(column, device, chunk) > fetch->room_at_best;
    if (is_needless || is_useless) {
        return false;
    }
    *prospect = evict_idle(fetch->intake->cache, device) ? PROSPECT_OF_ROOM : PROSPECT_NONE;
    return *prospect == PROSPECT_OF_ROOM;
}

/* Returns false to put the sample off. */
static bool seek_by_unpacking(struct fetch *fetch, struct column *column, struct sample *sample)
{
    const struct error *failure =
        unpack_demand(fetch->intake, column, fetch->request.device, fetch->ticket);
    if (failure) {
        *sample = (struct sample){SAMPLE_FAILED, .error = failure};
    }
    return failure != NULL;
}

static enum course choose_overflow(struct column *column, uint64_t chunk)
{
    if (!column->is_banded || column_spool_of(column, chunk) || column_holder(column, chunk)) {
        return COURSE_PASS;
    }
    enum overflow overflow = overflow_seek(column, chunk);
    if (overflow == OVERFLOW_IS_FULL) {
        return COURSE_PASS;
    }
    return overflow == OVERFLOW_HAS_ROOM ? COURSE_SPOOL : COURSE_WAIT;
}

static enum course choose_course(struct fetch *fetch, struct column *column, uint64_t chunk)
{
    struct device *device = fetch->request.device;
    struct device *host = device->host;
    bool caches = !fetch->request.glance || column->is_banded;
    bool for_device = caches && column_takes_copies(column, device);
    bool fits_device = for_device && fits_in(fetch, column, chunk, device);
    if (for_device && awaits_room(fetch, column, chunk, device, fits_device)) {
        return COURSE_WAIT;
    }
    if (!fits_device && column_find(column, host, chunk)) {
        return COURSE_USE_HOST;
    }
    bool for_host = !fits_device && caches && column_takes_copies(column, host);
    bool fits_host = for_host && fits_in(fetch, column, chunk, host);
    if (column->chunks[chunk].loading ||
        (for_host && awaits_room(fetch, column, chunk, host, fits_host))) {
        return COURSE_WAIT;
    }
    return fits_device || fits_host ? COURSE_KEEP : choose_overflow(column, chunk);
}

/* Returns false to put the sample off. */
static bool seek_sample(struct fetch *fetch, struct column *column, uint64_t row,
                        struct sample *sample)
{
    struct device *device = fetch->request.device;
    if (find(fetch, column, row, 1, device, sample)) {
        return true;
    }
    if (column->is_dense && !column->row_bytes) {
        sample->whereabouts = SAMPLE_ON_DEVICE;
        return true;
    }
    uint64_t chunk = row / column->chunk_rows;
    if (unpack_is_needed(column) && !column_holder(column, chunk)) {
        return seek_by_unpacking(fetch, column, sample);
    }
    enum course course = sample->is_apart ? COURSE_PASS : choose_course(fetch, column, chunk);
    if (course == COURSE_USE_HOST) {
        find(fetch, column, row, 1, device->host, sample);
    } else if (course != COURSE_WAIT) {
        begin_load(fetch, (struct load){column, row, 1, .is_apart = sample->is_apart}, course);
    }
    return course != COURSE_WAIT;
}

/* The same. Its chunks go into caches first, and it is read by itself if no one cache gets them. */
static bool seek_window(struct fetch *fetch, const struct windows *windows, uint64_t row,
                        struct sample *sample)
{
    struct column *base = windows->base;
    struct device *device = fetch->request.device;
    const uint64_t start = windows_start(windows, row);
    if (find(fetch, base, start, windows->window, device, sample)) {
        return true;
    }
    bool is_settled = true;
    const uint64_t end =
        sample->is_apart ? 0 : divide_up(start + windows->window, base->chunk_rows);
    for (uint64_t chunk = start / base->chunk_rows; chunk < end && !sample->whereabouts; chunk++) {
        enum course course =
            column_find(base, device, chunk) ? COURSE_PASS : choose_course(fetch, base, chunk);
        if (course == COURSE_KEEP || course == COURSE_SPOOL) {
            const struct load load = {base, chunk * base->chunk_rows, .is_window = true};
            begin_load(fetch, load, course);
        }
        is_settled &= course == COURSE_PASS || course == COURSE_USE_HOST;
    }
    if (is_settled && !find(fetch, base, start, windows->window, device->host, sample)) {
        begin_load(fetch,
                   (struct load){base, start, windows->window, .is_apart = true, .is_window = true},
                   COURSE_PASS);
    }
    return is_settled || sample->whereabouts;
}

/* ---- Sweeping ---- */

/* Goes on until the samples end or enough waves are under way. */
static void sweep(struct fetch *fetch)
{
    const struct fetch_request *request = &fetch->request;
    size_t waves_max = intake_width(fetch->intake);
    size_t column = fetch->cursor / request->row_count;
    size_t row = fetch->cursor % request->row_count;
    for (; fetch->cursor < fetch->sample_count && fetch->waves_under_way < waves_max;
         fetch->cursor++) {
        struct sample *sample = &fetch->samples[fetch->cursor];
        const struct windows *windows = request->columns[column]->windows;
        if (!sample->whereabouts &&
            !(windows ? seek_window(fetch, windows, request->rows[row], sample)
                      : seek_sample(fetch, request->columns[column], request->rows[row], sample))) {
            fetch->put_some_off = true;
        }
        if (++row == request->row_count) {
            row = 0;
            column++;
        }
    }
    if (fetch->cursor == fetch->sample_count) {
        send_wave(fetch);
    }
}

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
    advance(CONTAINER_OF(watcher, struct fetch, watcher));
}

static void advance(struct fetch *fetch)
{
    while (!fetch->cancelled) {
        sweep(fetch);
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
        send_wave(fetch);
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

void fetch_start(struct fetch *fetch)
{
    rewind_sweep(fetch);
    advance(fetch);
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

uint64_t fetch_missed_rows(const struct fetch *fetch)
{
    return MIN(fetch->misses, fetch->request.row_count);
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
