/* Decides, for each of a fetch's samples, where it is to come from and what is to be kept. */
#include "daemon/cache/eviction.h"
#include "daemon/cache/windows.h"
#include "daemon/feed/fetching.h"
#include "daemon/feed/overflow.h"
#include "daemon/feed/unpack.h"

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
    if (load->keeps && !load->compresses && device_is_host(load->holder)) {
        const struct region *region = column->replicas[load->holder->index].region;
        load->held_within = region_segment(region, load->held, load->held_bytes);
    }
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
    load.compresses = column->replicas[device->index].is_compressed;
    choose_origin(&load);
    /* Compressing is too much work to do on the off chance. */
    load.tries_device = column_takes_copies(column, device) &&
                        (!load.compresses || column_has_room(column, device, chunk));
    load.tries_host = !device_is_host(device) && load.holder != device->host &&
                      column_takes_copies(column, device->host);
    load.tries_spool = course == COURSE_SPOOL ? column->spool : NULL;
    if (fetch_add_load(fetch, &load)) {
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
    uint64_t under_way = MIN(intake_width(fetch->intake) * fetch_wave_bytes(fetch),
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
    if (fetch_find(fetch, column, row, 1, device, sample)) {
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
        fetch_find(fetch, column, row, 1, device->host, sample);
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
    if (fetch_find(fetch, base, start, windows->window, device, sample)) {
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
    if (is_settled && !fetch_find(fetch, base, start, windows->window, device->host, sample)) {
        begin_load(fetch,
                   (struct load){base, start, windows->window, .is_apart = true, .is_window = true},
                   COURSE_PASS);
    }
    return is_settled || sample->whereabouts;
}

/* Seeks the sample at the cursor. Returns how many samples that has dealt with. */
static size_t seek(struct fetch *fetch, struct column *column, size_t place)
{
    const uint64_t *rows = fetch->request.rows + place;
    struct sample *sample = &fetch->samples[fetch->cursor];
    if (sample->whereabouts || (column->windows ? seek_window(fetch, column->windows, *rows, sample)
                                                : seek_sample(fetch, column, *rows, sample))) {
        return 1;
    }
    fetch->put_some_off = true;
    /* The rows that follow in its chunk would wait for the same thing. */
    return column->windows ? 1
                           : column_count_in_chunk(column, *rows / column->chunk_rows, rows,
                                                   fetch->request.row_count - place);
}

void fetch_sweep(struct fetch *fetch)
{
    const struct fetch_request *request = &fetch->request;
    if (!request->row_count) {
        return;
    }
    size_t waves_max = intake_width(fetch->intake);
    size_t column = fetch->cursor / request->row_count;
    size_t place = fetch->cursor % request->row_count;
    while (fetch->cursor < fetch->sample_count && fetch->waves_under_way < waves_max) {
        const size_t count = seek(fetch, request->columns[column], place);
        fetch->cursor += count;
        place += count;
        if (place == request->row_count) {
            place = 0;
            column++;
        }
    }
    if (fetch->cursor == fetch->sample_count) {
        fetch_send_wave(fetch);
    }
}
