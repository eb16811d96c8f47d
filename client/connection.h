/* A connection to the daemon. Each dataset, view and loader has its own, which is its lease. */
#pragma once

#include "client/progress.h"
#include "proto/address.h"
#include "proto/channel.h"
#include "proto/messages.h"

#include <limits.h>

/* Where the daemon is, and how to wait for it. Objects copy it, so none depends on another. */
struct endpoint {
    struct sockaddr_un address;
    bool (*interrupted)(void *context);
    progress_callback *progress;
    void *context;
    uint64_t deadline;       /* for any wait, by monotonic_nanoseconds; or 0 */
    uint64_t reconnect_time; /* how long a daemon that has gone is waited for, in nanoseconds */
    bool is_revivable;       /* by the last daemon's word */
    char program[PATH_MAX];  /* that may be started, or "" */
};

/* The longest that any wait goes without asking whether it is interrupted. */
#define PATIENCE_NANOSECONDS UINT64_C(100000000)

struct connection {
    _Atomic size_t references;
    struct channel channel;
    struct endpoint endpoint;
    uint64_t asked_at;        /* whether it is interrupted */
    bool is_inherited;        /* by a forked child, in which it is closed */
    Gpufeed__Reply *progress; /* that has come, to be shown if there is a wait */
    bool shows_progress;
    struct connection *prev;
    struct connection *next;
};

/* Connects and agrees on a version. ERROR_CONNECTION if no daemon is there. */
MUST_CHECK struct connection *connection_open(const struct endpoint *endpoint, struct error *error);

/* The same, but it waits for the greeting only until the deadline. A manager may be listening. */
MUST_CHECK struct connection *connection_open_by(const struct endpoint *endpoint, uint64_t deadline,
                                                 struct error *error);
struct connection *connection_retain(struct connection *connection);

/* It closes with its last reference. */
void connection_close(struct connection *connection);

/* Does not wait. What the socket does not take at once goes out during later waits. */
MUST_CHECK bool connection_send(struct connection *connection, const Gpufeed__Request *request,
                                struct error *error);

/* Sets `*reply` to NULL if none has come. An Error from the daemon is a failure. */
MUST_CHECK bool connection_poll(struct connection *connection, Gpufeed__Reply **reply,
                                struct error *error);

/* Returns when there may be a reply, or after about that long. */
MUST_CHECK bool connection_wait(struct connection *connection, uint64_t nanoseconds,
                                struct error *error);

/* Waits for the next reply. Free it with reply_free. */
MUST_CHECK Gpufeed__Reply *connection_receive(struct connection *connection, struct error *error);

/* Sends the request unless it is NULL, and waits for a reply of the given kind. */
MUST_CHECK Gpufeed__Reply *connection_ask(struct connection *connection,
                                          const Gpufeed__Request *request,
                                          Gpufeed__Reply__KindCase kind, struct error *error);

/* For a request that may be repeated: asks again for as long as the daemon is busy. */
MUST_CHECK Gpufeed__Reply *connection_insist(struct connection *connection,
                                             const Gpufeed__Request *request,
                                             Gpufeed__Reply__KindCase kind, struct error *error);

/* The same, on a connection that is made for the one question. */
MUST_CHECK Gpufeed__Reply *endpoint_ask(const struct endpoint *endpoint,
                                        const Gpufeed__Request *request,
                                        Gpufeed__Reply__KindCase kind, struct error *error);

/* The same, for an answer that is JSON. Free it. */
MUST_CHECK bool endpoint_ask_json(const struct endpoint *endpoint, const Gpufeed__Request *request,
                                  char **json, struct error *error);

/* Sleeps a little before something is tried again. */
MUST_CHECK bool endpoint_pause(const struct endpoint *endpoint, struct error *error);

/* After a failure: pauses and returns true if the daemon was only busy. */
MUST_CHECK bool endpoint_outwait(const struct endpoint *endpoint, struct error *error);

/* Free it with protobuf_c_message_free_unpacked. */
MUST_CHECK void *message_copy(const ProtobufCMessage *message, struct error *error);

/* Frees a reply that should not have come, and fails. */
bool reply_reject(Gpufeed__Reply *reply, struct error *error);
void reply_free(Gpufeed__Reply *reply);

uint64_t monotonic_nanoseconds(void);
