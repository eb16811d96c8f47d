/* What one user has of the daemon, against the configured limits. The loop owns it. */
#pragma once

#include "daemon/server/server.h"

struct user {
    uid_t id;
    bool is_trusted; /* root and the daemon's own, who may do anything and have no limits */
    bool is_offering;
    uint64_t offer_ended_at; /* by uv_hrtime, or 0 */
    uint64_t connections;
    uint64_t loaders;
    struct user *next;
    struct ledger slots[]; /* for each device */
};

/* It lasts as long as the server, since slots may be freed after the last connection has gone. */
MUST_CHECK struct user *user_find(struct server *server, uid_t id, struct error *error);
void users_destroy(struct server *server);

/* Whether more of the user's published data may be about to come back after a restart. */
bool user_may_offer_more(const struct user *user);

/* After the configuration has changed. */
void users_apply_limits(struct server *server);

/* Each fails if the user is past a limit. The first two count the one that is being added. */
MUST_CHECK bool user_check_connections(const struct server *server, const struct user *user,
                                       struct error *error);
MUST_CHECK bool user_check_loaders(const struct server *server, const struct user *user,
                                   struct error *error);
MUST_CHECK bool user_check_buffers(const struct server *server, const struct user *user,
                                   struct error *error);

/* For so many more fields of published data, each of which takes descriptors. */
MUST_CHECK bool user_check_fields(const struct server *server, const struct user *user,
                                  size_t count, struct error *error);

/* How much more the user may publish for a device, given that any of it may go to the host. */
uint64_t user_publishing_room(const struct server *server, const struct user *user,
                              const struct device *device);
