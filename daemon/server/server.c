#include "daemon/server/server.h"

#include "base/log.h"
#include "base/memory.h"
#include "daemon/cache/restore.h"
#include "daemon/server/claims.h"
#include "daemon/server/metrics.h"
#include "daemon/server/preload.h"
#include "daemon/server/reload.h"
#include "daemon/server/requests.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

enum {
    /* Scans have threads of their own, so that a slow file system delays no allocation. */
    SCANNER_THREADS = 4,
    /* A scan may read all of a file, and opening what is known must not wait for that. */
    LISTER_THREADS = 4,
    ERRAND_THREADS = 4,
    /* One stream keeps a thread for as long as it takes to unpack. */
    UNPACKER_THREADS = 4,
    /* Draws have too, so that a GPU's loader never waits behind batches for the CPU. */
    DRAWER_THREADS = 4,
    ACCEPT_PAUSE_MILLISECONDS = 100,
};

static void leave_when_idle(uv_timer_t *timer)
{
    struct server *server = timer->loop->data;
    log_info("leaving after %" PRIu64 " s with no client", server->idle_seconds);
    server_stop(server, true);
}

static void watch_idleness(struct server *server)
{
    if (server->idle_seconds && !server->peers && !server->stopping) {
        uv_timer_start(&server->idle, leave_when_idle, server->idle_seconds * 1000, 0);
    } else {
        uv_timer_stop(&server->idle);
    }
}

static void peer_left(struct peer *peer)
{
    if (peer->user) {
        peer->user->connections--;
        peer->user->loaders -= peer->feed != NULL;
    }
    offer_abandon(peer);
    DL_DELETE(peer->server->peers, peer);
    watch_idleness(peer->server);
}

static bool may_buffer(const struct peer *peer, struct error *error)
{
    return user_check_buffers(peer->server, peer->user, error);
}

static const struct peer_callbacks peer_callbacks = {serve_request, may_buffer, peer_left};

static bool admit(struct peer *peer, struct error *error)
{
    struct server *server = peer->server;
    peer->id = ++server->last_peer_id;
    peer->user = user_find(server, peer->identity.user, error);
    if (!peer->user) {
        return false;
    }
    peer->user->connections++;
    if (!peer->user->is_trusted) {
        peer->channel.message_limit = server->config->limits.message_bytes;
    }
    return user_check_connections(server, peer->user, error);
}

static void accept_peers(uv_poll_t *poll, int status, int events);

static void resume_accepting(uv_timer_t *timer)
{
    struct server *server = timer->loop->data;
    uv_poll_start(&server->arrivals, UV_READABLE, accept_peers);
}

static void accept_peers(uv_poll_t *poll, int status, int events)
{
    struct server *server = poll->loop->data;
    int socket = accept4(server->listener.socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0) {
        /* Out of descriptors, the socket stays readable, and polling it would spin. */
        if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
            log_warning("cannot accept a client: %s", strerror(errno));
            uv_poll_stop(poll);
            uv_timer_start(&server->accept_pause, resume_accepting, ACCEPT_PAUSE_MILLISECONDS, 0);
        }
        return;
    }
    struct error error;
    struct peer *peer = peer_create(&server->loop, socket, &peer_callbacks, &error);
    if (!peer) {
        log_warning("cannot accept a client: %s", error.message);
        return;
    }
    peer->server = server;
    DL_APPEND(server->peers, peer);
    if (!admit(peer, &error)) {
        peer_expel(peer, &error);
    }
    watch_idleness(server);
}

static void obey_signal(uv_signal_t *handle, int number)
{
    if (number == SIGHUP) {
        reload_start(handle->loop->data);
    } else {
        server_stop(handle->loop->data, false);
    }
}

/* Before there is a socket, since whoever sees one may take the daemon to be ready for them. */
static bool catch_signals(struct server *server, struct error *error)
{
    static const int numbers[COUNT_OF(server->signals)] = {SIGINT, SIGTERM, SIGHUP};
    int result = 0;
    for (size_t index = 0; result == 0 && index < COUNT_OF(numbers); index++) {
        result = uv_signal_init(&server->loop, &server->signals[index]);
        result =
            result ? result : uv_signal_start(&server->signals[index], obey_signal, numbers[index]);
    }
    return result == 0 || fail_system(error, -result, "cannot catch signals");
}

static bool start_handles(struct server *server, struct error *error)
{
    uv_timer_init(&server->loop, &server->accept_pause);
    uv_timer_init(&server->loop, &server->idle);
    uv_timer_init(&server->loop, &server->progress);
    uv_timer_init(&server->loop, &server->claims);
    int result = uv_poll_init(&server->loop, &server->arrivals, server->listener.socket);
    result = result ? result : uv_poll_start(&server->arrivals, UV_READABLE, accept_peers);
    return result == 0 || fail_system(error, -result, "cannot start the event loop");
}

