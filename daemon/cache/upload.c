#include "daemon/cache/upload.h"

#include "base/memory.h"
#include "daemon/cache/description.h"
#include "daemon/cache/digest.h"
#include "daemon/cache/eviction.h"
#include "daemon/cache/record.h"
#include "kernels/mix.h"

#include <stdlib.h>
#include <utlist.h>

/* A publisher that has been still for longer no longer keeps others of its name waiting. */
#define PATIENCE_NANOSECONDS UINT64_C(5000000000)

enum {
    /* Only a piece that is less than this share of the budget has a spare place. */
    SPARE_SHARE = 128
};

struct upload {
    struct cache *cache;
    upload_callback *callback; /* NULL once the upload is destroyed */
    void *context;

    /* No cache knows the dataset yet, so the task may write to its tables. */
    struct dataset *dataset;
    struct dataset *rival; /* what the name already holds, if the upload is only compared to it */
    bool replace;
    struct device *device;
    struct device *window_device;
    struct segment *window;
    uint64_t spare_offset;
    const uint8_t *piece;

    size_t field;
    uint64_t row;
    uint64_t digest;

    /* A piece is digested and stored at the same time. */
    struct task task;
    struct task storing;
    unsigned tasks_under_way;
    uint64_t active_at;
    struct error error;
    struct error storing_error;
    struct upload *prev;
    struct upload *next;
};

/* ---- Pieces ---- */

static void make_window(struct task *task, unsigned thread)
{
    struct upload *upload = CONTAINER_OF(task, struct upload, task);
    struct device *device = upload->window_device;
    const uint64_t bytes = digest_piece_bytes_max(upload->dataset);
    /* A GPU fills its window in no time. */
    if (device_is_host(device) && bytes < device->ledger.budget / SPARE_SHARE) {
        upload->spare_offset = round_up(bytes, device->granularity);
    }
    upload->window = digest_create_window(device, upload->spare_offset + bytes, &upload->error);
}

/* There was room when it began, so a cache or another process took it, or segments rounded it. */
static bool run_out_of_room(const struct upload *upload, uint64_t chunk, struct error *error)
{
    const struct column *column = &upload->dataset->columns[upload->field];
    uint64_t left = (column->field->rows - chunk * column->chunk_rows) * column->row_bytes;
    struct device *device = column->field->is_hidden ? upload->device->host : upload->device;
    ledger_note_refusal(&device->ledger, left);
    ledger_note_refusal(&device->host->ledger, column_chunk_bytes(column, chunk));

    if (uv_hrtime() < device->host->full_until) {
        return fail(error, ERROR_MEMORY,
                    "the system refused the daemon memory for field '%s'; its log says why",
                    column->field->name);
    }
    bool is_card_full = uv_hrtime() < device->full_until;
    return fail(error, ERROR_MEMORY,
                "the cache ran out of room at field '%s'%s; published data must fit, so start the "
                "daemon with a larger %s",
                column->field->name, is_card_full ? ", as other processes fill the GPU" : "",
                (is_card_full ? device->host : device)->ledger.option);
}

static bool store_rows(struct upload *upload, struct column *column, uint64_t rows,
                       struct error *error)
{
    struct device *host = upload->device->host;
    struct device *device = column->field->is_hidden ? host : upload->device;
    for (uint64_t row = 0; column->row_bytes && row < rows; row += column->chunk_rows) {
        uint64_t chunk = (upload->row + row) / column->chunk_rows;
        const struct arrival arrival = {
            .chunk = chunk,
            .address = upload->piece + row * column->row_bytes,
            .bytes = column_chunk_bytes(column, chunk),
            .device = upload->window_device,
        };
        struct placement placement = {0};
        if (!column_store(column, &arrival, device, &placement, error) ||
            (!placement.device && !column_store(column, &arrival, host, &placement, error))) {
            return false;
        }
        if (!placement.device) {
            return run_out_of_room(upload, chunk, error);
        }
        column_record(column, chunk, placement, arrival.bytes, (struct picture){0});
    }
    return true;
}

static uint64_t rows_in_piece(const struct upload *upload)
{
    return digest_piece_rows(&upload->dataset->columns[upload->field], upload->row);
}

