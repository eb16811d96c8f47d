#include "client/recovery.h"

#include "base/memory.h"
#include "base/size.h"
#include "client/client.h"
#include "client/spawn.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define SECOND UINT64_C(1000000000)

/* A publisher that is alive offers its data to a new daemon at once. */
#define PUBLISHER_NANOSECONDS (5 * SECOND)

/* A daemon that is there gets this long to answer, even if one that is not is never waited for. */
#define GREETING_NANOSECONDS (5 * SECOND)

struct lease {
    struct connection *connection;
    Gpufeed__Reply *description;
};

struct search {
    const struct endpoint *endpoint;
    uint64_t publishers_deadline;
};

static void lease_end(struct lease *lease)
{
    connection_close(lease->connection);
    reply_free(lease->description);
    *lease = (struct lease){0};
}

static bool ask(const struct search *search, const Gpufeed__Request *request, struct lease *lease,
                struct error *error)
{
    lease->connection = connection_open(search->endpoint, error);
    if (lease->connection) {
        lease->description =
            connection_insist(lease->connection, request, GPUFEED__REPLY__KIND_DATASET, error);
    }
    if (!lease->description) {
        lease_end(lease);
    }
    return lease->description != NULL;
}

static bool refuse_as_changed(const char *name, struct error *error)
{
    return fail(error, ERROR_DATA, "%s is no longer the data that it was; open it again", name);
}

/* ---- Following a reference ---- */

static bool follow(const struct search *search, const Gpufeed__Reference *reference,
                   struct lease *lease, struct error *error);

static bool reopen(const struct search *search, Gpufeed__Open *source, struct lease *lease,
                   struct error *error)
{
    while (!ask(search, &REQUEST(OPEN, open, source), lease, error)) {
        if (error->code != ERROR_NOT_FOUND || !source->published_id) {
            return false;
        }
        if (monotonic_nanoseconds() > search->publishers_deadline) {
            error_append(error, "; published data goes with its daemon unless systemd or its "
                                "publisher keeps it, so publish it again");
            return false;
        }
        if (!endpoint_pause(search->endpoint, error)) {
            return false;
        }
    }
    return true;
}

static bool rejoin(const struct search *search, const Gpufeed__Reference *reference,
                   struct lease *lease, struct error *error)
{
    size_t count = reference->n_members;
    struct lease *members = allocate(count, sizeof *members, error);
    Gpufeed__Join *join = members ? message_copy(&reference->join->base, error) : NULL;
    bool is_going = join != NULL;
    for (size_t index = 0; is_going && index < count; index++) {
        is_going = follow(search, reference->members[index], &members[index], error);
        join->fields[index]->token = is_going ? members[index].description->dataset->token : 0;
    }
    if (is_going && !ask(search, &REQUEST(JOIN, join, join), lease, error)) {
        /* Members that are leased can be unknown only to yet another daemon. */
        error->code = error->code == ERROR_NOT_FOUND ? ERROR_CONNECTION : error->code;
        is_going = false;
    }
    for (size_t index = 0; members && index < count; index++) {
        lease_end(&members[index]);
    }
    gpufeed__join__free_unpacked(join, NULL);
    free(members);
    return is_going;
}

static bool follow(const struct search *search, const Gpufeed__Reference *reference,
                   struct lease *lease, struct error *error)
{
    bool is_join = reference->join && reference->join->n_fields == reference->n_members;
    if (!is_join && !reference->open) {
        return fail(error, ERROR_NOT_FOUND,
                    "the dataset is no longer open in the daemon; open it again");
    }
    if (is_join ? !rejoin(search, reference, lease, error)
                : !reopen(search, reference->open, lease, error)) {
        return false;
    }
    const Gpufeed__Dataset *found = lease->description->dataset;
    if (found->signature != reference->signature) {
        refuse_as_changed(found->name, error);
        lease_end(lease);
    }
    return lease->description != NULL;
}

/* The very table if the daemon still has it, and otherwise its source. */
static bool find(const struct search *search, uint64_t token, const Gpufeed__Reference *reference,
                 struct lease *lease, struct error *error)
{
    Gpufeed__Attach request = GPUFEED__ATTACH__INIT;
    request.token = token;
    return ask(search, &REQUEST(ATTACH, attach, &request), lease, error) ||
           (error->code == ERROR_NOT_FOUND && follow(search, reference, lease, error));
}

/* ---- Waiting for a daemon ---- */

/* One that was stopped has removed its socket, and is not to be brought back. */
static void revive_daemon(const struct endpoint *endpoint)
{
    struct error ignored;
    const char *path = endpoint->address.sun_path;
    if (endpoint->is_revivable && *endpoint->program && access(path, F_OK) == 0) {
        (void)!spawn_daemon(endpoint->program, path, &ignored);
    }
}

