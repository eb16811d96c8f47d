/* A view is a whole field, brought into one device's cache and handed over as that cache's
 * segments. */
#include "base/memory.h"
#include "daemon/server/requests.h"
#include "proto/messages.h"

#include <stdlib.h>

struct view {
    struct peer *peer;
    struct table *table;
    const struct member *member;
    struct device *device;
    struct fetch *fetch;
    uint64_t rows[]; /* the first of each chunk */
};

static uint64_t field_bytes(const struct column *column)
{
    return column->field->rows * column->row_bytes;
}

static bool refuse_for_size(const struct member *member, const struct device *device,
                            struct error *error)
{
    return fail(error, ERROR_NO_VIEW,
                "field '%s' takes %s, and the %s cache has no room for all of it; use a loader or "
                "numpy(), or start the daemon with a larger %s",
                member->name, size_text(field_bytes(member->column)).text, device->ledger.name,
                device->ledger.option);
}

static bool check_cached(const struct view *view, struct error *error)
{
    const struct column *column = view->member->column;
    const struct sample *samples = fetch_samples(view->fetch, 0);
    for (uint64_t chunk = 0; column->row_bytes && chunk < column->chunk_count; chunk++) {
        if (samples[chunk].whereabouts == SAMPLE_FAILED) {
            *error = *samples[chunk].error;
            return false;
        }
        if (!column_find(column, view->device, chunk)) {
            return refuse_for_size(view->member, view->device, error);
        }
    }
    return true;
}

static void hand_over(struct view *view)
{
    const struct column *column = view->member->column;
    const struct region *region = column->replicas[view->device->index].region;
    const struct outlet outlet = peer_outlet(view->peer);
    for (size_t index = 0; index < region->segment_count; index++) {
        announce_segment(&outlet, region->segments[index]);
    }
    struct array_message message;
    array_message_describe(&message, &column->field->encoding.shape, column->field->rows);
    view->peer->table = table_retain(view->table);
    peer_reply(view->peer, &REPLY(ARRAY, array, &message.array));
}

static void fetched(void *context)
{
    struct view *view = context;
    struct error error;
    if (!check_cached(view, &error)) {
        peer_refuse(view->peer, &error);
    } else if (!view->peer->closing) {
        hand_over(view);
    }
    view->peer->fetch = NULL;
    fetch_destroy(view->fetch);
    table_release(view->table);
    peer_release(view->peer);
    free(view);
}

static bool check_viewable(const struct member *member, struct device *device, struct error *error)
{
    struct column *column = member->column;
    if (!column->is_dense) {
        return fail(error, ERROR_NO_VIEW,
                    "field '%s' is cached as image files, not as one array; use a loader",
                    member->name);
    }
    if (!device->has_descriptors) {
        return fail(error, ERROR_NO_VIEW, "%s cannot share its cache; use a loader or numpy()",
                    device->name);
    }
    return column_prepare(column, device, error) &&
           (region_has_room(column->replicas[device->index].region, 0, field_bytes(column)) ||
            refuse_for_size(member, device, error));
}

static bool begin_view(struct peer *peer, const Gpufeed__View *request, struct error *error)
{
    struct server *server = peer->server;
    struct table *table = table_find(&server->cache, request->token, error);
    const struct member *member = table ? table_member(table, request->field, error) : NULL;
    struct device *device = member ? devices_find(server->devices, request->device, error) : NULL;
    if (!device || !check_viewable(member, device, error)) {
        return false;
    }

    const struct column *column = member->column;
    struct view *view =
        allocate(1, sizeof *view + column->chunk_count * sizeof view->rows[0], error);
    if (!view) {
        return false;
    }
    for (uint64_t chunk = 0; chunk < column->chunk_count; chunk++) {
        view->rows[chunk] = chunk * column->chunk_rows;
    }
    const struct fetch_request fetch = {
        .device = device,
        .columns = &member->column,
        .column_count = 1,
        .rows = view->rows,
        .row_count = column->chunk_count,
        .done = fetched,
        .context = view,
    };
    view->fetch = fetch_create(&server->intake, &fetch, error);
    if (!view->fetch) {
        free(view);
        return false;
    }
    view->peer = peer_retain(peer);
    view->table = table_retain(table);
    view->member = member;
    view->device = device;
    peer->fetch = view->fetch;
    fetch_start(view->fetch);
    return true;
}

void serve_view(struct peer *peer, const Gpufeed__View *request)
{
    struct error error;
    if (!begin_view(peer, request, &error)) {
        peer_refuse(peer, &error);
    }
}