static void store_piece(struct task *task, unsigned thread)
{
    struct upload *upload = CONTAINER_OF(task, struct upload, storing);
    struct error error;
    bool queued =
        store_rows(upload, &upload->dataset->columns[upload->field], rows_in_piece(upload), &error);
    if (!device_finish(upload->device, queued, &error)) {
        upload->storing_error = error;
    }
}

static void sum_piece(struct task *task, unsigned thread)
{
    struct upload *upload = CONTAINER_OF(task, struct upload, task);
    uint64_t bytes = rows_in_piece(upload) * upload->dataset->columns[upload->field].row_bytes;
    struct error error;
    bool queued = digest_piece(upload->window, upload->piece, bytes, &upload->digest, &error);
    if (!device_finish(upload->window_device, queued, &error)) {
        upload->error = error;
    }
}

static void pass_piece(struct upload *upload)
{
    upload->row += rows_in_piece(upload);
    if (upload->row == upload->dataset->columns[upload->field].field->rows) {
        upload->field++;
        upload->row = 0;
    }
    /* One that is packed has no pieces. */
    upload->field +=
        !upload_is_complete(upload) && !upload->dataset->columns[upload->field].is_dense;
}

/* ---- Steps ---- */

static void free_window(struct task *task, unsigned thread)
{
    segment_destroy(CONTAINER_OF(task, struct upload, task)->window);
}

static void free_upload(struct task *task)
{
    free(CONTAINER_OF(task, struct upload, task));
}

static void dispose(struct upload *upload)
{
    cache_discard(upload->cache, upload->dataset);
    dataset_release(upload->rival);
    upload->task = (struct task){.run = free_window, .done = free_upload};
    pool_submit(upload->cache->errands, &upload->task);
}

static void end_step(struct upload *upload)
{
    upload->active_at = uv_hrtime();
    if (upload->callback) {
        upload->callback(upload->context, upload->error.code ? &upload->error : NULL);
    } else {
        dispose(upload);
    }
}

static void window_made(struct task *task)
{
    struct upload *upload = CONTAINER_OF(task, struct upload, task);
    upload->tasks_under_way--;
    end_step(upload);
}

static void end_part_of_piece(struct upload *upload)
{
    if (--upload->tasks_under_way) {
        return;
    }
    if (upload->storing_error.code) {
        upload->error = upload->storing_error;
    }
    pass_piece(upload);
    end_step(upload);
}

static void piece_summed(struct task *task)
{
    end_part_of_piece(CONTAINER_OF(task, struct upload, task));
}

static void piece_stored(struct task *task)
{
    end_part_of_piece(CONTAINER_OF(task, struct upload, storing));
}

static void begin_task(struct upload *upload, struct task *task, struct task work)
{
    upload->tasks_under_way++;
    *task = work;
    pool_submit(upload->cache->errands, task);
}

void upload_take_piece(struct upload *upload, bool is_in_spare)
{
    upload->piece = upload->window->address + (is_in_spare ? upload->spare_offset : 0);
    ledger_prolong(&upload->device->ledger);
    ledger_prolong(&upload->device->host->ledger);
    if (upload_stores(upload)) {
        begin_task(upload, &upload->storing,
                   (struct task){.run = store_piece, .done = piece_stored});
    }
    begin_task(upload, &upload->task, (struct task){.run = sum_piece, .done = piece_summed});
}

void upload_destroy(struct upload *upload)
{
    if (!upload) {
        return;
    }
    DL_DELETE(upload->cache->uploads, upload);
    upload->callback = NULL;
    if (!upload->tasks_under_way) {
        dispose(upload);
    }
}

/* ---- Admission ---- */

static struct dataset *describe(struct cache *cache, const Gpufeed__Publish *request,
                                const struct identity *publisher, struct error *error)
{
    struct catalog *catalog = description_begin(request, true, error);
    for (size_t index = 0; catalog && index < request->n_fields; index++) {
        const Gpufeed__Field *field = request->fields[index];
        bool has_own_rows = field->role == GPUFEED__FIELD__ROLE__HIDDEN && field->rows;
        if (!description_add_field(catalog, field, has_own_rows ? field->rows : request->length,
                                   error)) {
            catalog_destroy(catalog);
            return NULL;
        }
    }
    return catalog ? description_publish(cache, catalog, request, publisher, error) : NULL;
}

