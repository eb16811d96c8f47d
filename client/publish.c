/* Publishing: rows go through a window, which is on the GPU if they and the cache are. */
#include "base/memory.h"
#include "base/size.h"
#include "client/array.h"
#include "client/client.h"
#include "client/custody.h"
#include "client/dataset.h"
#include "client/gpu.h"
#include "client/strided_copy.h"

#include <inttypes.h>
#include <stdlib.h>

#define METER_NANOSECONDS UINT64_C(500000000)

struct publication {
    const gf_column *columns;
    Gpufeed__Publish request;
    char device_id[CUDA_UUID_SIZE];
    int window_device;
};

static bool check_column(const gf_column *column, const gf_column *first, struct error *error)
{
    const gf_tensor *tensor = &column->tensor;
    const char *name = wire_text(column->name);
    if (!tensor->rank) {
        return fail(error, ERROR_INVALID, "field '%s' is a scalar, and has no axis of samples",
                    name);
    }
    if (tensor->shape[0] != first->tensor.shape[0]) {
        return fail(error, ERROR_DATA,
                    "field '%s' has %" PRId64 " samples, but field '%s' has %" PRId64, name,
                    tensor->shape[0], wire_text(first->name), first->tensor.shape[0]);
    }
    return tensor->data || !tensor_elements(tensor) ||
           fail(error, ERROR_INVALID, "field '%s' has no data", name);
}

/* The daemon checks the rest. */
static bool describe_columns(struct publication *publication, size_t count, struct error *error)
{
    Gpufeed__Field **list =
        allocate(count, sizeof(Gpufeed__Field *) + sizeof(Gpufeed__Field), error);
    publication->request.fields = list;
    publication->request.n_fields = count;
    for (size_t index = 0; list && index < count; index++) {
        const gf_column *column = &publication->columns[index];
        if (!check_column(column, publication->columns, error)) {
            return false;
        }
        list[index] = (Gpufeed__Field *)(list + count) + index;
        gpufeed__field__init(list[index]);
        list[index]->name = wire_text(column->name);
        list[index]->dtype = wire_text(column->tensor.dtype);
        list[index]->n_shape = column->tensor.rank - 1;
        list[index]->shape = (int64_t *)column->tensor.shape + 1;
        publication->request.length = (uint64_t)column->tensor.shape[0];
    }
    return list != NULL;
}

static bool choose_devices(struct publication *publication, const char *name, struct error *error)
{
    int source = GF_HOST;
    for (size_t index = 0; source == GF_HOST && index < publication->request.n_fields; index++) {
        source = publication->columns[index].tensor.device;
    }
    int device = source;
    if ((name || source == GF_HOST) && !device_find(name, &device, error)) {
        return false;
    }
    /*
     * Data that is all on the host is published without a CUDA context in this process. Data on
     * another GPU goes by the host too, since two GPUs need not reach each other's memory,
     * and so does data on a GPU that cannot share a window.
     */
    publication->window_device = source == GF_HOST ? GF_HOST : device;
    for (size_t index = 0; index < publication->request.n_fields; index++) {
        int holder = publication->columns[index].tensor.device;
        if (holder != GF_HOST && (holder != device || !cuda_exports_descriptors(holder))) {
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
    uint64_t rows; /* over all fields */
    uint64_t shown_at;
    bool is_shown;
};

static void meter_advance(struct meter *meter, uint64_t rows)
{
    meter->rows += rows;
    uint64_t now = monotonic_nanoseconds();
    if (!meter->endpoint->progress || now - meter->shown_at < METER_NANOSECONDS) {
        return;
    }
    Gpufeed__Progress message = GPUFEED__PROGRESS__INIT;
    message.activity = "publishing";
    message.subject = meter->request->name;
    message.unit = "samples";
    message.done = meter->rows / meter->request->n_fields;
    message.total = meter->request->length;
    progress_report(&message, meter->endpoint->progress, meter->endpoint->context);
    meter->shown_at = now;
    meter->is_shown = true;
}

/* Returns the reply to the last piece, which describes the dataset. */
static Gpufeed__Reply *write_pieces(const struct publication *publication,
                                    struct connection *connection, const struct mapping *window,
                                    const Gpufeed__Upload *upload, struct meter *meter,
                                    struct error *error)
{
    Gpufeed__Write write = GPUFEED__WRITE__INIT;
    uint64_t length = publication->request.length;
    size_t count = MIN(publication->request.n_fields, upload->n_piece_rows);
    Gpufeed__Reply *reply = NULL;
    for (size_t field = 0; field < count; field++) {
        const gf_tensor *tensor = &publication->columns[field].tensor;
        enum dtype dtype = DTYPE_UINT8;
        dtype_from_name(tensor->dtype, &dtype);
        for (uint64_t row = 0; row < length; row += upload->piece_rows[field]) {
            uint64_t rows = MIN(upload->piece_rows[field], length - row);
            bool is_last = field + 1 == count && row + rows == length;
            reply_free(reply);
            reply = strided_copy(window->address, window->device, tensor, dtypes[dtype].size, row,
                                 rows, error)
                        ? connection_ask(connection, &REQUEST(WRITE, write, &write),
                                         is_last ? GPUFEED__REPLY__KIND_DATASET
                                                 : GPUFEED__REPLY__KIND_DONE,
                                         error)
                        : NULL;
            if (!reply) {
                return NULL;
            }
            meter_advance(meter, rows);
        }
    }
    return reply;
}

static bool await_sources(const struct publication *publication, struct error *error)
{
    for (size_t field = 0; field < publication->request.n_fields; field++) {
        int device = publication->columns[field].tensor.device;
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
    struct publication publication = {.columns = columns, .request = GPUFEED__PUBLISH__INIT};
    publication.request.name = wire_text(name);
    publication.request.n_classes = options.class_count;
    publication.request.classes = (char **)options.classes;
    publication.request.n_groups = options.group_count;
    publication.request.groups = (uint32_t *)options.groups;

    bool published =
        describe_columns(&publication, count, error) &&
        choose_devices(&publication, options.device, error) && await_sources(&publication, error) &&
        publish(&publication, client_endpoint(client), options.replace, dataset, error);
    free((void *)publication.request.fields);

    /* The GPU has just been waited for, so the window goes at no cost. If not now, then later. */
    if (publication.request.window_on_device) {
        mappings_collect(&(struct error){0});
    }
    return status_of(published);
}
