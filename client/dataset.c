/* Opening and describing datasets. */
#include "client/dataset.h"

#include "base/memory.h"
#include "client/client.h"
#include "client/gpu.h"
#include "client/recovery.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool dataset_from_reply(struct connection *lease, Gpufeed__Reply *description,
                        const Gpufeed__Reference *reference, gf_dataset **result,
                        struct error *error)
{
    const Gpufeed__Dataset *message = description ? description->dataset : NULL;
    gf_dataset *dataset =
        message ? allocate(1, sizeof *dataset + message->n_fields * sizeof(gf_field), error) : NULL;
    if (dataset) {
        dataset->reference = message_copy(&reference->base, error);
    }
    if (!dataset || !dataset->reference) {
        free(dataset);
        reply_free(description);
        connection_close(lease);
        return false;
    }
    dataset->reference->signature = message->signature;
    dataset->references = 1;
    dataset->endpoint = lease->endpoint;
    dataset->lease = lease;
    dataset->token = message->token;
    dataset->description = description;
    dataset->info = (gf_dataset_info){
        .name = message->name,
        .length = message->length,
        .signature = message->signature,
        .field_count = message->n_fields,
        .class_count = message->n_classes,
        .classes = (const char *const *)message->classes,
        .has_names = message->has_names,
        .warning = *message->warning ? message->warning : NULL,
        .shards = message->shards,
    };
    for (size_t index = 0; index < message->n_fields; index++) {
        const Gpufeed__Field *field = message->fields[index];
        dataset->fields[index] =
            (gf_field){field->name,  field->dtype,     field->n_shape,
                       field->shape, field->n_classes, (const char *const *)field->classes};
    }
    *result = dataset;
    return true;
}

gf_dataset *dataset_share(const gf_dataset *dataset)
{
    gf_dataset *shared = (gf_dataset *)dataset;
    shared->references++;
    return shared;
}

/* Leaves a connection to be closed in any case. */
static Gpufeed__Reply *lease(const gf_client *client, const Gpufeed__Request *request,
                             struct connection **connection, struct error *error)
{
    *connection = connection_open(client_endpoint(client), error);
    return *connection
               ? connection_insist(*connection, request, GPUFEED__REPLY__KIND_DATASET, error)
               : NULL;
}

static bool open_source(const gf_client *client, Gpufeed__Open *request, gf_dataset **result,
                        struct error *error)
{
    struct connection *connection = NULL;
    Gpufeed__Reply *reply = lease(client, &REQUEST(OPEN, open, request), &connection, error);

    /* A bare name turned out to be a name or a path, and must not later turn out the other. */
    Gpufeed__Open settled = *request;
    if (reply && reply->dataset->is_by_name) {
        settled.n_paths = 0;
        settled.published_id = reply->dataset->published_id;
        settled.publisher = reply->dataset->publisher;
    } else {
        settled.name = "";
    }
    Gpufeed__Reference reference = GPUFEED__REFERENCE__INIT;
    reference.open = &settled;
    return dataset_from_reply(connection, reply, &reference, result, error);
}

/* A list of pointers to initialised selections, all in one allocation. */
static Gpufeed__Selection **allocate_selections(size_t count, struct error *error)
{
    Gpufeed__Selection **list =
        allocate(count, sizeof(Gpufeed__Selection *) + sizeof(Gpufeed__Selection), error);
    for (size_t index = 0; list && index < count; index++) {
        list[index] = (Gpufeed__Selection *)(list + count) + index;
        gpufeed__selection__init(list[index]);
    }
    return list;
}

/* The daemon has another working directory. */
static bool add_paths(Gpufeed__Open *request, const char *const *paths, size_t count,
                      struct error *error)
{
    char folder[PATH_MAX] = "";
    request->paths = allocate(count, sizeof *request->paths, error);
    for (; request->paths && request->n_paths < count; request->n_paths++) {
        const char *path = paths[request->n_paths];
        if (!path || !*path) {
            return fail(error, ERROR_INVALID, "a source's name or path is empty");
        }
        if (*path != '/' && !*folder && !getcwd(folder, sizeof folder)) {
            return fail_system(error, errno, "cannot find the current directory");
        }
        request->paths[request->n_paths] =
            *path == '/' ? duplicate(path, error) : format_text(error, "%s/%s", folder, path);
        if (!request->paths[request->n_paths]) {
            return false;
        }
    }
    return request->paths != NULL;
}

/* Neighbours of one name are one option with several values. All is in one allocation. */
static bool add_options(Gpufeed__Open *request, const gf_option *given, size_t count,
                        struct error *error)
{
    request->options = allocate(
        count, sizeof(Gpufeed__Option *) + sizeof(Gpufeed__Option) + sizeof(char *), error);
    if (!request->options) {
        return false;
    }
    Gpufeed__Option *next = (Gpufeed__Option *)(request->options + count);
    char **values = (char **)(next + count);
    Gpufeed__Option *option = NULL;
    for (size_t index = 0; index < count; index++) {
        char *name = wire_text(given[index].name);
        if (!option || strcmp(option->name, name) != 0) {
            option = request->options[request->n_options++] = next++;
            gpufeed__option__init(option);
            option->name = name;
            option->values = values + index;
        }
        option->values[option->n_values++] = wire_text(given[index].value);
    }
    return true;
}

