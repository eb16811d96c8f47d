/* Getting at a dataset's contents without a loader: names, single samples and whole fields. */
#include "base/memory.h"
#include "client/array.h"
#include "client/gpu.h"
#include "client/loader.h"
#include "client/recovery.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The pointers, then the strings. */
static char **pack_names(const Gpufeed__NameList *list, struct error *error)
{
    size_t bytes = list->n_names * sizeof(char *);
    for (size_t index = 0; index < list->n_names; index++) {
        bytes += strlen(list->names[index]) + 1;
    }
    char **names = allocate(bytes, 1, error);
    if (!names) {
        return NULL;
    }
    char *end = (char *)(names + list->n_names);
    for (size_t index = 0; index < list->n_names; index++) {
        names[index] = end;
        end = stpcpy(end, list->names[index]) + 1;
    }
    return names;
}

struct naming {
    Gpufeed__Names request;
    char **names;
};

static bool ask_names(const struct endpoint *endpoint, uint64_t token, void *context,
                      struct error *error)
{
    struct naming *naming = context;
    naming->request.token = token;
    Gpufeed__Reply *reply = endpoint_ask(endpoint, &REQUEST(NAMES, names, &naming->request),
                                         GPUFEED__REPLY__KIND_NAMES, error);
    naming->names = reply ? pack_names(reply->names, error) : NULL;
    reply_free(reply);
    return naming->names != NULL;
}

gf_status gf_dataset_names(const gf_dataset *dataset, uint64_t first, size_t count, char ***result)
{
    struct naming naming = {GPUFEED__NAMES__INIT, NULL};
    naming.request.first = first;
    naming.request.count = count;
    if (!dataset_persist(dataset, ask_names, &naming, last_error())) {
        return status_of(false);
    }
    *result = naming.names;
    return GF_OK;
}

gf_status gf_dataset_read(const gf_dataset *dataset, const char *field, const uint64_t *rows,
                          size_t count, gf_batch **batch)
{
    Gpufeed__Feed request = GPUFEED__FEED__INIT;
    request.batch_size = count;
    request.n_rows = count;
    request.rows = (uint64_t *)rows;
    request.n_fields = field != NULL;
    request.fields = (char **)&field;
    request.glance = true;

    gf_loader *loader = loader_start(dataset, &request, GF_HOST, (struct fencing){0}, last_error());
    gf_status status = loader ? gf_loader_next(loader, batch) : status_of(false);
    gf_loader_close(loader);
    return status;
}

struct loading {
    Gpufeed__Load request;
    char **json;
};

static bool ask_load(const struct endpoint *endpoint, uint64_t token, void *context,
                     struct error *error)
{
    struct loading *loading = context;
    loading->request.token = token;
    return endpoint_ask_json(endpoint, &REQUEST(LOAD, load, &loading->request), loading->json,
                             error);
}

gf_status gf_dataset_load(const gf_dataset *dataset, const uint64_t *rows, size_t count,
                          const char *device_name, char **json)
{
    struct error *error = last_error();
    int device = GF_HOST;
    char id[CUDA_UUID_SIZE];
    struct loading loading = {GPUFEED__LOAD__INIT, json};
    loading.request.device = id;
    loading.request.n_rows = count;
    loading.request.rows = (uint64_t *)rows;
    return status_of(device_find(device_name, &device, error) &&
                     device_identify(device, id, error) &&
                     dataset_persist(dataset, ask_load, &loading, error));
}

struct part_list {
    struct part *parts;
    size_t count;
    size_t capacity;
};

/* Collects a view's segments, and returns the reply that follows them. */
static Gpufeed__Reply *receive_parts(struct connection *connection, struct part_list *list,
                                     struct error *error)
{
    for (;;) {
        Gpufeed__Reply *reply = connection_receive(connection, error);
        if (!reply || reply->kind_case == GPUFEED__REPLY__KIND_ARRAY) {
            return reply;
        }
        if (reply->kind_case != GPUFEED__REPLY__KIND_SEGMENT) {
            reply_reject(reply, error);
            return NULL;
        }
        bool received = reserve_items(&list->parts, &list->capacity, list->count + 1,
                                      sizeof *list->parts, error) &&
                        part_receive(connection, reply->segment, &list->parts[list->count], error);
        reply_free(reply);
        if (!received) {
            return NULL;
        }
        list->count++;
    }
}

static gf_array *receive_view(struct connection *connection, int device, struct error *error)
{
    struct part_list list = {0};
    Gpufeed__Reply *reply = receive_parts(connection, &list, error);
    while (!reply && list.count) {
        close(list.parts[--list.count].descriptor);
    }
    struct mapping *mapping =
        reply ? mapping_create(device, list.parts, list.count, false, error) : NULL;
    gf_array *array = mapping ? array_create(reply->array, mapping, error) : NULL;
    mapping_release(mapping);
    reply_free(reply);
    free(list.parts);
    return array;
}

struct viewing {
    Gpufeed__View request;
    int device;
    gf_array *array;
};

static bool ask_view(const struct endpoint *endpoint, uint64_t token, void *context,
                     struct error *error)
{
    struct viewing *viewing = context;
    viewing->request.token = token;
    struct connection *connection = connection_open(endpoint, error);
    while (connection &&
           connection_send(connection, &REQUEST(VIEW, view, &viewing->request), error)) {
        viewing->array = receive_view(connection, viewing->device, error);
        if (viewing->array || !endpoint_outwait(endpoint, error)) {
            break;
        }
    }
    if (!viewing->array) {
        connection_close(connection);
        return false;
    }
    viewing->array->lease = connection;
    viewing->array->tensor.read_only = true;
    return true;
}

gf_status gf_dataset_view(const gf_dataset *dataset, const char *field, const char *device_name,
                          gf_array **result)
{
    struct error *error = last_error();
    char id[CUDA_UUID_SIZE];
    struct viewing viewing = {GPUFEED__VIEW__INIT, GF_HOST, NULL};
    viewing.request.field = wire_text(field);
    viewing.request.device = id;
    if (!device_find(device_name, &viewing.device, error) ||
        !device_identify(viewing.device, id, error) ||
        (viewing.device != GF_HOST && !mappings_collect(error)) ||
        !dataset_persist(dataset, ask_view, &viewing, error)) {
        return status_of(false);
    }
    *result = viewing.array;
    return GF_OK;
}