static bool refuse_as_taken(const char *name, struct error *error)
{
    return fail(error, ERROR_EXISTS,
                "'%s' is already published with other content; choose another name or pass "
                "replace=True",
                name);
}

/* When eight trainers publish one name at once, one stores it and seven then only compare. */
static bool check_turn(const struct cache *cache, uid_t owner, const char *name,
                       struct error *error)
{
    const struct upload *other = NULL;
    DL_FOREACH(cache->uploads, other) {
        bool is_active =
            other->tasks_under_way || uv_hrtime() - other->active_at < PATIENCE_NANOSECONDS;
        if (*name && is_active && !other->rival && other->dataset &&
            other->dataset->owner == owner && !strcmp(other->dataset->name, name)) {
            return fail(error, ERROR_BUSY, "another client is publishing '%s'", name);
        }
    }
    return true;
}

/* Idle datasets leave its device for it. Those in use give way only if it would not fit at all. */
static bool make_room(struct upload *upload, uint64_t bytes, struct error *error)
{
    struct cache *cache = upload->cache;
    struct device *device = upload->device;
    struct device *host = device->host;
    uint64_t on_gpu = device == host ? 0 : ledger_room(&device->ledger, FOR_KEEPS);
    uint64_t on_host = ledger_room(&host->ledger, FOR_KEEPS);
    uint64_t host_lack = ledger_lack(&host->ledger, bytes - MIN(bytes, on_gpu), FOR_KEEPS);
    uint64_t gpu_lack = ledger_lack(&device->ledger, bytes - MIN(bytes, on_host), FOR_KEEPS);

    uint64_t at_most_on_gpu = device == host ? 0 : room_after_eviction(cache, device);
    bool may_fit =
        bytes <= at_most_on_gpu + room_after_eviction(cache, host) || eviction_is_under_way(cache);
    bool is_coming = may_fit && device != host && bytes > on_gpu && evict_idle(cache, device);
    if (may_fit && host_lack && !is_coming) {
        is_coming =
            evict_bytes(cache, host, host_lack) ||
            (device != host && evict_bytes(cache, device, MIN(gpu_lack, at_most_on_gpu - on_gpu)));
    }
    if (is_coming) {
        return fail(error, ERROR_BUSY, "the cache is making room");
    }
    return !host_lack ||
           fail(error, ERROR_MEMORY,
                "the data takes %s and the cache has room for %s; published data must fit, so "
                "save it as a file and open that, or start the daemon with a larger %s",
                size_text(bytes).text, size_text(on_gpu + on_host).text, device->ledger.option);
}

static bool prepare_storing(struct upload *upload, uint64_t bytes_max, struct error *error)
{
    struct device *device = upload->device;
    uint64_t bytes = 0;
    for (size_t field = 0; field < upload_field_count(upload); field++) {
        uint64_t field_bytes = column_original_bytes(&upload->dataset->columns[field]);
        bytes = MIN(bytes + round_up(field_bytes, device->host->granularity), SIZE_LIMIT);
    }
    dataset_set_home(upload->dataset, device);
    if (upload->dataset->published_bytes > bytes_max) {
        return fail(error, ERROR_MEMORY,
                    "the data takes %s, and this user may publish only %s more; drop something, or "
                    "have limits.published_memory raised",
                    size_text(upload->dataset->published_bytes).text, size_text(bytes_max).text);
    }
    /* Its publisher holds a descriptor for each segment, so where all of it fits they are large. */
    bool fits = bytes <= ledger_room(&device->ledger, FOR_KEEPS) / 2;
    uint64_t large = region_choose_segment_bytes(device, SIZE_LIMIT);
    for (size_t field = 0; field < upload_field_count(upload); field++) {
        struct column *column = &upload->dataset->columns[field];
        if ((fits && column->is_dense && !column_prepare_replica(column, device, large, error)) ||
            !column_prepare(column, device, error)) {
            return false;
        }
        column_set_original(column, device, column->is_dense);
        column_set_original(column, device->host, column->is_dense);
    }
    return make_room(upload, bytes, error);
}