static bool describe_source(Gpufeed__Open *request, const char *source,
                            const gf_open_options *options, struct error *error)
{
    request->fields = allocate_selections(options->field_count, error);
    if (!request->fields || !add_options(request, options->options, options->option_count, error)) {
        return false;
    }
    for (; request->n_fields < options->field_count; request->n_fields++) {
        const gf_selection *field = &options->fields[request->n_fields];
        request->fields[request->n_fields]->name = wire_text(field->name);
        request->fields[request->n_fields]->stored =
            wire_text(field->stored ? field->stored : field->name);
    }
    request->is_list = options->files != NULL;
    if (request->is_list) {
        return add_paths(request, options->files, options->file_count, error);
    }
    request->name = wire_text(source && strchr(source, '/') ? NULL : source);
    return add_paths(request, &source, 1, error);
}

static void free_source(Gpufeed__Open *request)
{
    while (request->n_paths) {
        free(request->paths[--request->n_paths]);
    }
    free((void *)request->paths);
    free((void *)request->fields);
    free((void *)request->options);
}

gf_status gf_dataset_open(const gf_client *client, const char *source, const gf_open_options *given,
                          gf_dataset **dataset)
{
    struct error *error = last_error();
    gf_open_options options;
    Gpufeed__Open request = GPUFEED__OPEN__INIT;
    bool opened = options_read(&options, sizeof options, given, error) &&
                  describe_source(&request, source, &options, error) &&
                  open_source(client, &request, dataset, error);
    free_source(&request);
    return status_of(opened);
}

gf_status gf_client_inspect(const gf_client *client, const char *source,
                            const gf_open_options *given, const char *device_name, char **json)
{
    struct error *error = last_error();
    gf_open_options options;
    int device = GF_HOST;
    char id[CUDA_UUID_SIZE];
    Gpufeed__Open described = GPUFEED__OPEN__INIT;
    Gpufeed__Inspect request = GPUFEED__INSPECT__INIT;
    request.source = &described;
    request.device = id;
    bool inspected = options_read(&options, sizeof options, given, error) &&
                     device_find(device_name, &device, error) &&
                     device_identify(device, id, error) &&
                     describe_source(&described, source, &options, error) &&
                     endpoint_ask_json(client_endpoint(client),
                                       &REQUEST(INSPECT, inspect, &request), json, error);
    free_source(&described);
    return status_of(inspected);
}

/* Each member is first given a token that today's daemon knows. */
static bool describe_join(Gpufeed__Reference *reference, const gf_member *members, size_t count,
                          struct error *error)
{
    Gpufeed__Join *join = reference->join;
    join->n_fields = count;
    join->fields = allocate_selections(count, error);
    reference->n_members = count;
    reference->members = allocate(count, sizeof(Gpufeed__Reference *), error);
    for (size_t index = 0; join->fields && reference->members && index < count; index++) {
        const gf_dataset *member = members[index].dataset;
        if (!dataset_refresh(member, error)) {
            return false;
        }
        join->fields[index]->name = wire_text(members[index].name);
        join->fields[index]->stored = wire_text(members[index].field);
        join->fields[index]->token = member->token;
        reference->members[index] = member->reference;
    }
    return join->fields && reference->members;
}

gf_status gf_dataset_join(const gf_client *client, const gf_member *members, size_t count,
                          gf_dataset **dataset)
{
    struct error *error = last_error();
    Gpufeed__Join request = GPUFEED__JOIN__INIT;
    Gpufeed__Reference reference = GPUFEED__REFERENCE__INIT;
    reference.join = &request;
    struct connection *connection = NULL;
    Gpufeed__Reply *reply = describe_join(&reference, members, count, error)
                                ? lease(client, &REQUEST(JOIN, join, &request), &connection, error)
                                : NULL;
    bool joined = dataset_from_reply(connection, reply, &reference, dataset, error);
    free((void *)reference.members);
    free((void *)request.fields);
    return status_of(joined);
}

void gf_dataset_close(gf_dataset *dataset)
{
    if (dataset && !--dataset->references) {
        connection_close(dataset->lease);
        protobuf_c_message_free_unpacked((ProtobufCMessage *)dataset->reference, NULL);
        reply_free(dataset->description);
        free(dataset);
    }
}

const gf_dataset_info *gf_dataset_describe(const gf_dataset *dataset)
{
    return &dataset->info;
}

const gf_field *gf_dataset_field(const gf_dataset *dataset, size_t index)
{
    return index < dataset->info.field_count ? &dataset->fields[index] : NULL;
}
