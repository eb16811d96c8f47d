#include "client/connection.h"

#include "base/memory.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
#include <utlist.h>

enum {
    PAUSE_MICROSECONDS = 20000
};

/* All of them, so that a forked child can close its copies and not prolong the parent's leases. */
static struct connection *connections;
static pthread_mutex_t connections_mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_connections(void)
{
    pthread_mutex_lock(&connections_mutex);
}

static void unlock_connections(void)
{
    pthread_mutex_unlock(&connections_mutex);
}

static void close_in_child(void)
{
    struct connection *connection = NULL;
    DL_FOREACH(connections, connection) {
        if (connection->channel.socket >= 0) {
            close(connection->channel.socket);
        }
        connection->channel.socket = -1;
        connection->is_inherited = true;
    }
    unlock_connections();
}

static void watch_forks(void)
{
    pthread_atfork(lock_connections, unlock_connections, close_in_child);
}

uint64_t monotonic_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static bool check_interrupt(const struct endpoint *endpoint, struct error *error)
{
    if (endpoint->deadline && monotonic_nanoseconds() > endpoint->deadline) {
        return fail(error, ERROR_CONNECTION, "no daemon answers at %s", endpoint->address.sun_path);
    }
    return !endpoint->interrupted || !endpoint->interrupted(endpoint->context) ||
           fail(error, ERROR_INTERRUPTED, "the wait for the daemon was interrupted");
}

bool endpoint_pause(const struct endpoint *endpoint, struct error *error)
{
    usleep(PAUSE_MICROSECONDS);
    return check_interrupt(endpoint, error);
}

bool endpoint_outwait(const struct endpoint *endpoint, struct error *error)
{
    return error->code == ERROR_BUSY && endpoint_pause(endpoint, error);
}

static bool connect_socket(struct connection *connection, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);

    lock_connections();
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int number = errno;
    connection->channel = (struct channel){.socket = descriptor, .takes_descriptors = true};
    DL_APPEND(connections, connection);
    unlock_connections();
    if (descriptor < 0) {
        return fail_system(error, number, "cannot make a socket");
    }

    const struct sockaddr_un *address = &connection->endpoint.address;
    while (connect(descriptor, (const struct sockaddr *)address, sizeof *address) < 0) {
        if (errno == ENOENT || errno == ENOTDIR || errno == ECONNREFUSED) {
            return fail(error, ERROR_CONNECTION,
                        "no daemon answers at %s; start one with `gpufeed serve`",
                        address->sun_path);
        }
        if (errno == EACCES) {
            return fail(
                error, ERROR_PERMISSION,
                "the socket %s is closed to this user; ask its owner for access, or name no "
                "socket (unset " SOCKET_VARIABLE ") to get a daemon of your own",
                address->sun_path);
        }
        if (errno != EAGAIN) {
            return fail_system(error, errno, "cannot connect to %s", address->sun_path);
        }
        if (!endpoint_pause(&connection->endpoint, error)) {
            return false;
        }
    }
    return true;
}

static bool greet(struct connection *connection, struct error *error)
{
    Gpufeed__Hello hello = GPUFEED__HELLO__INIT;
    hello.oldest_version = PROTOCOL_OLDEST;
    hello.newest_version = PROTOCOL_NEWEST;
    hello.release = GPUFEED_VERSION;
    hello.wants_progress = connection->endpoint.progress != NULL;
    Gpufeed__Reply *reply = connection_ask(connection, &REQUEST(HELLO, hello, &hello),
                                           GPUFEED__REPLY__KIND_HELLO, error);
    connection->endpoint.is_revivable = reply && reply->hello->is_revivable;
    reply_free(reply);
    return reply != NULL;
}

struct connection *connection_open(const struct endpoint *endpoint, struct error *error)
{
    struct connection *connection = allocate(1, sizeof *connection, error);
    if (!connection) {
        return NULL;
    }
    connection->references = 1;
    connection->endpoint = *endpoint;
    connection->asked_at = monotonic_nanoseconds();
    if (!connect_socket(connection, error) || !greet(connection, error)) {
        connection_close(connection);
        return NULL;
    }
    return connection;
}

struct connection *connection_open_by(const struct endpoint *endpoint, uint64_t deadline,
                                      struct error *error)
{
    struct endpoint hurried = *endpoint;
    hurried.deadline = deadline;
    struct connection *connection = connection_open(&hurried, error);
    if (connection) {
        connection->endpoint.deadline = 0;
    }
    return connection;
}

struct connection *connection_retain(struct connection *connection)
{
    connection->references++;
    return connection;
}

void connection_close(struct connection *connection)
{
    if (connection && !--connection->references) {
        lock_connections();
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is listed
        DL_DELETE(connections, connection);
        channel_close(&connection->channel);
        unlock_connections();
        reply_free(connection->progress);
        free(connection);
    }
}

static bool explain_failure(const struct connection *connection, struct error *error)
{
    if (error->code == ERROR_CONNECTION) {
        error_set(error, ERROR_CONNECTION, "the daemon at %s has gone away",
                  connection->endpoint.address.sun_path);
    }
    return false;
}

bool connection_send(struct connection *connection, const Gpufeed__Request *request,
                     struct error *error)
{
    if (!channel_queue(&connection->channel, &request->base, -1, error)) {
        return false;
    }
    /* If the daemon has hung up, it may have said why. That is for the next read to find. */
    return channel_flush(&connection->channel, error) != FLOW_FAILED ||
           error->code == ERROR_CONNECTION;
}

