/* Publishing: rows go through a window, which is on the GPU if they and the cache are. */
#include "base/size.h"
#include "client/array.h"
#include "client/client.h"
#include "client/custody.h"
#include "client/dataset.h"
#include "client/gpu.h"
#include "client/parcels.h"
#include "client/strided_copy.h"

#define METER_NANOSECONDS UINT64_C(500000000)

struct publication {
    struct parcels parcels;
    Gpufeed__Publish request;
    char device_id[CUDA_UUID_SIZE];
    int window_device;
};

static bool describe_columns(struct publication *publication, const gf_column *columns,
                             const gf_column_details *details, size_t count, struct error *error)
{
    struct parcels *parcels = &publication->parcels;
    bool is_described = parcels_initialize(parcels, columns, details, count, error);
    publication->request.fields = parcels->fields;
    publication->request.n_fields = parcels->count;
    publication->request.length = parcels->length;
    return is_described;
}

static bool choose_devices(struct publication *publication, const char *name, struct error *error)
{
    int source = GF_HOST;
    for (size_t index = 0; source == GF_HOST && index < publication->request.n_fields; index++) {
        source = publication->parcels.items[index].tensor.device;
    }
    int device = source;
    if ((name || source == GF_HOST) && !device_find(name, &device, error)) {
        return false;
    }
    /*
     * Data that is all on the host is published without a CUDA context in this process. Data on
     * another GPU goes by the host too, since two GPUs need not reach each other's memory,
     * and so does data on a GPU that cannot share a window. Rows are made on the host.
     */
    publication->window_device = source == GF_HOST ? GF_HOST : device;
    for (size_t index = 0; index < publication->request.n_fields; index++) {
        int holder = publication->parcels.items[index].tensor.device;
        if (publication->parcels.items[index].maker ||
            (holder != GF_HOST && (holder != device || !cuda_exports_descriptors(holder)))) {
            publication->window_device = GF_HOST;
        }
    }
    publication->request.window_on_device = publication->window_device != GF_HOST;
    publication->request.device = publication->device_id;
    return device_identify(device, publication->device_id, error);
}

static struct mapping *open_window(struct publication *publication, struct connection *connection,
                                   struct error *error)
{
    Gpufeed__Reply *reply =
        connection_ask(connection, &REQUEST(PUBLISH, publish, &publication->request),
                       GPUFEED__REPLY__KIND_SEGMENT, error);
    struct mapping *window =
        reply ? mapping_receive(connection, reply->segment, publication->window_device, error)
              : NULL;
    reply_free(reply);
    return window;
}

/* The daemon is never long over one piece, so here it is the client that knows the progress. */
struct meter {
    const struct endpoint *endpoint;
    const Gpufeed__Publish *request;
    uint64_t shown_at;
    bool is_shown;
};

static void meter_show(struct meter *meter, double share)
{
    uint64_t now = monotonic_nanoseconds();
    if (!meter->endpoint->progress || now - meter->shown_at < METER_NANOSECONDS) {
        return;
    }
    Gpufeed__Progress message = GPUFEED__PROGRESS__INIT;
    message.activity = "publishing";
    message.subject = meter->request->name;
    message.unit = "samples";
    message.done = (uint64_t)(share * (double)meter->request->length);
    message.total = meter->request->length;
    progress_report(&message, meter->endpoint->progress, meter->endpoint->context);
    meter->shown_at = now;
    meter->is_shown = true;
}

/* Pieces on their way. One is written while the daemon takes the last, if the window has room. */
struct conveyor {
    struct connection *connection;
    const struct mapping *window;
    uint64_t spare_offset;
    Gpufeed__Write write; /* of the last piece */
    bool awaits_reply;
};

static bool await_last(struct conveyor *conveyor, struct error *error)
{
    if (!conveyor->awaits_reply) {
        return true;
    }
    conveyor->awaits_reply = false;
    Gpufeed__Reply *reply =
        connection_ask(conveyor->connection, NULL, GPUFEED__REPLY__KIND_DONE, error);
    const bool is_taken = reply != NULL;
    reply_free(reply);
    return is_taken;
}

static bool fill(uint8_t *target, int device, const struct parcel *parcel, uint64_t first,
                 uint64_t rows, struct error *error)
{
    const gf_column_details *maker = parcel->maker;
    if (maker) {
        return maker->make_rows(maker->context, first, rows, target) ||
               fail(error, ERROR_INTERRUPTED, "the rows of field '%s' were not made", parcel->name);
    }
    enum dtype dtype = DTYPE_UINT8;
    dtype_from_name(parcel->field.dtype, &dtype);
    return strided_copy(target, device, &parcel->tensor, dtypes[dtype].size, first, rows, error);
}