static bool admit(struct upload *upload, const Gpufeed__Publish *request,
                  const struct identity *publisher, uint64_t bytes_max, struct error *error)
{
    struct cache *cache = upload->cache;
    upload->device = devices_find(cache->devices, request->device, error);
    if (!upload->device || !check_turn(cache, publisher->user, request->name, error)) {
        return false;
    }
    upload->window_device = request->window_on_device ? upload->device : upload->device->host;
    if (!upload->window_device->has_descriptors) {
        return fail(error, ERROR_DEVICE, "%s cannot share a window", upload->device->name);
    }
    upload->replace = request->replace;
    upload->dataset = describe(cache, request, publisher, error);
    if (!upload->dataset) {
        return false;
    }

    struct dataset *rival =
        request->replace ? NULL : cache_find_published(cache, publisher->user, request->name);
    if (!rival) {
        return prepare_storing(upload, bytes_max, error);
    }
    if (!group_lists_equal(rival->groups, upload->dataset->groups)) {
        return fail(error, ERROR_EXISTS,
                    "'%s' is already published for other groups; pass replace=True", request->name);
    }
    upload->rival = dataset_retain(rival);
    return catalog_signature(rival->catalog) == upload->dataset->signature ||
           refuse_as_taken(request->name, error);
}

struct upload *upload_create(struct cache *cache, const Gpufeed__Publish *request,
                             const struct identity *publisher, uint64_t bytes_max,
                             upload_callback *callback, void *context, struct error *error)
{
    struct upload *upload = allocate(1, sizeof *upload, error);
    if (!upload) {
        return NULL;
    }
    upload->cache = cache;
    if (!admit(upload, request, publisher, bytes_max, error)) {
        dispose(upload);
        return NULL;
    }
    upload->callback = callback;
    upload->context = context;
    DL_APPEND(cache->uploads, upload);
    begin_task(upload, &upload->task, (struct task){.run = make_window, .done = window_made});
    return upload;
}

/* What a device that took none of a field gets of it later is a copy, and may be evicted. */
static void settle_originals(const struct upload *upload, const struct device *device)
{
    for (size_t field = 0; field < upload_field_count(upload); field++) {
        struct column *column = &upload->dataset->columns[field];
        column_set_original(column, device, column_bytes_on(column, device) > 0);
    }
}

struct dataset *upload_commit(struct upload *upload, struct error *error)
{
    struct dataset *dataset = upload->dataset;
    dataset->signature = mix_in(dataset->signature, upload->digest);

    struct dataset *rival = upload->rival;
    if (!rival && !upload->replace) {
        rival = cache_find_published(upload->cache, dataset->owner, dataset->name);
    }
    if (!rival) {
        settle_originals(upload, upload->device);
        settle_originals(upload, upload->device->host);
        upload->dataset = NULL;
        struct dataset *adopted = cache_adopt(upload->cache, dataset);
        adopted->record->is_complete = true;
        return adopted;
    }
    if (rival->signature != dataset->signature) {
        refuse_as_taken(dataset->name, error);
        return NULL;
    }
    return dataset_retain(rival);
}

uint64_t uploads_bytes(const struct cache *cache, uid_t owner)
{
    uint64_t bytes = 0;
    const struct upload *upload = NULL;
    DL_FOREACH(cache->uploads, upload) {
        if (upload->dataset && upload->dataset->owner == owner && !upload->rival) {
            bytes += upload->dataset->published_bytes;
        }
    }
    return bytes;
}

bool upload_stores(const struct upload *upload)
{
    return !upload->rival;
}

const struct segment *upload_window(const struct upload *upload)
{
    return upload->window;
}

uint64_t upload_spare_offset(const struct upload *upload)
{
    return upload->spare_offset;
}

size_t upload_field_count(const struct upload *upload)
{
    return upload->dataset->catalog->field_count;
}

uint64_t upload_piece_rows(const struct upload *upload, size_t field)
{
    return digest_piece_rows(&upload->dataset->columns[field], 0);
}

bool upload_is_complete(const struct upload *upload)
{
    return upload->field == upload_field_count(upload);
}