static bool start_parts(struct server *server, const struct server_options *options,
                        struct error *error)
{
    uv_loop_t *loop = &server->loop;
    struct devices_options devices = options->devices;
    devices.keeper = &server->manager.keeper;
    server->devices = devices_create(loop, &devices, error);
    if (!server->devices) {
        return false;
    }
    server->cache.devices = server->devices;
    server->cache.withdrawn = release_keepers;
    server->cache.folder = options->cache_folder;
    server->intake.loop = loop;
    server->intake.cache = &server->cache;
    server->intake.host = server->devices->host;
    server->intake.unpackers = pool_create(loop, "unpacker", UNPACKER_THREADS, error);
    server->cache.errands = pool_create(loop, "errand", ERRAND_THREADS, error);
    server->scanners = pool_create(loop, "scanner", SCANNER_THREADS, error);
    server->listers = pool_create(loop, "lister", LISTER_THREADS, error);
    server->drawers = pool_create(loop, "drawer", DRAWER_THREADS, error);
    server->intake.reader = reader_create(loop, pool_threads(server->devices->host->pool), error);
    return server->cache.errands && server->scanners && server->listers && server->drawers &&
           server->intake.reader && server->intake.unpackers;
}

static bool start_listening(struct server *server, const struct server_options *options,
                            struct error *error)
{
    if (server->manager.listener >= 0) {
        return listener_inherit(&server->listener, server->manager.listener, error);
    }
    return listener_open(&server->listener, &options->address, server->config->path != NULL, error);
}

struct server *server_create(const struct server_options *options, struct error *error)
{
    struct server *server = allocate(1, sizeof *server, error);
    if (!server) {
        return NULL;
    }
    int result = uv_loop_init(&server->loop);
    if (result < 0) {
        error_set_system(error, -result, "cannot make the event loop");
        free(server);
        return NULL;
    }
    server->loop.data = server;
    server->idle_seconds = options->idle_seconds;
    server->is_revivable = options->is_revivable;
    server->started_at = uv_hrtime();
    server->listener = (struct listener){.lock = -1, .socket = -1};
    server->config = options->config ? config_retain(options->config) : config_load(NULL, error);
    if (!server->config || !manager_initialize(&server->manager, error) ||
        !catch_signals(server, error) || !start_listening(server, options, error) ||
        !start_handles(server, error) || !start_parts(server, options, error) ||
        !reload_start_metrics(server, server->config, &server->metrics, error)) {
        server_destroy(server);
        return NULL;
    }
    restore_all(&server->cache, server->manager.keepsakes, server->manager.keepsake_count);
    return server;
}

void server_run(struct server *server)
{
    const struct device *host = server->devices->host;
    log_info("serving %s with %u threads, %s, %s of host memory and %zu GPU%s",
             server->listener.address.sun_path, pool_threads(host->pool),
             reader_method(server->intake.reader), size_text(host->ledger.budget).text,
             server->devices->count - 1, server->devices->count == 2 ? "" : "s");
    uv_update_time(&server->loop);
    watch_idleness(server);
    claims_watch(server);
    preload_start(server);
    manager_report_ready(&server->manager, &server->loop);
    uv_run(&server->loop, UV_RUN_DEFAULT);

    /* Only now, because a scan or an upload that was under way may have added to it. */
    cache_clear(&server->cache);
    uv_run(&server->loop, UV_RUN_DEFAULT);
}

static void close_handle(void *handle)
{
    if (uv_handle_get_type(handle) != UV_UNKNOWN_HANDLE) {
        uv_close(handle, NULL);
    }
}

void server_stop(struct server *server, bool are_forgotten)
{
    if (server->stopping) {
        return;
    }
    server->stopping = true;
    server->manager.keeper.is_handing_over = !are_forgotten;
    manager_report_stopping(&server->manager);
    preload_cancel(server);
    metrics_destroy(server->metrics);
    server->metrics = NULL;
    close_handle(&server->claims);
    close_handle(&server->arrivals);
    close_handle(&server->accept_pause);
    close_handle(&server->idle);
    close_handle(&server->progress);
    /* With these closed, a second signal ends a daemon that is slow to stop. */
    for (size_t index = 0; index < COUNT_OF(server->signals); index++) {
        close_handle(&server->signals[index]);
    }
    listener_close(&server->listener);

    struct peer *peer = NULL;
    DL_FOREACH(server->peers, peer) {
        if (are_forgotten) {
            release_keeper(peer);
        }
        peer_close(peer);
    }
}

void server_destroy(struct server *server)
{
    server_stop(server, false);
    reader_destroy(server->intake.reader);
    pool_destroy(server->intake.unpackers);
    pool_destroy(server->listers);
    pool_destroy(server->scanners);
    pool_destroy(server->drawers);
    pool_destroy(server->cache.errands);
    devices_destroy(server->devices);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    uv_loop_close(&server->loop);
    users_destroy(server);
    manager_finalize(&server->manager);
    config_release(server->config);
    free(server);
}
