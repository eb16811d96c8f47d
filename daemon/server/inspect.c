/* What a source holds, and where it would be cached. docs/cache.md describes the keys. */
#include "daemon/cache/compression.h"
#include "daemon/cache/eviction.h"
#include "daemon/server/json.h"
#include "daemon/server/requests.h"

/* What the chosen fields take when cached. */
struct totals {
    uint64_t plain;
    uint64_t on_device;
};

static json_t *describe_field(const struct column *column, const char *name,
                              const struct device *device)
{
    const struct field *field = column->field;
    if (field->problem) {
        return json_pack("{so so}", "name", json_text(name), "problem", json_text(field->problem));
    }
    const struct shape *shape = &field->encoding.shape;
    json_t *sizes = json_array();
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->sizes[axis];
        sizes = json_with(sizes, size == SIZE_VARIES ? json_null() : json_integer(size));
    }
    const struct compression compression = compression_choose(column, device);
    return json_pack("{so sI ss so sI ss? ss?}", "name", json_text(name), "samples",
                     (json_int_t)field->rows, "dtype", dtypes[shape->dtype].name, "shape", sizes,
                     "bytes", (json_int_t)column_cached_bytes(column), "gpu_codec",
                     compressor_name(compression.compressor), "gpu_codec_reason",
                     compression.reason);
}

static json_t *describe_classes(const struct catalog *catalog)
{
    json_t *classes = json_array();
    for (size_t index = 0; index < catalog->class_count; index++) {
        classes = json_with(classes, json_text(catalog->classes[index]));
    }
    return classes;
}

/* What it has there, and what it would be given. */
static uint64_t room_on(const struct dataset *dataset, const struct device *device)
{
    return dataset_bytes_on(dataset, device) + room_after_idle(dataset->cache, device, dataset);
}

static json_t *describe_fit(const struct dataset *dataset, const struct device *device,
                            struct totals totals)
{
    uint64_t on_gpu = device_is_host(device) ? 0 : MIN(totals.on_device, room_on(dataset, device));
    uint64_t rest = totals.on_device - on_gpu;
    if (totals.on_device != totals.plain) {
        rest = (uint64_t)((double)rest / (double)MAX(totals.on_device, 1) * (double)totals.plain);
    }
    uint64_t on_host = MIN(rest, room_on(dataset, device->host));
    return json_pack("{ss sI sI sI}", "device", device->id, "device_bytes", (json_int_t)on_gpu,
                     "host_bytes", (json_int_t)on_host, "storage_bytes",
                     (json_int_t)(rest - on_host));
}

/* Fields of different lengths are no error here: to see them is how a user chooses. */
static bool describe_fields(const struct found *source, const Gpufeed__Open *request,
                            const struct device *device, json_t **fields, struct totals *totals,
                            struct error *error)
{
    const struct catalog *catalog = source->dataset->catalog;
    size_t count = request->n_fields ? request->n_fields : catalog->field_count;
    for (size_t index = 0; index < count; index++) {
        const Gpufeed__Selection *chosen = request->n_fields ? request->fields[index] : NULL;
        if (!chosen && catalog->fields[index].is_hidden) {
            continue;
        }
        const char *stored = chosen ? chosen->stored : catalog->fields[index].name;
        const struct column *column = select_column(source, stored, error);
        if (!column) {
            return false;
        }
        *fields =
            json_with(*fields, describe_field(column, chosen ? chosen->name : stored, device));
        totals->plain = MIN(totals->plain + column_cached_bytes(column), SIZE_LIMIT);
        totals->on_device =
            MIN(totals->on_device + compression_expected_bytes(column, device), SIZE_LIMIT);
    }
    return true;
}

static void report(struct peer *peer, const struct found *source)
{
    const struct dataset *dataset = source->dataset;
    const Gpufeed__Inspect *request = peer->request->inspect;
    const struct catalog *catalog = dataset->catalog;
    struct error error;
    const struct device *device = devices_find(peer->server->devices, request->device, &error);
    json_t *fields = json_array();
    struct totals totals = {0};
    bool is_described =
        device && describe_fields(source, request->source, device, &fields, &totals, &error);
    if (!is_described) {
        json_decref(fields);
        peer_refuse(peer, &error);
        return;
    }
    const size_t files = catalog->file_count - (catalog->store_ends ? catalog->source_count : 0);
    json_reply(peer, GPUFEED__REPLY__KIND_REPORT,
               json_pack("{so ss sI sI sI so so so sI so}", "name", json_text(dataset->name),
                         "format", catalog->format, "files", (json_int_t)files, "file_bytes",
                         (json_int_t)dataset->file_bytes, "ignored_files",
                         (json_int_t)catalog->ignored, "fields", fields, "classes",
                         describe_classes(catalog), "warning",
                         catalog->warning ? json_text(catalog->warning) : json_null(), "bytes",
                         (json_int_t)totals.plain, "fit", describe_fit(dataset, device, totals)));
}

void serve_inspect(struct peer *peer, const Gpufeed__Inspect *request)
{
    if (request->source) {
        find_source(peer, request->source, report);
    } else {
        peer_refuse(peer, &(struct error){ERROR_INVALID, "there is no source to inspect"});
    }
}
