#include "daemon/cache/upload.h"

#include "base/memory.h"
#include "daemon/cache/eviction.h"
#include "kernels/mix.h"

#include <stdlib.h>
#include <utlist.h>

/* Digests are taken piece by piece, so these are part of a published dataset's signature. */
#define PIECE_BYTES_MAX (8 * MIB)
/* So that the window fits in the headroom of any budget that the data fits. */
#define PIECES_AT_LEAST 8
/* A publisher that has been still for longer no longer keeps others of its name waiting. */
#define PATIENCE_NANOSECONDS UINT64_C(5000000000)

enum {
    NAME_MAX_BYTES = 255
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

    size_t field;
    uint64_t row;
    uint64_t digest;

    struct task task;
    bool busy;
    uint64_t active_at;
    struct error error;
    struct upload *prev;
    struct upload *next;
};

/* ---- Pieces ---- */

static uint64_t piece_rows(const struct column *column)
{
    uint64_t chunk_bytes = MAX(column->chunk_rows * column->row_bytes, 1);
    uint64_t chunks =
        MAX(MIN(PIECE_BYTES_MAX / chunk_bytes, column->chunk_count / PIECES_AT_LEAST), 1);
    return MIN(chunks * column->chunk_rows, column->field->rows);
}

/* The digest is summed in the window's last eight bytes. */
static void make_window(struct task *task, unsigned thread)
{
    struct upload *upload = CONTAINER_OF(task, struct upload, task);
    uint64_t bytes = 0;
    for (size_t field = 0; field < upload_field_count(upload); field++) {
        const struct column *column = &upload->dataset->columns[field];
        bytes = MAX(bytes, piece_rows(column) * column->row_bytes);
    }
    upload->window =
        segment_create_window(upload->window_device, round_up(bytes, 8) + 8, &upload->error);
}

static bool hash_piece(struct upload *upload, uint64_t bytes, struct error *error)
{
    struct device *device = upload->window_device;
    const struct device_operations *operations = device->operations;
    uint64_t *words = (uint64_t *)upload->window->address;
    uint64_t *sum = words + upload->window->bytes / 8 - 1;
    const struct launch launch = {.kernel = KERNEL_DIGEST, .digest = {words, bytes, sum}};

    /* Begun from the digest so far, which is mixed each time so that the pieces' order counts. */
    upload->digest = mix_in(upload->digest, bytes);
    return operations->copy(device, sum, &upload->digest, sizeof *sum, error) &&
           operations->launch(device, &launch, error) &&
           operations->copy(device, &upload->digest, sum, sizeof *sum, error);
}

/* There was room when it began, so a cache or another process took it, or segments rounded it. */
static bool run_out_of_room(const struct upload *upload, uint64_t chunk, struct error *error)
{
    const struct column *column = &upload->dataset->columns[upload->field];
    uint64_t left = (column->field->rows - chunk * column->chunk_rows) * column->row_bytes;
    struct device *device = upload->device;
    ledger_note_refusal(&device->ledger, left);
    ledger_note_refusal(&device->host->ledger, column_chunk_bytes(column, chunk));

    bool is_card_full = uv_hrtime() < device->full_until;
    return fail(error, ERROR_MEMORY,
                "the cache ran out of room at field '%s'%s; published data must fit, so start the "
                "daemon with a larger %s",
                column->field->name, is_card_full ? ", as other processes fill the GPU" : "",
                (is_card_full ? device->host : device)->ledger.option);
}

