#include "daemon/server/requests.h"

#include "base/log.h"
#include "daemon/cache/eviction.h"
#include "proto/messages.h"

#include <fcntl.h>
#include <unistd.h>

void refuse_or_defer(struct peer *peer, const struct error *error)
{
    struct error answer = *error;
    if (error->code == ERROR_MEMORY && evict_for_refusals(&peer->server->cache, peer->asked_at)) {
        answer.code = ERROR_BUSY;
    }
    peer_refuse(peer, &answer);
}

static bool check_greeting(const struct peer *peer, const Gpufeed__Hello *hello,
                           struct error *error)
{
    if (hello->newest_version < PROTOCOL_OLDEST || hello->oldest_version > PROTOCOL_NEWEST) {
        return fail(error, ERROR_VERSION,
                    "the client (gpufeed %s) speaks protocol versions %u to %u, and the daemon "
                    "(gpufeed %s) %d to %d; upgrade the older one",
                    hello->release, hello->oldest_version, hello->newest_version, GPUFEED_VERSION,
                    PROTOCOL_OLDEST, PROTOCOL_NEWEST);
    }
    return peer->user->is_trusted || peer->server->config->path ||
           fail(error, ERROR_PERMISSION,
                "this daemon serves only user %u; unset " SOCKET_VARIABLE " to use one of your own",
                geteuid());
}

static void serve_hello(struct peer *peer, const Gpufeed__Hello *request)
{
    struct error error;
    if (!check_greeting(peer, request, &error)) {
        peer_expel(peer, &error);
        return;
    }
    Gpufeed__Hello hello = GPUFEED__HELLO__INIT;
    hello.newest_version = MIN(request->newest_version, PROTOCOL_NEWEST);
    hello.oldest_version = hello.newest_version;
    hello.release = GPUFEED_VERSION;
    hello.is_revivable = peer->server->is_revivable;
    peer->greeted = true;
    peer->wants_progress = request->wants_progress;
    peer_reply(peer, &REPLY(HELLO, hello, &hello));
}

static void serve_feed(struct peer *peer, const Gpufeed__Feed *request)
{
    struct server *server = peer->server;
    struct error error;
    peer->busy = false;
    struct table *table = access_find_table(peer, request->token, &error);
    struct plan *plan = table && user_check_loaders(server, peer->user, &error)
                            ? plan_create(table, request, peer->user->slots, &error)
                            : NULL;
    if (plan) {
        peer->feed = feed_create(&server->intake, server->drawers, plan, peer_outlet(peer), &error);
    }
    if (peer->feed) {
        peer->user->loaders++;
    } else {
        refuse_or_defer(peer, &error);
    }
}

static void serve_demand(struct peer *peer, const Gpufeed__Demand *request)
{
    struct error error;
    peer->busy = false;
    if (!feed_demand(peer->feed, request, &error)) {
        peer_expel(peer, &error);
    }
}

static void serve_stop(struct peer *peer)
{
    if (!peer->user->is_trusted) {
        peer_refuse(peer, &(struct error){ERROR_PERMISSION,
                                          "only root and the daemon's own user may stop it"});
        return;
    }
    log_info("stopping, as process %d asks", peer->identity.process);
    /* Left open for the kernel to close, which tells the client that the daemon is really gone. */
    (void)fcntl(peer->channel.socket, F_DUPFD_CLOEXEC, 0);
    server_stop(peer->server, true);
}

static bool is_in_turn(const struct peer *peer, Gpufeed__Request__KindCase kind)
{
    if (peer->greeted == (kind == GPUFEED__REQUEST__KIND_HELLO)) {
        return false;
    }
    switch (kind) {
    case GPUFEED__REQUEST__KIND_WRITE:
        return peer->upload != NULL;
    case GPUFEED__REQUEST__KIND_DEMAND:
        return peer->feed != NULL;
    case GPUFEED__REQUEST__KIND_KEEPSAKE:
        return peer->offer != NULL;
    default:
        return !peer->table && !peer->upload && !peer->feed && !peer->kept && !peer->offer;
    }
}

void serve_request(struct peer *peer, const Gpufeed__Request *request)
{
    struct error error;
    if (!is_in_turn(peer, request->kind_case)) {
        error_set(&error, ERROR_INVALID, "request %d is out of turn", request->kind_case);
        peer_expel(peer, &error);
        return;
    }
    peer->busy = true;
    progress_watch(peer->server);
    switch (request->kind_case) {
    case GPUFEED__REQUEST__KIND_HELLO:
        serve_hello(peer, request->hello);
        break;
    case GPUFEED__REQUEST__KIND_OPEN:
        serve_open(peer, request->open);
        break;
    case GPUFEED__REQUEST__KIND_ATTACH:
        serve_attach(peer, request->attach);
        break;
    case GPUFEED__REQUEST__KIND_JOIN:
        serve_join(peer, request->join);
        break;
    case GPUFEED__REQUEST__KIND_PUBLISH:
        serve_publish(peer, request->publish);
        break;
    case GPUFEED__REQUEST__KIND_WRITE:
        serve_write(peer, request->write);
        break;
    case GPUFEED__REQUEST__KIND_VIEW:
        serve_view(peer, request->view);
        break;
    case GPUFEED__REQUEST__KIND_FEED:
        serve_feed(peer, request->feed);
        break;
    case GPUFEED__REQUEST__KIND_DEMAND:
        serve_demand(peer, request->demand);
        break;
    case GPUFEED__REQUEST__KIND_NAMES:
        serve_names(peer, request->names);
        break;
    case GPUFEED__REQUEST__KIND_INSPECT:
        serve_inspect(peer, request->inspect);
        break;
    case GPUFEED__REQUEST__KIND_LOAD:
        serve_load(peer, request->load);
        break;
    case GPUFEED__REQUEST__KIND_DROP:
        serve_drop(peer, request->drop);
        break;
    case GPUFEED__REQUEST__KIND_KEEP:
        serve_keep(peer, request->keep);
        break;
    case GPUFEED__REQUEST__KIND_OFFER:
        serve_offer(peer, request->offer);
        break;
    case GPUFEED__REQUEST__KIND_KEEPSAKE:
        serve_keepsake(peer, request->keepsake);
        break;
    case GPUFEED__REQUEST__KIND_STATUS:
        serve_status(peer);
        break;
    case GPUFEED__REQUEST__KIND_STOP:
        serve_stop(peer);
        break;
    default:
        error_set(&error, ERROR_VERSION, "gpufeed %s does not know this request", GPUFEED_VERSION);
        peer_refuse(peer, &error);
        break;
    }
}
