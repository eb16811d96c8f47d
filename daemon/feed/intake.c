#include "daemon/feed/intake.h"

#include "base/memory.h"
#include "daemon/cache/packed.h"
#include "daemon/codecs/framing.h"
#include "daemon/feed/indexing.h"
#include "daemon/feed/overflow.h"
#include "daemon/formats/rows.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static const struct error out_of_memory = {ERROR_MEMORY, "out of memory"};

static void fail_load(struct load *load, const struct error *cause)
{
    buffer_destroy(&load->payload.buffer);
    load->placement = (struct placement){0};

    struct error *copy = malloc(sizeof *copy);
    if (copy) {
        *copy = *cause;
        dataset_blame(load->column, load->first_row + load->payload.sound_rows % load->rows, copy);
    }
    load->error = copy ? copy : &out_of_memory;
}

void wave_destroy(struct wave *wave)
{
    for (struct load *load = wave->loads; load < wave->loads + wave->load_count; load++) {
        buffer_destroy(&load->payload.buffer);
        if (load->error != &out_of_memory) {
            free((void *)load->error);
        }
    }
    free(wave);
}

/* ---- On a reader's thread ---- */

/* Reads wait here until there are enough to make at once. */
struct read_list {
    struct reader *reader;
    unsigned thread;
    struct read reads[READS_MAX];
    struct load *loads[READS_MAX];
    struct extent extents[READS_MAX];
    uint64_t sound_rows[READS_MAX]; /* of its load, before it */
    char *paths[READS_MAX];         /* NULL where a read shares the last one's */
    size_t count;
};

static void make_reads(struct read_list *list)
{
    reader_read(list->reader, list->thread, list->reads, list->count);
    for (size_t index = 0; index < list->count; index++) {
        struct load *load = list->loads[index];
        struct error error;
        if (read_check(&list->reads[index], &error)) {
            load->bytes_read += list->reads[index].bytes;
        } else if (!load->error) {
            piece_blame(load->column->dataset->catalog, &list->extents[index], &error);
            load->payload.sound_rows = list->sound_rows[index];
            fail_load(load, &error);
        }
        free(list->paths[index]);
    }
    list->count = 0;
}

/* A record is read for each of its members, and what one GPU compresses, another reads anew. */
static bool may_be_read_again(const struct load *load)
{
    const struct field *field = load->column->field;
    const size_t gpus = load->column->devices->count - 1;
    return !load->keeps || (load->compresses && gpus > 1) ||
           encoding_has(&(field->part_count ? field->parts : field)->encoding, codec_member);
}

/* The load may have failed when this returns. */
static bool list_read(struct read_list *list, struct load *load, const struct extent *extent,
                      uint8_t *target, struct error *error)
{
    const struct catalog *catalog = load->column->dataset->catalog;
    const size_t index = list->count;
    const bool shares_path = index && list->extents[index - 1].file == extent->file &&
                             list->loads[index - 1]->column->dataset->catalog == catalog;
    const bool needs_path = !shares_path && extent->file < catalog->file_count;
    list->paths[index] = needs_path ? catalog_path(catalog, extent->file, error) : NULL;
    if (needs_path && !list->paths[index]) {
        return false;
    }
    const char *path = shares_path ? list->reads[index - 1].path : list->paths[index];
    list->reads[index] = load->spool ? (struct read){.spool = load->spool->descriptor,
                                                     .offset = extent->offset,
                                                     .bytes = extent->bytes}
                                     : extent_read(catalog, extent, path);
    list->reads[index].target = target;
    list->reads[index].is_for_cache = !may_be_read_again(load);
    list->extents[index] = *extent;
    list->loads[index] = load;
    if (++list->count == READS_MAX) {
        make_reads(list);
    }
    return true;
}

/* Rows that need no decoding are read straight into the host's cache. NULL if these are not. */
static uint8_t *place_at_once(struct load *load, struct device *device)
{
    const struct column *column = load->column;
    if (!device_is_host(device) || !load->keeps || !load->tries_device ||
        !rows_are_plain(column->field, load->first_row, load->rows)) {
        return NULL;
    }
    struct region *region = column->replicas[device->index].region;
    const uint64_t offset = column_dense_offset(column, load->first_row / column->chunk_rows);
    const uint64_t bytes = load->rows * column->row_bytes;
    struct error no_room;
    if (!region_back(region, offset, bytes, &no_room)) {
        return NULL;
    }
    region_touch(region, offset, bytes);
    load->placement = (struct placement){device, .offset = offset};
    load->payload.buffer.size = bytes;
    return region->base + offset;
}