static void show_progress(struct connection *connection)
{
    const struct endpoint *endpoint = &connection->endpoint;
    if (connection->progress && endpoint->progress) {
        progress_report(connection->progress->progress, endpoint->progress, endpoint->context);
        connection->shows_progress = true;
    }
    reply_free(connection->progress);
    connection->progress = NULL;
}

static void end_progress(struct connection *connection)
{
    reply_free(connection->progress);
    connection->progress = NULL;
    if (connection->shows_progress) {
        connection->shows_progress = false;
        connection->endpoint.progress(connection->endpoint.context, NULL);
    }
}

/* Keeps only the latest word of progress: a trainer that was busy has not been waiting. */
static enum flow receive_past_progress(struct connection *connection, Gpufeed__Reply **reply,
                                       struct error *error)
{
    for (;;) {
        ProtobufCMessage *message = NULL;
        enum flow flow =
            channel_receive(&connection->channel, &gpufeed__reply__descriptor, &message, error);
        *reply = (Gpufeed__Reply *)message;
        if (!*reply || (*reply)->kind_case != GPUFEED__REPLY__KIND_PROGRESS) {
            return flow;
        }
        reply_free(connection->progress);
        connection->progress = *reply;
    }
}

bool connection_poll(struct connection *connection, Gpufeed__Reply **reply, struct error *error)
{
    enum flow flow = receive_past_progress(connection, reply, error);
    if (flow != FLOW_BLOCKED) {
        end_progress(connection);
    }
    if (flow == FLOW_FAILED) {
        return explain_failure(connection, error);
    }
    if (*reply && (*reply)->kind_case == GPUFEED__REPLY__KIND_ERROR) {
        error_from_wire(error, (*reply)->error);
        reply_free(*reply);
        *reply = NULL;
        return false;
    }
    return true;
}

bool connection_wait(struct connection *connection, uint64_t nanoseconds, struct error *error)
{
    show_progress(connection);
    bool is_sending = channel_flush(&connection->channel, error) == FLOW_BLOCKED;
    struct pollfd wanted = {connection->channel.socket, POLLIN | (is_sending ? POLLOUT : 0), 0};
    bool signalled = ppoll(&wanted, 1, &(struct timespec){0, (long)nanoseconds}, NULL) < 0;

    uint64_t now = monotonic_nanoseconds();
    if (!signalled && now - connection->asked_at < PATIENCE_NANOSECONDS) {
        return true;
    }
    connection->asked_at = now;
    if (!check_interrupt(&connection->endpoint, error)) {
        end_progress(connection);
        return false;
    }
    return true;
}

Gpufeed__Reply *connection_receive(struct connection *connection, struct error *error)
{
    Gpufeed__Reply *reply = NULL;
    while (connection_poll(connection, &reply, error) && !reply) {
        if (!connection_wait(connection, PATIENCE_NANOSECONDS, error)) {
            break;
        }
    }
    return reply;
}

Gpufeed__Reply *connection_ask(struct connection *connection, const Gpufeed__Request *request,
                               Gpufeed__Reply__KindCase kind, struct error *error)
{
    if (request && !connection_send(connection, request, error)) {
        return NULL;
    }
    Gpufeed__Reply *reply = connection_receive(connection, error);
    if (reply && reply->kind_case != kind) {
        reply_reject(reply, error);
        return NULL;
    }
    return reply;
}

Gpufeed__Reply *connection_insist(struct connection *connection, const Gpufeed__Request *request,
                                  Gpufeed__Reply__KindCase kind, struct error *error)
{
    Gpufeed__Reply *reply = NULL;
    do {
        reply = connection_ask(connection, request, kind, error);
    } while (!reply && endpoint_outwait(&connection->endpoint, error));
    return reply;
}

Gpufeed__Reply *endpoint_ask(const struct endpoint *endpoint, const Gpufeed__Request *request,
                             Gpufeed__Reply__KindCase kind, struct error *error)
{
    struct connection *connection = connection_open(endpoint, error);
    Gpufeed__Reply *reply = connection ? connection_insist(connection, request, kind, error) : NULL;
    connection_close(connection);
    return reply;
}

bool endpoint_ask_json(const struct endpoint *endpoint, const Gpufeed__Request *request,
                       char **json, struct error *error)
{
    bool is_status = request->kind_case == GPUFEED__REQUEST__KIND_STATUS;
    Gpufeed__Reply *reply =
        endpoint_ask(endpoint, request,
                     is_status ? GPUFEED__REPLY__KIND_STATUS : GPUFEED__REPLY__KIND_REPORT, error);
    char *copy = reply ? duplicate(is_status ? reply->status : reply->report, error) : NULL;
    reply_free(reply);
    if (copy) {
        *json = copy;
    }
    return copy != NULL;
}

void *message_copy(const ProtobufCMessage *message, struct error *error)
{
    uint8_t *bytes = allocate(protobuf_c_message_get_packed_size(message), 1, error);
    if (!bytes) {
        return NULL;
    }
    size_t size = protobuf_c_message_pack(message, bytes);
    void *copy = protobuf_c_message_unpack(message->descriptor, NULL, size, bytes);
    free(bytes);
    if (!copy) {
        error_set(error, ERROR_MEMORY, "out of memory");
    }
    return copy;
}

bool reply_reject(Gpufeed__Reply *reply, struct error *error)
{
    error_set(error, ERROR_VERSION, "the daemon sent an unexpected reply (%d)", reply->kind_case);
    reply_free(reply);
    return false;
}

void reply_free(Gpufeed__Reply *reply)
{
    if (reply) {
        gpufeed__reply__free_unpacked(reply, NULL);
    }
}
