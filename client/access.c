/* Getting at a dataset's contents without a loader: names, single samples and whole fields. */
#include "base/memory.h"
#include "client/array.h"
#include "client/dataset.h"
#include "client/gpu.h"
#include "client/loader.h"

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

gf_status gf_dataset_names(const gf_dataset *dataset, uint64_t first, size_t count, char ***result)
{
    struct error *error = last_error();
    Gpufeed__Names request = GPUFEED__NAMES__INIT;
    request.token = dataset->info.token;
    request.first = first;
    request.count = count;
    Gpufeed__Reply *reply =
        endpoint_ask(dataset_endpoint(dataset), &REQUEST(NAMES, names, &request),
                     GPUFEED__REPLY__KIND_NAMES, error);
    char **names = reply ? pack_names(reply->names, error) : NULL;
    reply_free(reply);
    if (names) {
        *result = names;
    }
    return status_of(names);
}

gf_status gf_dataset_read(const gf_dataset *dataset, const char *field, const uint64_t *rows,
                          size_t count, gf_batch **batch)
{
    Gpufeed__Feed request = GPUFEED__FEED__INIT;
    request.token = dataset->info.token;
    request.batch_size = count;
    request.n_rows = count;
    request.rows = (uint64_t *)rows;
    request.n_fields = field != NULL;
    request.fields = (char **)&field;
    request.glance = true;

    gf_loader *loader = loader_start(dataset_endpoint(dataset), &request, GF_HOST,
                                     (struct fencing){0}, last_error());
    gf_status status = loader ? gf_loader_next(loader, batch) : status_of(false);
    gf_loader_close(loader);
    return status;
}

gf_status gf_dataset_load(const gf_dataset *dataset, const uint64_t *rows, size_t count,
                          const char *device_name, char **json)
{
    struct error *error = last_error();
    int device = GF_HOST;
    char id[CUDA_UUID_SIZE];
    Gpufeed__Load request = GPUFEED__LOAD__INIT;
    request.token = dataset->info.token;
    request.device = id;
    request.n_rows = count;
    request.rows = (uint64_t *)rows;
    return status_of(
        device_find(device_name, &device, error) && device_identify(device, id, error) &&
        endpoint_ask_json(dataset_endpoint(dataset), &REQUEST(LOAD, load, &request), json, error));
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

gf_status gf_dataset_view(const gf_dataset *dataset, const char *field, const char *device_name,
                          gf_array **result)
{
    struct error *error = last_error();
    int device = GF_HOST;
    char id[CUDA_UUID_SIZE];
    if (!device_find(device_name, &device, error) || !device_identify(device, id, error) ||
        (device != GF_HOST && !mappings_collect(error))) {
        return status_of(false);
    }
    Gpufeed__View request = GPUFEED__VIEW__INIT;
    request.token = dataset->info.token;
    request.field = wire_text(field);
    request.device = id;

    struct connection *connection = connection_open(dataset_endpoint(dataset), error);
    gf_array *array = NULL;
    while (connection && connection_send(connection, &REQUEST(VIEW, view, &request), error)) {
        array = receive_view(connection, device, error);
        if (array || !endpoint_outwait(&connection->endpoint, error)) {
            break;
        }
    }
    if (!array) {
        connection_close(connection);
        return status_of(false);
    }
    array->lease = connection;
    array->tensor.read_only = true;
    *result = array;
    return GF_OK;
}
