#include "daemon/feed/intake.h"

#include "base/memory.h"
#include "daemon/feed/indexing.h"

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
        dataset_blame(load->column, load->first_row, copy);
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

struct read_list {
    struct read reads[READS_MAX];
    struct load *loads[READS_MAX];
    char *paths[READS_MAX]; /* NULL where a read shares the last one's */
    size_t count;
    const struct catalog_file *last_file;
};

static bool list_spool_read(struct read_list *list, struct load *load, struct ledger *ledger,
                            struct error *error)
{
    const uint64_t row_bytes = load->column->row_bytes;
    if (!buffer_create(&load->payload.buffer, ledger, load->rows * row_bytes, error)) {
        return false;
    }
    list->reads[list->count] = (struct read){
        .spool = load->spool->descriptor,
        .offset = load->first_row * row_bytes,
        .bytes = load->rows * row_bytes,
        .target = load->payload.buffer.data,
    };
    list->loads[list->count++] = load;
    list->last_file = NULL;
    return true;
}

static bool list_read(struct read_list *list, struct load *load, struct ledger *ledger,
                      struct error *error)
{
    if (load->spool) {
        return list_spool_read(list, load, ledger, error);
    }
    const struct catalog *catalog = load->column->dataset->catalog;
    struct extent extent =
        catalog_locate(catalog, load->column->field, load->first_row, load->rows);
    if (!buffer_create(&load->payload.buffer, ledger, extent.bytes, error)) {
        return false;
    }
    const struct catalog_file *file = &catalog->files[extent.file];
    size_t index = list->count;
    bool shares_path = list->last_file && file == list->last_file;
    list->paths[index] = shares_path ? NULL : catalog_path(catalog, extent.file, error);
    if (!shares_path && !list->paths[index]) {
        return false;
    }
    list->reads[index] = (struct read){
        .path = shares_path ? list->reads[index - 1].path : list->paths[index],
        .offset = extent.offset,
        .bytes = extent.bytes,
        .target = load->payload.buffer.data,
        .file_size = file->size,
        .file_stamp = file->stamp,
        .stamp_has_inode = catalog->stamps_have_inodes,
    };
    list->loads[index] = load;
    list->last_file = file;
    list->count++;
    return true;
}

static void read_wave(struct task *task, unsigned thread)
{
    struct wave *wave = CONTAINER_OF(task, struct wave, task);
    struct read_list list = {.count = 0};
    struct error error;
    for (struct load *load = wave->loads; load < wave->loads + wave->load_count; load++) {
        if (load_is_in_a_file(load) &&
            !list_read(&list, load, &wave->intake->host->ledger, &error)) {
            fail_load(load, &error);
        }
    }

    reader_read(wave->intake->reader, thread, list.reads, list.count);

    for (size_t index = 0; index < list.count; index++) {
        if (read_check(&list.reads[index], &error)) {
            list.loads[index]->bytes_read = list.reads[index].bytes;
        } else {
            fail_load(list.loads[index], &error);
        }
        free(list.paths[index]);
    }
}

/* ---- On a worker ---- */

/* Leaves the load's rows in its buffer, in their cached form. */
static bool decode(struct load *load, struct device *host, struct error *error)
{
    const struct column *column = load->column;
    struct buffer *buffer = &load->payload.buffer;
    load->payload.rows = load->rows;
    if (load_is_in_a_file(load)) {
        return load->spool || encoding_decode(&column->field->encoding, &load->payload, error);
    }

    struct device *device = load->holder;
    const uint8_t *source = load->held;
    uint64_t bytes = load->held_bytes;
    if (!device) {
        device = host;
        source = (const uint8_t *)column->field->values + load->first_row * column->row_bytes;
        bytes = load->rows * column->row_bytes;
    }
    return buffer_create(buffer, &host->ledger, bytes, error) &&
           device->operations->copy(device, buffer->data, source, bytes, error) &&
           device->operations->wait(device, error);
}

static bool store(struct load *load, struct device *device, struct copies *copies,
                  struct error *error)
{
    const struct column *column = load->column;
    struct device *host = device->host;
    const struct arrival arrival = {
        .chunk = load->first_row / column->chunk_rows,
        .address = load->indexed ? load->indexed : load->payload.buffer.data,
        .bytes = load->payload.buffer.size,
        .device = host,
        .copies = load->indexed ? copies : NULL,
    };
    if (load->tries_device && !column_store(column, &arrival, device, &load->placement, error)) {
        return false;
    }
    bool may_overflow = !load->placement.device && load->tries_host;
    return !may_overflow || column_store(column, &arrival, host, &load->placement, error);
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
    bool finished = (load->indexed || decode(load, device->host, &error)) &&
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
        if (!wave->loads[index].error && (indexing->jobs[index] != NULL) == were_given) {
            finish_load(&wave->loads[index], wave->device, &indexing->copies);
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
    if (load->placement.device && column_record(column, chunk, load->placement,
                                                load->payload.buffer.size, load->payload.picture)) {
        buffer_destroy(&load->payload.buffer);
    } else {
        load->placement = (struct placement){0};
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