static bool convey(struct conveyor *conveyor, const struct parcel *parcel, uint64_t first,
                   uint64_t rows, struct error *error)
{
    const struct mapping *window = conveyor->window;
    conveyor->write.is_in_spare = conveyor->spare_offset && !conveyor->write.is_in_spare;
    uint8_t *target = window->address + (conveyor->write.is_in_spare ? conveyor->spare_offset : 0);
    if (!conveyor->spare_offset && !await_last(conveyor, error)) {
        return false;
    }
    if (!fill(target, window->device, parcel, first, rows, error) || !await_last(conveyor, error)) {
        return false;
    }
    conveyor->awaits_reply = true;
    return connection_send(conveyor->connection, &REQUEST(WRITE, write, &conveyor->write), error);
}

/* Returns the reply to the last piece, which describes the dataset. */
static Gpufeed__Reply *write_pieces(const struct publication *publication,
                                    struct connection *connection, const struct mapping *window,
                                    const Gpufeed__Upload *upload, struct meter *meter,
                                    struct error *error)
{
    struct conveyor conveyor = {connection, window, upload->spare_offset,
                                .write = GPUFEED__WRITE__INIT};
    const struct parcel *parcels = publication->parcels.items;
    size_t count = MIN(publication->request.n_fields, upload->n_piece_rows);
    count -= count && !parcels[count - 1].tensor.rank;
    for (size_t field = 0; field < count; field++) {
        const gf_tensor *tensor = &parcels[field].tensor;
        const uint64_t length = tensor->rank ? (uint64_t)tensor->shape[0] : 0;
        for (uint64_t row = 0; row < length; row += upload->piece_rows[field]) {
            uint64_t rows = MIN(upload->piece_rows[field], length - row);
            if (!convey(&conveyor, &parcels[field], row, rows, error)) {
                return NULL;
            }
            meter_show(meter,
                       ((double)field + (double)(row + rows) / (double)length) / (double)count);
        }
    }
    return connection_ask(connection, NULL, GPUFEED__REPLY__KIND_DATASET, error);
}

static bool await_sources(const struct publication *publication, struct error *error)
{
    for (size_t field = 0; field < publication->request.n_fields; field++) {
        int device = publication->parcels.items[field].tensor.device;
        if (device != GF_HOST && !gpu_wait(device, error)) {
            return false;
        }
    }
    return true;
}

static bool settle(struct connection *connection, Gpufeed__Reply *description, gf_dataset **dataset,
                   struct error *error)
{
    Gpufeed__Open source = GPUFEED__OPEN__INIT;
    Gpufeed__Reference reference = GPUFEED__REFERENCE__INIT;
    reference.open = &source;
    if (description) {
        source.name = description->dataset->name;
        source.published_id = description->dataset->published_id;
        source.publisher = description->dataset->publisher;
        custody_take(&connection->endpoint, description->dataset);
    }
    return dataset_from_reply(connection, description, &reference, dataset, error);
}

static bool attempt(struct publication *publication, const struct endpoint *endpoint,
                    gf_dataset **dataset, struct error *error)
{
    struct connection *connection = connection_open(endpoint, error);
    struct mapping *window = connection ? open_window(publication, connection, error) : NULL;
    Gpufeed__Reply *upload =
        window ? connection_ask(connection, NULL, GPUFEED__REPLY__KIND_UPLOAD, error) : NULL;
    struct meter meter = {endpoint, &publication->request, .shown_at = monotonic_nanoseconds()};
    Gpufeed__Reply *description =
        upload ? write_pieces(publication, connection, window, upload->upload, &meter, error)
               : NULL;
    if (meter.is_shown) {
        endpoint->progress(endpoint->context, NULL);
    }
    reply_free(upload);
    mapping_release(window);
    return settle(connection, description, dataset, error);
}

static bool publish(struct publication *publication, const struct endpoint *endpoint, bool replace,
                    gf_dataset **dataset, struct error *error)
{
    /* Compare first even when replacing, so that the same content never needs room twice. */
    while (!attempt(publication, endpoint, dataset, error)) {
        if (error->code == ERROR_EXISTS && replace && !publication->request.replace) {
            publication->request.replace = true;
        } else if (!endpoint_outwait(endpoint, error)) {
            return false;
        }
    }
    return true;
}

gf_status gf_dataset_publish(const gf_client *client, const char *name, const gf_column *columns,
                             size_t count, const gf_publish_options *given, gf_dataset **dataset)
{
    struct error *error = last_error();
    gf_publish_options options;
    if (!options_read(&options, sizeof options, given, error)) {
        return status_of(false);
    }
    struct publication publication = {.request = GPUFEED__PUBLISH__INIT};
    publication.request.name = wire_text(name);
    publication.request.n_groups = options.group_count;
    publication.request.groups = (uint32_t *)options.groups;

    bool published =
        describe_columns(&publication, columns, options.details, count, error) &&
        choose_devices(&publication, options.device, error) && await_sources(&publication, error) &&
        publish(&publication, client_endpoint(client), options.replace, dataset, error);
    parcels_finalize(&publication.parcels);

    /* The GPU has just been waited for, so the window goes at no cost. If not now, then later. */
    if (publication.request.window_on_device) {
        mappings_collect(&(struct error){0});
    }
    return status_of(published);
}