static bool store_piece(struct upload *upload, struct column *column, uint64_t rows,
                        struct error *error)
{
    struct device *host = upload->device->host;
    for (uint64_t row = 0; column->row_bytes && row < rows; row += column->chunk_rows) {
        uint64_t chunk = (upload->row + row) / column->chunk_rows;
        const struct arrival arrival = {
            .chunk = chunk,
            .address = upload->window->address + row * column->row_bytes,
            .bytes = column_rows_in(column, chunk) * column->row_bytes,
            .device = upload->window_device,
        };
        struct placement placement = {0};
        if (!column_store(column, &arrival, upload->device, &placement, error) ||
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

static void take_piece(struct task *task, unsigned thread)
{
    struct upload *upload = CONTAINER_OF(task, struct upload, task);
    struct column *column = &upload->dataset->columns[upload->field];
    uint64_t rows = MIN(piece_rows(column), column->field->rows - upload->row);

    bool queued = (upload->rival || store_piece(upload, column, rows, &upload->error)) &&
                  hash_piece(upload, rows * column->row_bytes, &upload->error);
    struct device *device = upload->rival ? upload->window_device : upload->device;
    struct error later;
    if (!device->operations->wait(device, queued ? &upload->error : &later) || !queued) {
        return;
    }
    upload->row += rows;
    if (upload->row == column->field->rows) {
        upload->field++;
        upload->row = 0;
    }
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

static void step_ended(struct task *task)
{
    struct upload *upload = CONTAINER_OF(task, struct upload, task);
    upload->busy = false;
    upload->active_at = uv_hrtime();
    if (upload->callback) {
        upload->callback(upload->context, upload->error.code ? &upload->error : NULL);
    } else {
        dispose(upload);
    }
}

static void begin_step(struct upload *upload, void (*run)(struct task *task, unsigned thread))
{
    upload->busy = true;
    upload->task = (struct task){.run = run, .done = step_ended};
    pool_submit(upload->cache->errands, &upload->task);
}

void upload_take_piece(struct upload *upload)
{
    ledger_prolong(&upload->device->ledger);
    ledger_prolong(&upload->device->host->ledger);
    begin_step(upload, take_piece);
}

void upload_destroy(struct upload *upload)
{
    if (!upload) {
        return;
    }
    DL_DELETE(upload->cache->uploads, upload);
    upload->callback = NULL;
    if (!upload->busy) {
        dispose(upload);
    }
}

/* ---- Admission ---- */

static bool describe_field(struct catalog *catalog, const Gpufeed__Field *given, uint64_t rows,
                           struct error *error)
{
    struct field *field = catalog_add_field(catalog, given->name, error);
    if (!field) {
        return false;
    }
    struct shape *shape = &field->encoding.shape;
    field->layout = LAYOUT_NONE;
    field->rows = rows;
    if (!dtype_from_name(given->dtype, &shape->dtype)) {
        return fail(error, ERROR_INVALID, "field '%s' has the type %s, which is not supported",
                    given->name, given->dtype);
    }
    shape->rank = (uint32_t)MIN(given->n_shape, SAMPLE_RANK_MAX);
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        shape->sizes[axis] = given->shape[axis];
    }
    uint64_t bytes = 0;
    if (given->n_shape > SAMPLE_RANK_MAX || !shape_bytes(shape, rows, &bytes)) {
        return fail(error, ERROR_INVALID, "field '%s' has too many axes or elements", given->name);
    }
    return true;
}

static struct dataset *describe(const struct cache *cache, const Gpufeed__Publish *request,
                                struct error *error)
{
    if (strlen(request->name) > NAME_MAX_BYTES || strchr(request->name, '/')) {
        error_set(error, ERROR_INVALID, "a name has at most %d bytes and no '/'", NAME_MAX_BYTES);
        return NULL;
    }
    if (!request->length || request->length > SIZE_LIMIT || !request->n_fields) {
        error_set(error, ERROR_INVALID, "there are no samples to publish");
        return NULL;
    }
    struct catalog *catalog = catalog_create("", error);
    bool described = catalog != NULL;
    for (size_t index = 0; described && index < request->n_fields; index++) {
        described = describe_field(catalog, request->fields[index], request->length, error);
    }
    for (size_t index = 0; described && index < request->n_classes; index++) {
        described = catalog_add_class(catalog, request->classes[index], error);
    }
    if (!described) {
        catalog_destroy(catalog);
        return NULL;
    }
    catalog->format = "published";
    return dataset_create(catalog, request->name, cache->devices, error);
}

static bool refuse_as_taken(const char *name, struct error *error)
{
    return fail(error, ERROR_EXISTS,
                "'%s' is already published with other content; choose another name or pass "
                "replace=True",
                name);
}

/* When eight trainers publish one name at once, one stores it and seven then only compare. */
static bool check_turn(const struct cache *cache, const char *name, struct error *error)
{
    const struct upload *other = NULL;
    DL_FOREACH(cache->uploads, other) {
        bool is_active = other->busy || uv_hrtime() - other->active_at < PATIENCE_NANOSECONDS;
        if (*name && is_active && !other->rival && other->dataset &&
            !strcmp(other->dataset->name, name)) {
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

static bool prepare_storing(struct upload *upload, struct error *error)
{
    struct device *device = upload->device;
    uint64_t bytes = 0;
    for (size_t field = 0; field < upload_field_count(upload); field++) {
        uint64_t field_bytes = column_cached_bytes(&upload->dataset->columns[field]);
        bytes = MIN(bytes + round_up(field_bytes, device->host->granularity), SIZE_LIMIT);
    }
    for (size_t field = 0; field < upload_field_count(upload); field++) {
        struct column *column = &upload->dataset->columns[field];
        if (!column_prepare(column, device, error)) {
            return false;
        }
        column_set_original(column, device, true);
        column_set_original(column, device->host, true);
    }
    return make_room(upload, bytes, error);
}

static bool admit(struct upload *upload, const Gpufeed__Publish *request, struct error *error)
{
    struct cache *cache = upload->cache;
    upload->device = devices_find(cache->devices, request->device, error);
    if (!upload->device || !check_turn(cache, request->name, error)) {
        return false;
    }
    upload->window_device = request->window_on_device ? upload->device : upload->device->host;
    if (!upload->window_device->has_descriptors) {
        return fail(error, ERROR_DEVICE, "%s cannot share a window", upload->device->name);
    }
    upload->replace = request->replace;
    upload->dataset = describe(cache, request, error);
    if (!upload->dataset) {
        return false;
    }

    struct dataset *rival = request->replace ? NULL : cache_find_published(cache, request->name);
    if (!rival) {
        return prepare_storing(upload, error);
    }
    upload->rival = dataset_retain(rival);
    return catalog_signature(rival->catalog) == upload->dataset->signature ||
           refuse_as_taken(request->name, error);
}

struct upload *upload_create(struct cache *cache, const Gpufeed__Publish *request,
                             upload_callback *callback, void *context, struct error *error)
{
    struct upload *upload = allocate(1, sizeof *upload, error);
    if (!upload) {
        return NULL;
    }
    upload->cache = cache;
    if (!admit(upload, request, error)) {
        dispose(upload);
        return NULL;
    }
    upload->callback = callback;
    upload->context = context;
    DL_APPEND(cache->uploads, upload);
    begin_step(upload, make_window);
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
        rival = cache_find_published(upload->cache, dataset->name);
    }
    if (!rival) {
        settle_originals(upload, upload->device);
        settle_originals(upload, upload->device->host);
        upload->dataset = NULL;
        return cache_adopt(upload->cache, dataset);
    }
    if (rival->signature != dataset->signature) {
        refuse_as_taken(dataset->name, error);
        return NULL;
    }
    return dataset_retain(rival);
}

const struct segment *upload_window(const struct upload *upload)
{
    return upload->window;
}

size_t upload_field_count(const struct upload *upload)
{
    return upload->dataset->catalog->field_count;
}

uint64_t upload_piece_rows(const struct upload *upload, size_t field)
{
    return piece_rows(&upload->dataset->columns[field]);
}

bool upload_is_complete(const struct upload *upload)
{
    return upload->field == upload_field_count(upload);
}
