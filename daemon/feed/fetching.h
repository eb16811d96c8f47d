/* What the parts of a fetch share: fetch.c repeats sweeps, sweep.c makes one, and waves.c loads. */
#pragma once

#include "daemon/feed/fetch.h"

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

/* Sweeps on, and calls back once all is done. */
void fetch_advance(struct fetch *fetch);

/* Goes on until the samples end or enough waves are under way. */
void fetch_sweep(struct fetch *fetch);

/* Puts the load in the wave that is filling. On failure the fetch has the error. */
MUST_CHECK bool fetch_add_load(struct fetch *fetch, const struct load *load);
void fetch_send_wave(struct fetch *fetch);

/* What a wave takes before it is sent. */
uint64_t fetch_wave_bytes(const struct fetch *fetch);

static inline uint64_t offset_in_chunk(const struct column *column, uint64_t chunk, uint64_t row)
{
    return (row - chunk * column->chunk_rows) * column->row_bytes;
}

/* `rows` is 1, or a window's, which may lie in several chunks. */
static inline bool fetch_find(const struct fetch *fetch, const struct column *column, uint64_t row,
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
    sample->bytes = rows * column->row_bytes;
    if (column_is_framed(column, device, chunk)) {
        uint64_t frames = frames_in(&column->framing, (uint32_t)column->row_bytes);
        sample->address = address + row % column->chunk_rows * frames * sizeof(struct frame);
        sample->whereabouts = SAMPLE_FRAMED;
        return true;
    }
    sample->address = address + offset_in_chunk(column, chunk, row);
    if (!column->is_dense) {
        sample->bytes = column->chunks[chunk].bytes;
        sample->picture = column->chunks[chunk].picture;
    }
    sample->whereabouts = device == fetch->request.device ? SAMPLE_ON_DEVICE : SAMPLE_ON_HOST;
    if (sample->whereabouts == SAMPLE_ON_HOST) {
        const struct region *region = column->replicas[device->index].region;
        sample->segment = region_segment(region, sample->address, sample->bytes);
    }
    return true;
}