static void show_wait(const struct endpoint *endpoint, uint64_t waited)
{
    Gpufeed__Progress message = GPUFEED__PROGRESS__INIT;
    message.activity = "waiting for";
    message.subject = "the daemon";
    message.unit = "seconds";
    message.done = waited / SECOND;
    message.total = endpoint->reconnect_time / SECOND;
    progress_report(&message, endpoint->progress, endpoint->context);
}

static bool try_daemon(const gf_dataset *dataset, uint64_t deadline, struct lease *lease,
                       struct error *error)
{
    const struct endpoint *endpoint = &dataset->endpoint;
    struct connection *probe = connection_open_by(
        endpoint, MAX(deadline, monotonic_nanoseconds() + GREETING_NANOSECONDS), error);
    if (!probe) {
        return false;
    }
    connection_close(probe);
    const struct search search = {
        endpoint, monotonic_nanoseconds() + MIN(endpoint->reconnect_time, PUBLISHER_NANOSECONDS)};
    if (!find(&search, dataset->token, dataset->reference, lease, error)) {
        return false;
    }
    if (lease->description->dataset->version != dataset->description->dataset->version) {
        lease_end(lease);
        return refuse_as_changed(dataset->info.name, error);
    }
    return true;
}

static bool await_lease(const gf_dataset *dataset, struct lease *lease, struct error *error)
{
    const struct endpoint *endpoint = &dataset->endpoint;
    uint64_t began = monotonic_nanoseconds();
    bool is_shown = false;
    while (!try_daemon(dataset, began + endpoint->reconnect_time, lease, error) &&
           error->code == ERROR_CONNECTION) {
        uint64_t waited = monotonic_nanoseconds() - began;
        if (waited >= endpoint->reconnect_time) {
            error_set(error, ERROR_CONNECTION,
                      "the daemon at %s has gone away, and none has taken its place in %g s",
                      endpoint->address.sun_path, (double)endpoint->reconnect_time / SECOND);
            break;
        }
        if (endpoint->progress && waited > SECOND) {
            show_wait(endpoint, waited);
            is_shown = true;
        }
        revive_daemon(endpoint);
        if (!endpoint_pause(endpoint, error)) {
            break;
        }
    }
    if (is_shown) {
        endpoint->progress(endpoint->context, NULL);
    }
    return lease->description != NULL;
}

/*
 * It takes no lock. If two threads do it at once, one may be left a stale token, and comes again.
 */
bool dataset_refresh(const gf_dataset *dataset, struct error *error)
{
    struct lease lease = {0};
    if (!await_lease(dataset, &lease, error)) {
        return false;
    }
    gf_dataset *renewed = (gf_dataset *)dataset;
    renewed->token = lease.description->dataset->token;
    lease.connection = atomic_exchange(&renewed->lease, lease.connection);
    lease_end(&lease);
    return true;
}

bool dataset_persist(const gf_dataset *dataset, dataset_request *request, void *context,
                     struct error *error)
{
    for (unsigned deaths = 1;; deaths++) {
        uint64_t token = dataset->token;
        if (request(&dataset->endpoint, token, context, error)) {
            return true;
        }
        const struct error cause = *error;
        if (cause.code != ERROR_CONNECTION && cause.code != ERROR_NOT_FOUND) {
            return false;
        }
        if (deaths == DEATHS_MAX) {
            return fail(error, ERROR_CONNECTION, "the daemon died %d times over this; see its log",
                        DEATHS_MAX);
        }
        if (!dataset_refresh(dataset, error)) {
            return false;
        }
        /* Then it was something else that was not found. */
        if (cause.code == ERROR_NOT_FOUND && token == dataset->token) {
            *error = cause;
            return false;
        }
    }
}

/* ---- In another process ---- */

gf_status gf_dataset_reference(const gf_dataset *dataset, void **bytes, size_t *size)
{
    Gpufeed__Reference reference = *dataset->reference;
    reference.token = dataset->token;
    uint8_t *packed = allocate(gpufeed__reference__get_packed_size(&reference), 1, last_error());
    if (packed) {
        *size = gpufeed__reference__pack(&reference, packed);
        *bytes = packed;
    }
    return status_of(packed);
}

gf_status gf_dataset_follow(const gf_client *client, const void *bytes, size_t size,
                            gf_dataset **dataset)
{
    struct error *error = last_error();
    Gpufeed__Reference *reference = gpufeed__reference__unpack(NULL, size, bytes);
    if (!reference) {
        return status_of(fail(error, ERROR_INVALID, "that is not a reference to a dataset"));
    }
    const struct search search = {client_endpoint(client), 0};
    struct lease lease = {0};
    bool is_found =
        find(&search, reference->token, reference, &lease, error) &&
        dataset_from_reply(lease.connection, lease.description, reference, dataset, error);
    gpufeed__reference__free_unpacked(reference, NULL);
    return status_of(is_found);
}