static bool list_reads(struct read_list *list, struct load *load, struct device *device,
                       struct error *error)
{
    struct ledger *ledger = &device->host->ledger;
    const struct column *column = load->column;
    struct buffer *buffer = &load->payload.buffer;
    struct extent extent = {FILE_STASH, .offset = load->first_row * column->row_bytes,
                            .bytes = load->rows * column->row_bytes};
    if (load->spool) {
        list->sound_rows[list->count] = 0;
        return buffer_create(buffer, ledger, extent.bytes, error) &&
               list_read(list, load, &extent, buffer->data, error);
    }
    if (column_is_packed(column)) {
        return packed_read(column, load->first_row, buffer, error);
    }
    struct pieces pieces = {column->dataset->catalog, column->field, load->first_row,
                            .end = load->first_row + load->rows};
    uint8_t *place = place_at_once(load, device);
    bool is_sound = place || buffer_create(buffer, ledger, pieces_bytes(pieces), error);
    for (uint64_t done = 0; is_sound && !load->error && pieces_next(&pieces, &extent);
         done += extent.bytes) {
        list->sound_rows[list->count] = pieces.row - pieces.stretch.rows - load->first_row;
        is_sound = list_read(list, load, &extent, (place ? place : buffer->data) + done, error);
    }
    return is_sound;
}

static void read_wave(struct task *task, unsigned thread)
{
    struct wave *wave = CONTAINER_OF(task, struct wave, task);
    struct read_list list = {.reader = wave->intake->reader, .thread = thread};
    struct error error;
    for (struct load *load = wave->loads; load < wave->loads + wave->load_count; load++) {
        if (load->holder || list_reads(&list, load, wave->device, &error)) {
            continue;
        }
        /* Some may be into the buffer that is about to go. */
        make_reads(&list);
        if (!load->error) {
            fail_load(load, &error);
        }
    }
    make_reads(&list);
}

/* ---- On a worker ---- */

/* Leaves the load's rows in its buffer, in their cached form, unless they can be had in place. */
static bool decode(struct load *load, struct device *device, struct error *error)
{
    const struct column *column = load->column;
    struct buffer *buffer = &load->payload.buffer;
    struct device *holder = load->holder;
    load->payload.rows = load->rows;
    if (load->held_within) {
        segment_pin(load->held_within, device);
        buffer->size = load->held_bytes;
        return true;
    }
    if (holder) {
        return buffer_create(buffer, &device->host->ledger, load->held_bytes, error) &&
               holder->operations->copy(holder, buffer->data, load->held, load->held_bytes,
                                        error) &&
               holder->operations->wait(holder, error);
    }
    if (column_is_packed(column)) {
        return packed_decode(column, &load->payload, error);
    }
    return load->spool || rows_decode(column->dataset->catalog, column->field, load->first_row,
                                      &load->payload, error);
}

/* If the folder is full after all, the rows are only used this once. */
static void store_in_spool(struct load *load)
{
    const struct buffer *buffer = &load->payload.buffer;
    struct error ignored;
    load->is_spooled = spool_write(load->tries_spool, load->first_row * load->column->row_bytes,
                                   buffer->data, buffer->size, &ignored);
}

static bool store_compressed(struct load *load, struct arrival arrival, struct device *device,
                             struct error *error)
{
    const struct column *column = load->column;
    struct buffer framed = {0};
    if (!framing_compress(&column->framing, &load->payload.buffer, (uint32_t)column->row_bytes,
                          &framed, error)) {
        return false;
    }
    if (framed.data) {
        arrival.address = framed.data;
        arrival.bytes = framed.size;
        arrival.is_framed = true;
    }
    bool queued = column_store(column, &arrival, device, &load->placement, error);
    bool stored = device_finish(device, queued, error);
    buffer_destroy(&framed);
    return stored;
}

static bool store(struct load *load, struct device *device, struct copies *copies,
                  struct error *error)
{
    const struct column *column = load->column;
    struct device *host = device->host;
    const uint8_t *made = load->indexed ? load->indexed : load->payload.buffer.data;
    const struct arrival arrival = {
        .chunk = load->first_row / column->chunk_rows,
        .address = load->held_within ? load->held : made,
        .bytes = load->payload.buffer.size,
        .device = host,
        .copies = load->indexed ? copies : NULL,
    };
    if (load->tries_device &&
        !(load->compresses ? store_compressed(load, arrival, device, error)
                           : column_store(column, &arrival, device, &load->placement, error))) {
        return false;
    }
    bool may_overflow = !load->placement.device && load->tries_host;
    if (may_overflow && !column_store(column, &arrival, host, &load->placement, error)) {
        return false;
    }
    if (!load->placement.device && load->tries_spool) {
        store_in_spool(load);
    }
    return true;
}

/* What no cache takes must outlive the lane. */
static bool keep_indexed(struct load *load, struct ledger *ledger, struct error *error)
{
    struct buffer *buffer = &load->payload.buffer;
    if (!buffer_create(buffer, ledger, buffer->size, error)) {
        return false;
    }
    memcpy(buffer->data, load->indexed, buffer->size);
    return true;
}

