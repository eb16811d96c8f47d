/* The daemon: one loop that owns all state, and the pools that do whatever would block it. */
#pragma once

#include "daemon/cache/cache.h"
#include "daemon/feed/intake.h"
#include "daemon/server/listener.h"

struct server_options {
    struct sockaddr_un address;
    struct devices_options devices;
    struct spool_folder cache_folder;
    uint64_t idle_seconds; /* leave after so long with no client; 0 is never */
};

struct server {
    uv_loop_t loop;
    struct listener listener;
    uv_poll_t arrivals;
    uv_timer_t accept_pause;
    uv_timer_t idle;
    uv_timer_t progress;
    uv_signal_t signals[2];
    uint64_t idle_seconds;
    bool stopping;

    struct devices *devices;
    struct pool *scanners;
    struct pool *drawers;
    struct cache cache;
    struct intake intake;
    struct peer *peers;
};

/* Clients may connect from here on, and are answered once the server runs. */
MUST_CHECK struct server *server_create(const struct server_options *options, struct error *error);

/* Returns when the server has been stopped and all its work has ended. */
void server_run(struct server *server);

void server_stop(struct server *server);
void server_destroy(struct server *server);
