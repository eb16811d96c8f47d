/* Requests that open or describe a dataset. */
#include "base/memory.h"
#include "daemon/cache/description.h"
#include "daemon/cache/windows.h"
#include "daemon/server/requests.h"
#include "proto/messages.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    NAMES_MAX = 1 << 16
};

/* ---- Describing ---- */

/* The first dataset that has names for the table's samples, if there is one. */
static const struct dataset *named_dataset(const struct table *table)
{
    for (size_t index = 0; index < table->member_count; index++) {
        const struct column *column = table->members[index].column;
        if (!column->windows && catalog_names_samples(column->dataset->catalog, table->length)) {
            return column->dataset;
        }
    }
    return NULL;
}

static void describe_table(const struct table *table, Gpufeed__Dataset *message,
                           Gpufeed__Field *fields, Gpufeed__Field **list)
{
    gpufeed__dataset__init(message);
    message->token = table->token;
    message->name = table->members[0].column->dataset->name;
    message->length = table->length;
    message->signature = table_signature(table);
    const struct column *first = table->members[0].column;
    message->shards = catalog_shards(first->dataset->catalog, first->field);
    message->has_names = named_dataset(table) != NULL;
    message->n_fields = table->member_count;
    message->fields = list;

    for (size_t index = 0; index < table->member_count; index++) {
        const struct member *member = &table->members[index];
        list[index] = &fields[index];
        description_of_field(member->column->field, list[index]);
        list[index]->name = member->name;

        const struct catalog *catalog = member->column->dataset->catalog;
        if (!message->n_classes) {
            message->n_classes = catalog->class_count;
            message->classes = catalog->classes;
        }
        message->version += catalog->modifications;
        if (catalog->warning) {
            message->warning = catalog->warning;
        }
    }
}

/* For a table that is one dataset's. */
static void describe_source(const struct peer *peer, const struct found *source,
                            Gpufeed__Dataset *message)
{
    const struct dataset *dataset = source->dataset;
    const struct configured_dataset *entry = access_find_configured(peer->server->config, dataset);
    message->name = entry ? entry->name : dataset->name;
    message->is_by_name = source->is_by_name;
    if (dataset->is_published) {
        message->published_id = dataset->signature;
        message->publisher = dataset->owner;
        message->serial = dataset->id;
    }
}

/* Takes the reference. A table that is NULL or was not `built` is refused with the error. */
static void lease_table(struct peer *peer, struct table *table, bool built,
                        const struct found *source, struct error *error)
{
    Gpufeed__Field *fields = built ? allocate(table->member_count, sizeof *fields, error) : NULL;
    Gpufeed__Field **list =
        fields ? allocate(table->member_count, sizeof(Gpufeed__Field *), error) : NULL;
    if (list) {
        Gpufeed__Dataset message;
        describe_table(table, &message, fields, list);
        if (source) {
            describe_source(peer, source, &message);
        }
        peer->table = table;
        peer_reply(peer, &REPLY(DATASET, dataset, &message));
    } else {
        table_release(table);
        peer_refuse(peer, error);
    }
    free((void *)list);
    free(fields);
}

struct column *select_column(const struct found *source, const char *stored, struct error *error)
{
    struct dataset *dataset = source->dataset;
    if (!source->window) {
        return dataset_column(dataset, stored, error);
    }
    /* Windows are `tokens` even where the file's one array has another name. */
    bool is_only = dataset->catalog->field_count == 1 && !strcmp(stored, "tokens");
    struct column *column = is_only ? dataset->columns : dataset_column(dataset, stored, error);
    return column ? windows_find(column, source->window, source->stride, error) : NULL;
}

static bool add_selected(struct table *table, const char *name, const struct found *source,
                         const char *stored, struct error *error)
{
    struct column *column = select_column(source, stored, error);
    return column && table_add(table, name, column, error);
}

