#include "daemon/server/user.h"

#include "base/memory.h"
#include "daemon/server/peer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

/* Over all of a user's connections: half-sent requests, and replies that are not being read. */
#define BUFFERED_BYTES_MAX GIB

/* A publisher offers its datasets one after another, each on a new connection. */
#define OFFER_GAP_NANOSECONDS UINT64_C(500000000)

enum {
    PUBLISHED_FIELDS_MAX = 512
};

static void apply_limits(const struct server *server, struct user *user)
{
    for (size_t index = 0; index < server->devices->count; index++) {
        uint64_t budget = server->devices->all[index]->ledger.budget;
        user->slots[index].name = "user's";
        user->slots[index].option = "limits.slot_memory";
        user->slots[index].budget =
            user->is_trusted ? SIZE_LIMIT : amount_of(server->config->limits.slot_memory, budget);
    }
}

struct user *user_find(struct server *server, uid_t id, struct error *error)
{
    struct user *user = NULL;
    LL_SEARCH_SCALAR(server->users, user, id, id);
    if (user) {
        return user;
    }
    user = allocate(1, sizeof *user + server->devices->count * sizeof user->slots[0], error);
    if (user) {
        user->id = id;
        user->is_trusted = id == 0 || id == geteuid();
        apply_limits(server, user);
        LL_PREPEND(server->users, user);
    }
    return user;
}

void users_destroy(struct server *server)
{
    while (server->users) {
        struct user *user = server->users;
        server->users = user->next;
        free(user);
    }
}

bool user_may_offer_more(const struct user *user)
{
    return user->is_offering ||
           (user->offer_ended_at && uv_hrtime() - user->offer_ended_at < OFFER_GAP_NANOSECONDS);
}

void users_apply_limits(struct server *server)
{
    for (struct user *user = server->users; user; user = user->next) {
        apply_limits(server, user);
    }
}

static bool check_count(const struct user *user, uint64_t count, uint64_t limit, const char *things,
                        struct error *error)
{
    return user->is_trusted || count <= limit ||
           fail(error, ERROR_MEMORY,
                "this user already has %" PRIu64 " %s; close some, or have limits.%s raised", limit,
                things, things);
}

bool user_check_connections(const struct server *server, const struct user *user,
                            struct error *error)
{
    return check_count(user, user->connections, server->config->limits.connections, "connections",
                       error);
}

bool user_check_loaders(const struct server *server, const struct user *user, struct error *error)
{
    return check_count(user, user->loaders + 1, server->config->limits.loaders, "loaders", error);
}

bool user_check_buffers(const struct server *server, const struct user *user, struct error *error)
{
    uint64_t bytes = 0;
    const struct peer *peer = NULL;
    DL_FOREACH(server->peers, peer) {
        bytes += peer->user == user && !peer->closing ? peer_buffered_bytes(peer) : 0;
    }
    return user->is_trusted || bytes <= BUFFERED_BYTES_MAX ||
           fail(error, ERROR_MEMORY, "this user has over %s of messages under way",
                size_text(BUFFERED_BYTES_MAX).text);
}

bool user_check_fields(const struct server *server, const struct user *user, size_t count,
                       struct error *error)
{
    const struct dataset *dataset = NULL;
    DL_FOREACH(server->cache.datasets, dataset) {
        count +=
            dataset->is_published && dataset->owner == user->id ? dataset->catalog->field_count : 0;
    }
    const struct peer *peer = NULL;
    DL_FOREACH(server->peers, peer) {
        bool stores = peer->user == user && peer->upload && upload_stores(peer->upload);
        count += stores ? upload_field_count(peer->upload) : 0;
    }
    return user->is_trusted || count <= PUBLISHED_FIELDS_MAX ||
           fail(error, ERROR_MEMORY, "a user may have %d published fields in all; drop some data",
                PUBLISHED_FIELDS_MAX);
}

uint64_t user_publishing_room(const struct server *server, const struct user *user,
                              const struct device *device)
{
    uint64_t used = uploads_bytes(&server->cache, user->id);
    const struct dataset *dataset = NULL;
    DL_FOREACH(server->cache.datasets, dataset) {
        used += dataset->owner == user->id ? dataset->published_bytes : 0;
    }
    uint64_t limit = amount_of(server->config->limits.published_memory,
                               MIN(device->ledger.budget, device->host->ledger.budget));
    return user->is_trusted ? UINT64_MAX : limit - MIN(limit, used);
}
