/* Fills the caches with a table, and reports where it is and which samples are bad. */
#include "base/memory.h"
#include "daemon/cache/windows.h"
#include "daemon/feed/population.h"
#include "daemon/server/json.h"
#include "daemon/server/requests.h"

#include <stdlib.h>
#include <string.h>

enum {
    BAD_LISTED_MAX = 10000
};

struct span {
    uint64_t first;
    uint64_t end;
};

struct loading {
    struct peer *peer;
    struct table *table;
    struct device *device;
    struct span *spans; /* of bad rows; those of different fields may overlap */
    size_t span_count;
    size_t span_capacity;
    json_t *bad;
    struct error last_bad;
    struct column *columns[];
};

static bool note_bad(void *context, uint64_t row, uint64_t count, const struct error *error)
{
    struct loading *loading = context;
    struct error no_memory;
    if (!reserve_items((void *)&loading->spans, &loading->span_capacity, loading->span_count + 1,
                       sizeof *loading->spans, &no_memory)) {
        return false;
    }
    loading->spans[loading->span_count++] = (struct span){row, row + count};
    /* All rows of an array's file fail alike. */
    if (json_array_size(loading->bad) < BAD_LISTED_MAX &&
        strcmp(error->message, loading->last_bad.message) != 0) {
        loading->bad = json_with(loading->bad, json_pack("{sI so}", "index", (json_int_t)row,
                                                         "error", json_text(error->message)));
    }
    loading->last_bad = *error;
    return true;
}

static int compare_spans(const void *one, const void *other)
{
    uint64_t left = ((const struct span *)one)->first;
    uint64_t right = ((const struct span *)other)->first;
    return (left > right) - (left < right);
}

static uint64_t count_bad(struct loading *loading)
{
    if (!loading->spans) {
        return 0;
    }
    qsort(loading->spans, loading->span_count, sizeof *loading->spans, compare_spans);
    uint64_t count = 0;
    uint64_t reached = 0;
    for (size_t index = 0; index < loading->span_count; index++) {
        const struct span *span = &loading->spans[index];
        count += span->end - clamp(reached, span->first, span->end);
        reached = MAX(reached, span->end);
    }
    return count;
}

/* The bytes that a loader would find on a GPU, on the host, and in neither. */
static void weigh(const struct column *column, const struct device *device, uint64_t bytes[3])
{
    for (uint64_t chunk = 0; chunk < column->chunk_count; chunk++) {
        bool is_there = !device_is_host(device) && column_find(column, device, chunk);
        const struct device *holder = is_there ? device : column_holder(column, chunk);
        if (holder) {
            bytes[device_is_host(holder)] += column_placed_bytes(column, holder, chunk);
        } else {
            bytes[2] += column_chunk_bytes(column, chunk);
        }
    }
}

static json_t *describe(struct loading *loading)
{
    uint64_t bytes[3] = {0};
    for (size_t index = 0; index < loading->table->member_count; index++) {
        weigh(column_base(loading->columns[index]), loading->device, bytes);
    }
    return json_pack("{sI sI sI sI sO}", "device_bytes", (json_int_t)bytes[0], "host_bytes",
                     (json_int_t)bytes[1], "storage_bytes", (json_int_t)bytes[2], "bad_count",
                     (json_int_t)count_bad(loading), "bad", loading->bad);
}

static void loaded(void *context, const struct error *failure)
{
    struct loading *loading = context;
    struct peer *peer = loading->peer;
    peer->fill = NULL;
    if (failure) {
        peer_refuse(peer, failure);
    } else {
        json_reply(peer, GPUFEED__REPLY__KIND_REPORT, describe(loading));
    }
    json_decref(loading->bad);
    free(loading->spans);
    table_release(loading->table);
    free(loading);
    peer_release(peer);
}

static bool start(struct loading *loading, const Gpufeed__Load *request, struct error *error)
{
    const struct table *table = loading->table;
    for (size_t index = 0; index < table->member_count; index++) {
        struct column *column = table->members[index].column;
        loading->columns[index] = request->n_rows ? column : column_base(column);
        if (!column_prepare(loading->columns[index], loading->device, error)) {
            return false;
        }
    }
    const struct fill_request fill = {
        .device = loading->device,
        .columns = loading->columns,
        .column_count = table->member_count,
        .rows = request->n_rows ? request->rows : NULL,
        .row_count = request->n_rows,
        .bad = note_bad,
        .done = loaded,
        .context = loading,
    };
    loading->peer->fill = fill_start(&loading->peer->server->intake, &fill, error);
    return loading->peer->fill != NULL;
}

void serve_load(struct peer *peer, const Gpufeed__Load *request)
{
    struct server *server = peer->server;
    struct error error;
    struct table *table = access_find_table(peer, request->token, &error);
    struct device *device = table ? devices_find(server->devices, request->device, &error) : NULL;
    struct loading *loading =
        device && rows_check(request->rows, request->n_rows, table->length, &error)
            ? allocate(1, sizeof *loading + table->member_count * sizeof(struct column *), &error)
            : NULL;
    if (loading) {
        *loading = (struct loading){.peer = peer, .table = table, .device = device};
    }
    if (!loading || !start(loading, request, &error)) {
        free(loading);
        refuse_or_defer(peer, &error);
        return;
    }
    loading->bad = json_array();
    table_retain(table);
    peer_retain(peer);
}