static bool select_fields(struct table *table, const struct found *source,
                          Gpufeed__Selection *const *fields, size_t count, struct error *error)
{
    const struct catalog *catalog = source->dataset->catalog;
    if (!source->window && !strcmp(catalog->format, "tokens")) {
        return fail(error, ERROR_INVALID,
                    "%s: it holds tokens; say how many make a sample, as in window=1024",
                    source->dataset->name);
    }
    if (source->window && !count && catalog->field_count > 1 &&
        !catalog_find_field(catalog, "tokens")) {
        return fail(error, ERROR_INVALID,
                    "%s: window= is for tokens, and there is no field 'tokens'; leave it out, or "
                    "say which holds them with fields=[...]",
                    source->dataset->name);
    }
    if (!count) {
        return source->window ? add_selected(table, "tokens", source, "tokens", error)
                              : table_add_all(table, source->dataset, error);
    }
    for (size_t index = 0; index < count; index++) {
        if (!add_selected(table, fields[index]->name, source, fields[index]->stored, error)) {
            return false;
        }
    }
    return table_add_lengths(table, error);
}

void lease_source(struct peer *peer, const struct found *source, Gpufeed__Selection *const *fields,
                  size_t count)
{
    struct error error;
    struct table *table = table_create(&peer->server->cache, peer->identity.user, &error);
    bool built = table && select_fields(table, source, fields, count, &error);
    lease_table(peer, table, built, source, &error);
}

/* ---- Opening ---- */

static void lease_opened(struct peer *peer, const struct found *source)
{
    const Gpufeed__Open *request = peer->request->open;
    if (source->dataset->is_published && request->n_options) {
        peer_refuse(peer, &(struct error){ERROR_INVALID, "published data takes no options"});
    } else {
        lease_source(peer, source, request->fields, request->n_fields);
    }
}

void serve_open(struct peer *peer, const Gpufeed__Open *request)
{
    find_source(peer, request, lease_opened);
}

void serve_attach(struct peer *peer, const Gpufeed__Attach *request)
{
    struct error error;
    struct table *table = access_find_table(peer, request->token, &error);
    lease_table(peer, table ? table_retain(table) : NULL, table != NULL, NULL, &error);
}

static bool join_field(const struct peer *peer, struct table *table,
                       const Gpufeed__Selection *field, struct error *error)
{
    const struct table *source = access_find_table(peer, field->token, error);
    const struct member *member = source ? table_member(source, field->stored, error) : NULL;
    return member && table_add(table, field->name, member->column, error);
}

void serve_join(struct peer *peer, const Gpufeed__Join *request)
{
    struct error error;
    struct table *table = table_create(&peer->server->cache, peer->identity.user, &error);
    bool built =
        table && (request->n_fields || fail(&error, ERROR_INVALID, "a dataset needs a field"));
    for (size_t index = 0; built && index < request->n_fields; index++) {
        built = join_field(peer, table, request->fields[index], &error);
    }
    lease_table(peer, table, built && table_add_lengths(table, &error), NULL, &error);
}

/* ---- Names ---- */

static bool list_names(const struct table *table, const Gpufeed__Names *request,
                       Gpufeed__NameList *list, struct error *error)
{
    const struct dataset *dataset = named_dataset(table);
    if (!dataset) {
        return fail(error, ERROR_INVALID, "the samples are rows of arrays, and have no names");
    }
    if (request->count > NAMES_MAX || request->first > table->length ||
        request->count > table->length - request->first) {
        return fail(error, ERROR_INVALID, "ask for at most %d names, among the first %" PRIu64,
                    NAMES_MAX, table->length);
    }
    list->names = allocate(request->count, sizeof *list->names, error);
    for (; list->names && list->n_names < request->count; list->n_names++) {
        char *path = catalog_sample_name(dataset->catalog, request->first + list->n_names, error);
        if (!path) {
            return false;
        }
        list->names[list->n_names] = path;
    }
    return list->names != NULL;
}

void serve_names(struct peer *peer, const Gpufeed__Names *request)
{
    struct error error;
    Gpufeed__NameList list = GPUFEED__NAME_LIST__INIT;
    const struct table *table = access_find_table(peer, request->token, &error);
    if (table && list_names(table, request, &list, &error)) {
        peer_reply(peer, &REPLY(NAMES, names, &list));
    } else {
        peer_refuse(peer, &error);
    }
    while (list.n_names) {
        free(list.names[--list.n_names]);
    }
    free((void *)list.names);
}
