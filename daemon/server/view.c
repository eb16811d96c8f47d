/* A view is a whole field, brought into one device's cache and handed over as that cache itself. */
#include "base/memory.h"
#include "daemon/cache/compression.h"
#include "daemon/cache/eviction.h"
#include "daemon/server/requests.h"
#include "proto/messages.h"

#include <stdlib.h>

/* While it is being filled. */
struct view {
    struct peer *peer;
    struct table *table;
    const struct member *member;
    struct device *device;
};

static const struct region *region_of(const struct view *view)
{
    return view->member->column->replicas[view->device->index].region;
}

static bool refuse_for_size(const struct view *view, struct error *error)
{
    const struct ledger *ledger = &view->device->ledger;
    return fail(error, ERROR_NO_VIEW,
                "field '%s' takes %s, and the %s cache has no room for all of it; use a loader or "
                "numpy(), or start the daemon with a larger %s",
                view->member->name, size_text(column_cached_bytes(view->member->column)).text,
                ledger->name, ledger->option);
}

/* The column is kept by now, so the room comes from others. */
static bool make_room(const struct view *view, struct error *error)
{
    const struct column *column = view->member->column;
    const struct region *region = region_of(view);
    uint64_t lack =
        ledger_lack(&view->device->ledger, region->capacity - region->backed, FOR_KEEPS);
    if (column->retreat.is_under_way ||
        (lack && evict_bytes(column->dataset->cache, view->device, lack))) {
        return fail(error, ERROR_BUSY, "the cache is making room");
    }
    return !lack || refuse_for_size(view, error);
}

/* There was room when the filling began, so either another cache or another process took it. */
static bool explain_gap(const struct view *view, struct error *error)
{
    if (!make_room(view, error)) {
        return false;
    }
    const struct region *region = region_of(view);
    if (uv_hrtime() > view->device->full_until ||
        evict_bytes(&view->peer->server->cache, view->device, region->capacity - region->backed)) {
        return fail(error, ERROR_BUSY, "the cache is making room");
    }
    return fail(error, ERROR_NO_VIEW,
                "field '%s' takes %s, and other processes leave too little of %s for it; use a "
                "loader or numpy()",
                view->member->name, size_text(column_cached_bytes(view->member->column)).text,
                view->device->name);
}

static bool check_cached(const struct view *view, struct error *error)
{
    const struct column *column = view->member->column;
    for (uint64_t chunk = 0; column->row_bytes && chunk < column->chunk_count; chunk++) {
        if (!column_find(column, view->device, chunk)) {
            return explain_gap(view, error);
        }
    }
    return true;
}

static void hand_over(struct view *view)
{
    const struct column *column = view->member->column;
    const struct region *region = region_of(view);
    const struct outlet outlet = peer_outlet(view->peer);
    for (size_t index = 0; index < region->segment_count; index++) {
        announce_segment(&outlet, region->segments[index]);
    }
    struct array_message message;
    array_message_describe(&message, &column->field->encoding.shape, column->field->rows);
    view->peer->table = table_retain(view->table);
    peer_reply(view->peer, &REPLY(ARRAY, array, &message.array));
}

static bool stop_at_bad(void *context, uint64_t row, uint64_t count, const struct error *error)
{
    return false;
}

static void filled(void *context, const struct error *failure)
{
    struct view *view = context;
    struct peer *peer = view->peer;
    struct error error;
    peer->fill = NULL;
    if (failure || !check_cached(view, &error)) {
        peer_end_view(peer);
        peer_refuse(peer, failure ? failure : &error);
    } else {
        hand_over(view);
    }
    table_release(view->table);
    peer_release(peer);
    free(view);
}

static bool check_viewable(const struct peer *peer, const struct member *member,
                           struct device *device, struct error *error)
{
    if (!access_may_view(peer, member->column->dataset)) {
        return fail(error, ERROR_NO_VIEW,
                    "a view of field '%s' is the shared cache itself, which only its publisher and "
                    "a dataset's view_groups are trusted with; use a loader or numpy()",
                    member->name);
    }
    if (!member->column->is_dense || member->column->windows) {
        bool is_images = field_is_images(member->column->field);
        const char *form = member->column->windows ? "a run of tokens" : "samples of many shapes";
        return fail(error, ERROR_NO_VIEW,
                    "field '%s' is cached as %s, not as one array; use a loader", member->name,
                    is_images ? "image files" : form);
    }
    if (!device->has_descriptors) {
        return fail(error, ERROR_NO_VIEW, "%s cannot share its cache; use a loader or numpy()",
                    device->name);
    }
    if (compression_choose(member->column, device).compressor) {
        return fail(error, ERROR_NO_VIEW,
                    "field '%s' takes %s, so the GPU caches it compressed; use a loader or "
                    "numpy(), or start the daemon with a larger %s",
                    member->name, size_text(column_cached_bytes(member->column)).text,
                    device->ledger.option);
    }
    return column_prepare(member->column, device, error);
}

static bool begin_filling(struct view *view, struct error *error)
{
    struct peer *peer = view->peer;
    struct column *column = view->member->column;
    peer->view.column = column;
    peer->view.device = view->device;
    column_add_view(column, view->device);
    dataset_add_user(column->dataset);

    const struct fill_request request = {
        .device = view->device,
        .columns = &view->member->column,
        .column_count = 1,
        .bad = stop_at_bad,
        .done = filled,
        .context = view,
    };
    peer->fill = make_room(view, error) ? fill_start(&peer->server->intake, &request, error) : NULL;
    return peer->fill != NULL;
}

void serve_view(struct peer *peer, const Gpufeed__View *request)
{
    struct server *server = peer->server;
    struct error error;
    struct table *table = access_find_table(peer, request->token, &error);
    const struct member *member = table ? table_member(table, request->field, &error) : NULL;
    struct device *device = member ? devices_find(server->devices, request->device, &error) : NULL;
    struct view *view = device && check_viewable(peer, member, device, &error)
                            ? allocate(1, sizeof *view, &error)
                            : NULL;
    if (view) {
        *view = (struct view){peer, table, member, device};
    }
    if (!view || !begin_filling(view, &error)) {
        free(view);
        peer_end_view(peer);
        refuse_or_defer(peer, &error);
        return;
    }
    table_retain(table);
    peer_retain(peer);
}
