#include "client/custody.h"

#include "base/memory.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>
#include <utlist.h>

#define GREETING_NANOSECONDS UINT64_C(5000000000)

enum {
    RETRY_MILLISECONDS = 20
};

struct part {
    Gpufeed__Reply *message;
    int descriptor;
};

struct parts {
    struct part *all;
    size_t count;
    size_t capacity;
};

/* One published dataset. */
struct ward {
    struct endpoint endpoint;
    Gpufeed__Keep request;
    uint64_t serial;
    bool has_lost_name;
    struct parts parts;
    struct connection *connection; /* on which word comes; NULL while there is no daemon */
    uint64_t deadline;
    struct ward *next_orphan;
    struct ward *prev;
    struct ward *next;
};

/* The mutex is for a fork, whose child must close every descriptor. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct ward *wards;
static int poller = -1;

static void parts_free(struct parts *parts)
{
    for (size_t index = 0; index < parts->count; index++) {
        close(parts->all[index].descriptor);
        reply_free(parts->all[index].message);
    }
    free(parts->all);
}

static void ward_destroy(struct ward *ward)
{
    pthread_mutex_lock(&mutex);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is listed
    DL_DELETE(wards, ward);
    parts_free(&ward->parts);
    pthread_mutex_unlock(&mutex);
    connection_close(ward->connection);
    free(ward->request.name);
    free(ward);
}

/* ---- With the daemon ---- */

/* The program has the first claim on descriptors, and above all on those that select() takes. */
static bool stow(int *descriptor)
{
    struct rlimit limit;
    if (*descriptor < 0 || getrlimit(RLIMIT_NOFILE, &limit) < 0) {
        return false;
    }
    int low = *descriptor;
    int high = limit.rlim_cur / 4 >= FD_SETSIZE ? fcntl(low, F_DUPFD_CLOEXEC, FD_SETSIZE) : -1;
    if (high >= 0) {
        *descriptor = high;
        close(low);
    }
    return (rlim_t)*descriptor < limit.rlim_cur / 2;
}

static bool receive_parts(struct connection *connection, struct parts *parts, struct error *error)
{
    for (;;) {
        if (!reserve_items(&parts->all, &parts->capacity, parts->count + 1, sizeof *parts->all,
                           error)) {
            return false;
        }
        Gpufeed__Reply *reply = connection_receive(connection, error);
        if (!reply || reply->kind_case != GPUFEED__REPLY__KIND_KEEPSAKE) {
            reply_free(reply);
            return reply != NULL;
        }
        struct part *part = &parts->all[parts->count++];
        *part = (struct part){reply, channel_take_descriptor(&connection->channel)};
        if (!stow(&part->descriptor) || parts->count > KEEPSAKES_MAX) {
            return fail(error, ERROR_SYSTEM, "the data is in too many parts");
        }
    }
}

static bool keep(struct ward *ward, struct connection *connection, struct error *error)
{
    struct parts parts = {0};
    bool is_kept = connection_send(connection, &REQUEST(KEEP, keep, &ward->request), error) &&
                   receive_parts(connection, &parts, error);
    pthread_mutex_lock(&mutex);
    parts_free(is_kept ? &ward->parts : &parts);
    ward->parts = is_kept ? parts : ward->parts;
    pthread_mutex_unlock(&mutex);
    return is_kept;
}

static bool await_done(struct connection *connection, const Gpufeed__Request *request,
                       struct error *error)
{
    Gpufeed__Reply *reply = connection_ask(connection, request, GPUFEED__REPLY__KIND_DONE, error);
    reply_free(reply);
    return reply != NULL;
}

static bool offer(const struct ward *ward, struct connection *connection, struct error *error)
{
    const struct parts *parts = &ward->parts;
    Gpufeed__Offer request = GPUFEED__OFFER__INIT;
    request.count = (uint32_t)parts->count;
    request.has_lost_name = ward->has_lost_name;
    bool is_going = await_done(connection, &REQUEST(OFFER, offer, &request), error);
    for (const struct part *part = parts->all; is_going && part < parts->all + parts->count;
         part++) {
        is_going = channel_queue(&connection->channel,
                                 &REQUEST(KEEPSAKE, keepsake, part->message->keepsake).base,
                                 part->descriptor, error);
    }
    return is_going && await_done(connection, NULL, error);
}

/* From its success on, the ward is the thread's. */
static bool present(struct ward *ward, struct error *error)
{
    struct connection *connection = connection_open_by(&ward->endpoint, ward->deadline, error);
    bool is_kept =
        connection && (keep(ward, connection, error) ||
                       (error->code == ERROR_NOT_FOUND && ward->parts.count &&
                        offer(ward, connection, error) && keep(ward, connection, error)));
    /* Word that came with the last reply would never wake the thread. */
    bool has_word = is_kept && channel_has_message(&connection->channel);
    struct epoll_event event = {EPOLLIN, {.ptr = ward}};
    pthread_mutex_lock(&mutex);
    bool is_watched = is_kept && !has_word && stow(&connection->channel.socket) &&
                      epoll_ctl(poller, EPOLL_CTL_ADD, connection->channel.socket, &event) == 0;
    ward->connection = is_watched ? connection : NULL;
    pthread_mutex_unlock(&mutex);
    if (is_watched) {
        return true;
    }
    connection_close(connection);
    return is_kept && fail(error, ERROR_SYSTEM, "the data cannot be watched");
}