static void finish_load(struct load *load, struct device *device, struct copies *copies)
{
    struct error error;
    bool finished = (load->indexed || decode(load, device, &error)) &&
                    (!load->keeps || store(load, device, copies, &error)) &&
                    (!load->indexed || load->placement.device ||
                     keep_indexed(load, &device->host->ledger, &error));
    if (!finished) {
        fail_load(load, &error);
    }
}

/* Those that the GPU was given, or the others. */
static void finish_loads(struct wave *wave, struct indexing *indexing, bool were_given)
{
    for (size_t index = 0; index < wave->load_count; index++) {
        struct load *load = &wave->loads[index];
        if (!load->error && !load->placement.device &&
            (indexing->jobs[index] != NULL) == were_given) {
            finish_load(load, wave->device, &indexing->copies);
        }
    }
}

static void decode_wave(struct task *task, unsigned thread)
{
    struct wave *wave = CONTAINER_OF(task, struct wave, task);
    struct indexing indexing;
    struct error error;
    bool is_sound = indexing_begin(&indexing, wave, thread, &error);
    if (is_sound) {
        finish_loads(wave, &indexing, false);
        is_sound = indexing_collect(&indexing, wave, &error);
    }
    if (is_sound) {
        finish_loads(wave, &indexing, true);
        is_sound = copies_queue(&indexing.copies, wave->device, &error);
    }
    struct error later;
    is_sound = indexing_end(&indexing, wave, is_sound ? &error : &later) && is_sound;
    for (size_t index = 0; !is_sound && index < wave->load_count; index++) {
        if (!wave->loads[index].error) {
            fail_load(&wave->loads[index], &error);
        }
    }
}

/* ---- On the loop ---- */

static void record(struct load *load)
{
    struct column *column = load->column;
    uint64_t chunk = load->first_row / column->chunk_rows;
    column->dataset->bytes_read += load->bytes_read;
    column->dataset->indexed_on_gpu += load->indexed != NULL;
    if (load->keeps) {
        column->chunks[chunk].loading = false;
    }
    if (load->tries_spool && !load->is_spooled && !load->placement.device && !load->error) {
        overflow_give_up(column, "the cache folder cannot be written to");
    }
    if (load->placement.device && column_record(column, chunk, load->placement,
                                                load->payload.buffer.size, load->payload.picture)) {
        buffer_destroy(&load->payload.buffer);
    } else {
        load->placement = (struct placement){0};
    }
    load->is_spooled = load->is_spooled && !load->error && load->tries_spool == column->spool &&
                       column_record_spooled(column, chunk);
    if (load->is_spooled) {
        buffer_destroy(&load->payload.buffer);
    }
}

static void admit(struct intake *intake);

static void wave_decoded(struct task *task)
{
    struct wave *wave = CONTAINER_OF(task, struct wave, task);
    struct intake *intake = wave->intake;
    intake->waves_under_way--;
    intake->bytes_under_way -= wave->bytes;
    for (size_t index = 0; index < wave->load_count; index++) {
        record(&wave->loads[index]);
    }
    admit(intake);
    wave->done(wave);
    cache_wake(intake->cache);
}

static void wave_read(struct task *task)
{
    struct wave *wave = CONTAINER_OF(task, struct wave, task);
    wave->read_at = uv_hrtime();
    wave->task = (struct task){.run = decode_wave, .done = wave_decoded};
    /* Behind the batches that warm loaders are waiting for. */
    pool_submit_behind(wave->intake->host->pool, &wave->task);
}

size_t intake_width(const struct intake *intake)
{
    return (size_t)2 * MAX(pool_threads(intake->host->pool), reader_threads(intake->reader));
}

static bool has_room_for(const struct intake *intake, const struct wave *wave)
{
    return !intake->waves_under_way ||
           (intake->waves_under_way < intake_width(intake) &&
            intake->bytes_under_way + wave->bytes <= intake->host->ledger.budget / 16);
}

static void admit(struct intake *intake)
{
    while (intake->waiting && has_room_for(intake, intake->waiting)) {
        struct wave *wave = intake->waiting;
        DL_DELETE(intake->waiting, wave);
        intake->waves_under_way++;
        intake->bytes_under_way += wave->bytes;
        wave->admitted_at = uv_hrtime();
        wave->task = (struct task){.run = read_wave, .done = wave_read};
        reader_submit(intake->reader, &wave->task);
    }
}

void intake_submit(struct intake *intake, struct wave *wave)
{
    wave->intake = intake;
    intake->waves_submitted++;
    DL_APPEND(intake->waiting, wave);
    admit(intake);
}
