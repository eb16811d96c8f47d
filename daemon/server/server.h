/* The daemon: one loop that owns all state, and the pools that do whatever would block it. */
#pragma once

#include "daemon/cache/cache.h"
#include "daemon/feed/intake.h"
#include "daemon/server/config.h"
#include "daemon/server/listener.h"
#include "daemon/server/manager.h"

/* Where the command line and the configuration both have a say, these are the outcome. */
struct server_options {
    struct sockaddr_un address;
    struct devices_options devices;
    struct spool_folder cache_folder;
    uint64_t idle_seconds; /* leave after so long with no client; 0 is never */
    bool is_revivable;
    struct config *config; /* or NULL for the defaults */
};

struct server {
    uv_loop_t loop;
    struct listener listener;
    struct manager manager;
    uv_poll_t arrivals;
    uv_timer_t accept_pause;
    uv_timer_t idle;
    uv_timer_t progress;
    uv_timer_t claims;
    uv_signal_t signals[3];
    uint64_t idle_seconds;
    uint64_t started_at; /* by uv_hrtime */
    bool is_revivable;
    bool stopping;

    struct config *config;
    struct reload *reload;   /* that is under way */
    struct preload *preload; /* likewise */
    struct metrics *metrics;

    struct devices *devices;
    struct pool *listers;
    struct pool *scanners;
    struct scan *scans; /* that are being described */
    struct pool *drawers;
    struct cache cache;
    struct intake intake;
    struct peer *peers;
    uint64_t last_peer_id;
    struct user *users;
};

/* Clients may connect from here on, and are answered once the server runs. */
MUST_CHECK struct server *server_create(const struct server_options *options, struct error *error);

/* Returns when the server has been stopped and all its work has ended. */
void server_run(struct server *server);

/* The caches stay with whoever keeps them for a next daemon, unless they `are_forgotten`. */
void server_stop(struct server *server, bool are_forgotten);
void server_destroy(struct server *server);
