/*
 * A peer is one connection, and the lease on the one thing that it holds. However the connection
 * ends, that thing is given back here and nowhere else.
 */
#pragma once

#include "daemon/cache/upload.h"
#include "daemon/core/identity.h"
#include "daemon/feed/feed.h"
#include "daemon/feed/fill.h"
#include "proto/channel.h"

#include <sys/socket.h>

struct peer;

struct peer_callbacks {
    void (*request)(struct peer *peer, const Gpufeed__Request *request);
    /* It has buffered so much that its user may be past a limit. False ends the connection. */
    bool (*may_buffer)(const struct peer *peer, struct error *error);
    /* The connection has ended and the lease is given back. */
    void (*left)(struct peer *peer);
};

struct peer {
    const struct peer_callbacks *callbacks;
    struct server *server;
    uint64_t id;
    struct identity identity;
    struct user *user;
    struct channel channel;
    uv_poll_t poll;
    int events;
    size_t references;
    bool closing;

    bool greeted;
    bool wants_progress;
    bool busy;                 /* a reply is owed */
    Gpufeed__Request *request; /* if so, what it is owed for; kept until the next one comes */
    uint64_t request_bytes;
    uint64_t asked_at; /* by uv_hrtime */

    struct table *table;
    struct upload *upload;
    struct feed *feed;
    struct {
        struct column *column; /* of the table */
        struct device *device;
    } view;
    const struct dataset *kept; /* whose keepsakes the client holds; no reference */
    struct offer *offer;        /* that is arriving */

    /* Work that a reply is waiting for. */
    struct fill *fill;
    struct scan_watch *scan;
    const char *scanned_path;

    struct peer *prev;
    struct peer *next;
};

/* Takes the socket, also on failure. */
MUST_CHECK struct peer *peer_create(uv_loop_t *loop, int socket,
                                    const struct peer_callbacks *callbacks, struct error *error);

/* Safe in any callback: the lease is given back later, on a fresh turn of the loop. */
void peer_close(struct peer *peer);

/* Closes a peer that broke the protocol, after trying to tell it why. */
void peer_expel(struct peer *peer, const struct error *error);

/* For work that may outlast the connection. Look at `closing` when it has ended. */
struct peer *peer_retain(struct peer *peer);
void peer_release(struct peer *peer);

/* These send in the background, and nothing once the peer is closing. */
void peer_send(struct peer *peer, const Gpufeed__Reply *reply, int descriptor);
struct outlet peer_outlet(struct peer *peer);

/* These end a request. */
void peer_reply(struct peer *peer, const Gpufeed__Reply *reply);
void peer_reply_done(struct peer *peer);
void peer_refuse(struct peer *peer, const struct error *error);

/* What its messages take of the daemon's memory, coming and going. */
uint64_t peer_buffered_bytes(const struct peer *peer);

/* Gives back the view that the peer has, or was about to have. */
void peer_end_view(struct peer *peer);
