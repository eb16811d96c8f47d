/* Gathers a fetch's loads into waves, and settles their samples when they have ended. */
#include "base/memory.h"
#include "daemon/feed/fetching.h"

#include <utlist.h>

#define WAVE_BYTES_MAX (4 * MIB)

/* ---- Loads that have ended ---- */

/* Rows of several files are tried again apart, so that one file's fault is not the others'. */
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
        fetch_find(fetch, column, row, 1, load->placement.device, samples);
        return false;
    }
    const struct buffer *buffer = &load->payload.buffer;
    if (!buffer->data) {
        /*
         * It went to the spool, or straight from a file, a lane or the host's cache to a place that
         * is not to be had any more.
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
    fetch_advance(fetch);
}

/* ---- Making loads ---- */

void fetch_send_wave(struct fetch *fetch)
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

uint64_t fetch_wave_bytes(const struct fetch *fetch)
{
    return MIN(WAVE_BYTES_MAX, fetch->intake->host->ledger.budget / 64);
}

bool fetch_add_load(struct fetch *fetch, const struct load *load)
{
    if (extend_last_load(fetch, load)) {
        return true;
    }
    if (fetch->filling && (fetch->filling->load_count >= wave_loads(fetch, load->column) ||
                           fetch->filling->bytes >= fetch_wave_bytes(fetch))) {
        fetch_send_wave(fetch);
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