/* ---- The thread ---- */

/* Fails with ERROR_CONNECTION if the daemon has gone, and otherwise if the data has. */
static bool hear(struct ward *ward, struct error *error)
{
    pthread_mutex_lock(&mutex);
    struct connection *connection = ward->connection;
    pthread_mutex_unlock(&mutex);

    Gpufeed__Reply *reply = NULL;
    while (connection_poll(connection, &reply, error)) {
        if (!reply) {
            return true;
        }
        ward->has_lost_name = true;
        reply_free(reply);
    }
    epoll_ctl(poller, EPOLL_CTL_DEL, connection->channel.socket, NULL);
    connection_close(connection);
    ward->connection = NULL;
    ward->deadline = monotonic_nanoseconds() + ward->endpoint.reconnect_time;
    return false;
}

/* Returns those that are to be tried again. */
static struct ward *try_orphans(struct ward *orphans)
{
    struct ward *left = NULL;
    while (orphans) {
        struct ward *ward = orphans;
        orphans = ward->next_orphan;
        struct error error;
        if (present(ward, &error)) {
            continue;
        }
        /* This is the only copy, so want of memory is worth waiting out too. */
        bool may_pass = error.code == ERROR_CONNECTION || error.code == ERROR_BUSY ||
                        error.code == ERROR_MEMORY;
        if (may_pass && monotonic_nanoseconds() < ward->deadline) {
            LL_PREPEND2(left, ward, next_orphan);
        } else {
            ward_destroy(ward);
        }
    }
    return left;
}

static void *watch(void *unused)
{
    struct ward *orphans = NULL;
    for (;;) {
        struct epoll_event event;
        struct error error;
        if (epoll_wait(poller, &event, 1, orphans ? RETRY_MILLISECONDS : -1) != 1) {
            orphans = try_orphans(orphans);
            continue;
        }
        struct ward *ward = event.data.ptr;
        if (hear(ward, &error)) {
            continue;
        }
        if (error.code == ERROR_CONNECTION) {
            LL_PREPEND2(orphans, ward, next_orphan);
        } else {
            ward_destroy(ward);
        }
    }
    return NULL;
}

static void lock_wards(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock_wards(void)
{
    pthread_mutex_unlock(&mutex);
}

static void forget_in_child(void)
{
    for (; wards; wards = wards->next) {
        parts_free(&wards->parts);
    }
    close(poller);
    poller = -1;
    unlock_wards();
}

static void watch_forks(void)
{
    pthread_atfork(lock_wards, unlock_wards, forget_in_child);
}

/* With the mutex held. The thread takes no signal, since those are the program's. */
static void start_thread(void)
{
    poller = epoll_create1(EPOLL_CLOEXEC);
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread = 0;
    if (poller >= 0 && pthread_create(&thread, &attributes, watch, NULL) != 0) {
        close(poller);
        poller = -1;
    }
    pthread_attr_destroy(&attributes);
}

/* With the mutex held. A program may publish the same data in a loop. */
static bool has_twin(const struct ward *ward)
{
    const struct ward *other = NULL;
    DL_FOREACH(wards, other) {
        if (other->serial == ward->serial &&
            other->request.published_id == ward->request.published_id &&
            !strcmp(other->endpoint.address.sun_path, ward->endpoint.address.sun_path)) {
            return true;
        }
    }
    return false;
}

void custody_take(const struct endpoint *endpoint, const Gpufeed__Dataset *dataset)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct error error;
    struct ward *ward = endpoint->reconnect_time ? allocate(1, sizeof *ward, &error) : NULL;
    if (!ward) {
        return;
    }
    ward->endpoint.address = endpoint->address;
    ward->endpoint.reconnect_time = endpoint->reconnect_time;
    gpufeed__keep__init(&ward->request);
    ward->request.published_id = dataset->published_id;
    ward->request.name = duplicate(dataset->name, &error);
    ward->serial = dataset->serial;
    ward->deadline = monotonic_nanoseconds() + GREETING_NANOSECONDS;

    pthread_once(&once, watch_forks);
    lock_wards();
    bool is_needless = has_twin(ward);
    DL_APPEND(wards, ward);
    if (poller < 0) {
        start_thread();
    }
    unlock_wards();
    if (is_needless || !ward->request.name || !present(ward, &error)) {
        ward_destroy(ward);
    }
}
