/* Finding a daemon, and the requests that concern it as a whole. */
#include "client/client.h"

#include "base/memory.h"
#include "base/size.h"
#include "client/spawn.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>

/* For a daemon that another client is starting, or that is still on its way out. */
#define START_NANOSECONDS UINT64_C(30000000000)

#define RECONNECT_VARIABLE "GPUFEED_RECONNECT_SECONDS"
#define RECONNECT_SECONDS 30

static bool try_connecting(gf_client *client, const struct endpoint *endpoint, struct error *error)
{
    client->connection = connection_open(endpoint, error);
    return client->connection != NULL;
}

static bool start_and_connect(gf_client *client, const struct endpoint *endpoint,
                              struct error *error)
{
    uint64_t deadline = monotonic_nanoseconds() + START_NANOSECONDS;
    for (;;) {
        client->started_daemon = spawn_daemon(endpoint->program, endpoint->address.sun_path, error);
        if (!client->started_daemon && error->code != ERROR_EXISTS) {
            return false;
        }
        if (try_connecting(client, endpoint, error)) {
            return true;
        }
        if (error->code != ERROR_CONNECTION || monotonic_nanoseconds() > deadline ||
            !endpoint_pause(endpoint, error)) {
            return false;
        }
    }
}

static bool choose_reconnect_time(const gf_client_options *options, uint64_t *nanoseconds,
                                  struct error *error)
{
    double seconds = options->reconnect_seconds;
    const char *text = getenv(RECONNECT_VARIABLE);
    char *end = "";
    if (seconds == 0) {
        seconds = text && *text ? strtod(text, &end) : RECONNECT_SECONDS;
    }
    *nanoseconds = (uint64_t)(1e9 * (seconds > 0 ? MIN(seconds, INT32_MAX) : 0));
    return !*end || fail(error, ERROR_INVALID, RECONNECT_VARIABLE " is '%s', not a number", text);
}

static bool find_daemon(gf_client *client, const gf_client_options *options, struct error *error)
{
    struct endpoint endpoint = {
        .interrupted = options->interrupted,
        .progress = options->progress,
        .context = options->context,
    };
    const char *named = options->socket ? options->socket : address_override();
    if (!options->never_start) {
        snprintf(endpoint.program, sizeof endpoint.program, "%s",
                 options->daemon_program ? options->daemon_program : "gpufeed");
    }
    if (!choose_reconnect_time(options, &endpoint.reconnect_time, error) ||
        !address_from_path(&endpoint.address, named ? named : SYSTEM_SOCKET, error)) {
        return false;
    }
    if (try_connecting(client, &endpoint, error)) {
        return true;
    }
    /* A system daemon that will not have this user is as good as none. */
    bool is_absent = error->code == ERROR_CONNECTION || error->code == ERROR_PERMISSION;
    if (named || !is_absent || !address_of_user(&endpoint.address, error)) {
        return false;
    }
    if (try_connecting(client, &endpoint, error)) {
        return true;
    }
    return error->code == ERROR_CONNECTION && *endpoint.program &&
           start_and_connect(client, &endpoint, error);
}

gf_status gf_client_connect(const gf_client_options *given, gf_client **result)
{
    struct error *error = last_error();
    gf_client_options options;
    gf_client *client = allocate(1, sizeof *client, error);
    if (!client || !options_read(&options, sizeof options, given, error) ||
        !find_daemon(client, &options, error)) {
        free(client);
        return status_of(false);
    }
    *result = client;
    return GF_OK;
}

void gf_client_close(gf_client *client)
{
    if (client) {
        connection_close(client->connection);
        free(client);
    }
}

const char *gf_client_socket(const gf_client *client)
{
    return client_endpoint(client)->address.sun_path;
}

bool gf_client_started_daemon(const gf_client *client)
{
    return client->started_daemon;
}

gf_status gf_client_status(const gf_client *client, char **json)
{
    Gpufeed__Empty empty = GPUFEED__EMPTY__INIT;
    return status_of(endpoint_ask_json(client_endpoint(client), &REQUEST(STATUS, status, &empty),
                                       json, last_error()));
}

/* A file that has been removed may still be cached. */
static char *resolve_even_if_gone(const char *name)
{
    char *path = realpath(name, NULL);
    if (path) {
        return path;
    }
    struct error ignored;
    char *head = duplicate(name, &ignored);
    char *tail = duplicate(name, &ignored);
    char *folder = head && tail ? realpath(dirname(head), NULL) : NULL;
    path = folder ? format_text(&ignored, "%s/%s", folder[1] ? folder : "", basename(tail)) : NULL;
    free(folder);
    free(tail);
    free(head);
    return path;
}

gf_status gf_client_drop(const gf_client *client, const char *name, char **json)
{
    char *path = resolve_even_if_gone(wire_text(name));
    Gpufeed__Drop request = GPUFEED__DROP__INIT;
    request.name = wire_text(name);
    request.path = wire_text(path);
    bool dropped = endpoint_ask_json(client_endpoint(client), &REQUEST(DROP, drop, &request), json,
                                     last_error());
    free(path);
    return status_of(dropped);
}

gf_status gf_client_stop_daemon(const gf_client *client)
{
    struct error *error = last_error();
    struct connection *connection = connection_open(client_endpoint(client), error);
    if (!connection) {
        return status_of(false);
    }
    /* The answer is that the connection closes. */
    Gpufeed__Empty empty = GPUFEED__EMPTY__INIT;
    Gpufeed__Reply *reply =
        connection_ask(connection, &REQUEST(STOP, stop, &empty), GPUFEED__REPLY__KIND_DONE, error);
    bool stopped = reply || error->code == ERROR_CONNECTION;
    reply_free(reply);
    connection_close(connection);
    return status_of(stopped);
}
