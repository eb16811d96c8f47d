#pragma once

#include "client/api.h"
#include "client/connection.h"

struct gf_client {
    /* Nothing is said on it. It keeps a daemon that a client started from leaving. */
    struct connection *connection;
    bool started_daemon;
};

static inline const struct endpoint *client_endpoint(const gf_client *client)
{
    return &client->connection->endpoint;
}
